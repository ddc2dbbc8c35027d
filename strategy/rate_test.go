package strategy_test

import (
	"math"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/simdc/deviceflow/strategy"
)

// pace returns when each of n messages leaves, in seconds, if all come at the origin.
func pace(s *strategy.Strategy, n int) []float64 {
	times, p, dice := make([]float64, n), strategy.Pace(0), strategy.NewDice(1, "flow")
	for i := range times {
		p = s.Open(p, closed, closed)
		times[i], p = float64(p), s.Take(p, i, dice)
	}
	return times
}

func TestARateKeepsToItsIntegral(t *testing.T) {
	for rate, integral := range map[string]func(float64) float64{
		"250":                       func(t float64) float64 { return 250 * t },
		"200 + 100*sin(t/60)":       func(t float64) float64 { return 200*t + 6000*(1-math.Cos(t/60)) },
		"t":                         func(t float64) float64 { return t * t / 2 },
		"0.5 + 0.5*cos(t)":          func(t float64) float64 { return t/2 + math.Sin(t)/2 },
		"t < 86400 ? 0 : 1000":      func(t float64) float64 { return 1000 * (t - 86400) },
		"mod(t, 600) < 1 ? 100 : 0": func(t float64) float64 { return 100*math.Floor(t/600) + 100*min(math.Mod(t, 600), 1) },
	} {
		for i, at := range pace(load(t, `rate: "`+rate+`"`), 20_000) {
			if off := integral(at) - float64(i); !(math.Abs(off) < 1) {
				t.Errorf("%s: message %d leaves at %v s, which is %.2f messages off", rate, i, at, off)
				break
			}
		}
	}
}

func TestARateThatEndsKeepsTheRest(t *testing.T) {
	for _, rate := range []string{"10 - t", "sqrt(10 - t) + abs(t) - t"} {
		if times := pace(load(t, `rate: "`+rate+`"`), 60); times[20] > 10 || times[59] < 1e9 {
			t.Errorf("%s: messages leave at %v", rate, times)
		}
	}
}

func TestARateSavesNothingUp(t *testing.T) {
	s := load(t, `rate: 2`)
	first := s.Open(0, closed, closed.Add(time.Minute))
	if second := s.Open(s.Take(first, 0, strategy.Dice{}), closed, closed.Add(time.Minute)); first != 60 || second != 60.5 {
		t.Errorf("after a quiet minute, two messages leave at %v and %v", first, second)
	}
}

func gaps(times []float64) (between []float64) {
	for i := 1; i < len(times); i++ {
		between = append(between, times[i]-times[i-1])
	}
	return between
}

func TestPoissonSpacingHasExponentialGaps(t *testing.T) {
	const n = 20_000
	wantCDF(t, "a rate's gaps", gaps(pace(load(t, `{rate: 200, spacing: poisson}`), n)), distuv.Exponential{Rate: 200}.CDF)

	schedule := func(text string, round int) *strategy.Schedule {
		return load(t, text).Schedule(round, n, closed).Seed(strategy.NewDice(1, "flow").Round(round))
	}
	times := func(s *strategy.Schedule) (seconds []float64) {
		for i := range n {
			seconds = append(seconds, s.Due(i).Sub(closed).Seconds())
		}
		return seconds
	}
	const flat = `{spacing: poisson, curves: [{f: "1", over: 50s}, {f: "1", over: 50s}]}`
	inOrder := times(schedule(flat, 0))
	wantCDF(t, "a flat curve's gaps", gaps(inOrder), distuv.Exponential{Rate: 200}.CDF)
	rising := schedule(`{spacing: poisson, curves: [{f: t, domain: [0, 1], over: 1s}]}`, 0)
	wantCDF(t, "a rising curve", times(rising), func(x float64) float64 { return x * x })

	again := schedule(flat, 0)
	for i := n - 1; i >= 0; i -= 997 {
		if at := again.Due(i); at.Sub(closed).Seconds() != inOrder[i] || again.DueBy(at) != i+1 || schedule(flat, 1).Due(i).Equal(at) {
			t.Fatalf("message %d is due at %v out of order, and at %v in order; or as in the next round", i, at, inOrder[i])
		}
	}
}

func TestPlansOfRatesAndDelays(t *testing.T) {
	for text, want := range map[string][]int{
		`rate: 100`:     {100, 100, 100},
		`delay: 2500ms`: {0, 0, 300},
		`{delay: 1s, curves: [{f: "1", over: 2s}]}`:        {0, 150, 150},
		`stages: [{over: 2s, to: 200}, {over: 1s, to: 0}]`: {50, 150, 100},
	} {
		for _, scale := range []int{1, 1000} {
			if scale > 1 && text == `rate: 100` {
				text = `rate: 100000`
			}
			got, _ := sends(load(t, text).Plan(300*scale, closed, time.Second, strategy.Dice{}))
			for i := range max(len(got), len(want)) {
				if len(got) != len(want) || math.Abs(float64(got[i]-want[i]*scale)) > 2 {
					t.Fatalf("%s × %d: got %v, want %v", text, scale, got, want)
				}
			}
		}
	}
}

func TestWithinCountsWhatLeavesInTheTime(t *testing.T) {
	for _, text := range []string{`rate: 20`, `{rate: 20, spacing: poisson}`, `{rate: "mod(t, 600) < 4 ? 50 : 0", spacing: poisson}`} {
		s := load(t, text)
		n := s.Within(closed, 10*time.Second, strategy.NewDice(1, "flow"))
		if times := pace(s, n+1); times[n-1] > 10 || times[n] < 9.999 {
			t.Errorf("%s: of %d messages the last leaves at %v s, and the next at %v s", text, n, times[n-1], times[n])
		}
	}
}
