package strategy_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/simdc/deviceflow/strategy"
)

// wantCDF is Kolmogorov and Smirnov's test, at a level that a true distribution fails once in 1,000 seeds.
func wantCDF(t *testing.T, what string, draws []float64, cdf func(float64) float64) {
	t.Helper()
	slices.Sort(draws)
	n, worst := float64(len(draws)), 0.0
	for i, x := range draws {
		worst = max(worst, cdf(x)-float64(i)/n, float64(i+1)/n-cdf(x))
	}
	if limit := 1.95 / math.Sqrt(n); !(worst < limit) {
		t.Errorf("%s strays from its CDF by %.4f, over %.4f", what, worst, limit)
	}
}

// decide returns how many seconds a message that is due at the close waits, and whether it is lost.
func decide(s *strategy.Strategy, round int, m strategy.Message) (float64, bool) {
	if m.Due.IsZero() {
		m.Due = closed
	}
	leaves, dropped := s.Schedule(round, 1000, closed).Decide(&m, strategy.NewDice(1, "flow").Round(round), closed)
	return leaves.Sub(m.Due).Seconds(), dropped
}

func TestEachDelayFollowsItsCDF(t *testing.T) {
	for text, cdf := range map[string]func(float64) float64{
		`uniform: {min: 1s, max: 3s}`:       distuv.Uniform{Min: 1, Max: 3}.CDF,
		`normal: {mean: 5s, sd: 1s}`:        distuv.Normal{Mu: 5, Sigma: 1}.CDF,
		`lognormal: {median: 2s, sigma: 1}`: distuv.LogNormal{Mu: math.Ln2, Sigma: 1}.CDF,
		`exponential: {mean: 4s}`:           distuv.Exponential{Rate: 0.25}.CDF,
		`pareto: {min: 2s, alpha: 1.5}`:     distuv.Pareto{Xm: 2, Alpha: 1.5}.CDF,
	} {
		s := load(t, "delay: {"+text+", per: device}")
		for by, message := range map[string]func(int) strategy.Message{
			"position": func(i int) strategy.Message { return strategy.Message{Position: i} },
			"key":      func(i int) strategy.Message { return strategy.Message{Key: fmt.Append(nil, i)} },
			"device":   func(i int) strategy.Message { return strategy.Message{Device: fmt.Append(nil, i)} },
		} {
			draws := make([]float64, 20_000)
			for i := range draws {
				draws[i], _ = decide(s, 0, message(i))
			}
			wantCDF(t, text+" by "+by, draws, cdf)
		}
	}
}

func TestADelayIsItsDrawPlusTheUpload(t *testing.T) {
	for text, want := range map[string]float64{
		`2s`:                                     2,
		`{fixed: 2s, bandwidth: 1MB/s}`:          5,
		`{bandwidth: 8 Mbit/s}`:                  3,
		`{bandwidth: 8Mbps}`:                     3,
		`{pareto: {min: 9s, alpha: 1}, max: 4s}`: 4,
	} {
		if got, _ := decide(load(t, "delay: "+text), 0, strategy.Message{Size: 3e6}); got != want {
			t.Errorf("%s waits %v s, want %v", text, got, want)
		}
	}
}

func TestDrawsPerDeviceRepeatInEveryRound(t *testing.T) {
	const text = `{delay: {exponential: {mean: 1s}, per: %[1]s}, dropout: {chance: 0.3, per: %[1]s}}`
	for per, wantSame := range map[string]bool{"device": true, "message": false} {
		s, sameWait, sameFate, lost := load(t, fmt.Sprintf(text, per)), true, true, 0
		var waitOfLost float64
		for i := range 2000 {
			device := fmt.Append(nil, "phone-", i)
			wait, dropped := decide(s, 0, strategy.Message{Position: i, Device: device, Key: fmt.Append(nil, "a", i)})
			again, droppedAgain := decide(s, 7, strategy.Message{Position: 5, Device: device, Key: fmt.Append(nil, "b", i)})
			sameWait = sameWait && wait == again
			sameFate = sameFate && dropped == droppedAgain
			if dropped {
				lost, waitOfLost = lost+1, waitOfLost+wait
			}
		}
		if sameWait != wantSame || sameFate != wantSame || lost < 540 || lost > 660 {
			t.Errorf("per %s: same waits %v, same fates %v, %d of 2000 lost", per, sameWait, sameFate, lost)
		}
		if mean := waitOfLost / float64(lost); math.Abs(mean-1) > 0.15 {
			t.Errorf("per %s: the lost wait %.2f s on average, so the two draws are not independent", per, mean)
		}
	}
}

func TestDropoutFollowsItsExpression(t *testing.T) {
	for text, want := range map[string][]float64{ // the share lost in each quarter
		`{dropout: "t/40", curves: [{f: "1", domain: [0, 1], over: 40s}]}`:  {.125, .375, .625, .875},
		`{curves: [{f: "1", domain: [0, 1], over: 40s, dropout: "1 - t"}]}`: {.875, .625, .375, .125},
		`{curves: [{f: "1", over: 40s, dropout: "t < 10 ? 0 : t"}]}`:        {0, 1, 1, 1},

		`{dropout: "t < 15 ? 0.5 : 0", points: [{at: 0s, send: 25%}, {at: 10s, send: 25%}, ` +
			`{at: 20s, send: 25%}, {at: 30s, send: 25%}]}`: {.5, .5, 0, 0},
	} {
		p := load(t, text).Plan(40_000, closed, 10*time.Second, strategy.NewDice(1, "flow"))
		for i, point := range p.Points {
			if got := float64(point.Dropped) / float64(point.Send); math.Abs(got-want[i]) > 0.02 {
				t.Errorf("%s loses %.3f of quarter %d, want %v", text, got, i+1, want[i])
			}
		}
	}
}

func TestAnOfflineDeviceWaitsOrIsLost(t *testing.T) {
	const lost = -1
	const windows = "device,from,until\na,10,20\na,15,30\na,50,60\nb,0,5\n"
	const nights = "device,from,until\na,22:00,06:00\n"
	spring := time.Date(2027, 3, 27, 11, 0, 0, 0, time.UTC).Sub(closed).Seconds() // noon in Berlin, the day before the clocks change
	for _, c := range []struct {
		more, table, device string
		due, want           float64
	}{
		{"", windows, "a", 0, 10},
		{"", windows, "a", 10, 0},
		{"", windows, "a", 29, 0},
		{"", windows, "a", 30, 20},
		{"", windows, "a", 60, lost},
		{"", windows, "unlisted", 7, 0},
		{"offline: drop", windows, "a", 0, lost},
		{"offline: drop", windows, "a", 12, 0},
		{"repeat: 100s", windows, "b", 307, 93},
		{"", "id;start;end\na;2027-01-01 01:00:30;2027-01-01 02:00\n", "a", 0, 30},
		{"", "device,from,until\na,1798761630,1798765200\n", "a", 0, 30},
		{"", nights, "a", spring, 10 * 3600},
		{"", nights, "a", spring + 15*3600, 0},
		{"", "device,from,until\na,09:00,10:00\n", "a", spring, 20 * 3600},
	} {
		s := loadWith(t, "{time_zone: Europe/Berlin, availability: {file: a.csv, "+c.more+"}}", c.table)
		got, dropped := decide(s, 0, strategy.Message{Device: []byte(c.device), Due: closed.Add(time.Duration(c.due * 1e9))})
		if dropped {
			got = lost
		}
		if got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
