package strategy_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/strategy"
)

// shape is a curve with its antiderivative, worked out on paper.
type shape struct {
	f        string
	lo, hi   float64
	integral func(t float64) float64
}

func (s shape) curve(over time.Duration) strategy.Curve {
	domain := []strategy.Bound{strategy.Bound(fmt.Sprint(s.lo)), strategy.Bound(fmt.Sprint(s.hi))}
	return strategy.Curve{F: s.f, Domain: domain, Over: strategy.Duration(over)}
}

func (s shape) spec() strategy.Spec {
	return strategy.Spec{Curves: []strategy.Curve{s.curve(time.Minute)}}
}

// area returns the area under the shape over the first fraction x of a window of length 1.
func (s shape) area(x float64) float64 {
	return (s.integral(s.lo+clamp(x, 0, 1)*(s.hi-s.lo)) - s.integral(s.lo)) / (s.hi - s.lo)
}

func clamp(x, lo, hi float64) float64 { return min(max(x, lo), hi) }

func phi(mean, sd float64) func(float64) float64 {
	return func(t float64) float64 { return math.Erf((t-mean)/sd/math.Sqrt2) / 2 }
}

var paperShapes = []shape{
	{"normal(t, 0, 1)", -4, 4, phi(0, 1)},
	{"normal(t, 0, 2)", -4, 4, phi(0, 2)},
	{"sin(t) + 1", 0, 6 * math.Pi, func(t float64) float64 { return t - math.Cos(t) }},
	{"cos(t) + 1", 0, 6 * math.Pi, func(t float64) float64 { return t + math.Sin(t) }},
	{"2^t", 0, 3, func(t float64) float64 { return math.Exp2(t) / math.Ln2 }},
	{"10^t", 0, 3, func(t float64) float64 { return math.Pow(10, t) / math.Ln10 }},
}

var awkwardShapes = []shape{
	{"3", 0, 1, func(t float64) float64 { return 3 * t }},
	{"t < 1 ? 1 : 9", 0, 3, func(t float64) float64 { return t + 8*max(t-1, 0) }},
	{"t < 1 or t > 2", 0, 3, func(t float64) float64 { return t - clamp(t, 1, 2) }},
	{"mod(t, 1) < 0.3", 0, 100, func(t float64) float64 { return 0.3*math.Floor(t) + min(t-math.Floor(t), 0.3) }},
	{"sqrt(1 - t^2)", -1, 1, func(t float64) float64 { return (t*math.Sqrt(1-t*t) + math.Asin(t)) / 2 }},
	{"t^2 - 2*t + 1", 0, 3, func(t float64) float64 { return t*t*t/3 - t*t + t }},
	{"exp(-t)", 0, 1e6, func(t float64) float64 { return -math.Exp(-t) }},
	{"1e300 * t", 0, 1e3, func(t float64) float64 { return 1e300 / 2 * t * t }},
	{"1 + normal(t, 0.3, 1e-7)", 0, 1, func(t float64) float64 { return t + phi(0.3, 1e-7)(t) }},
	{"sin(t) + 1", 0, 2000, func(t float64) float64 { return t - math.Cos(t) }},
}

// spikes are a ten-thousandth of the domain wide, and start at t.
func spikes(at, floor, height float64) []shape {
	const width = 1e-4
	return []shape{
		{fmt.Sprintf("%v + (t >= %v and t < %v ? %v : 0)", floor, at, at+width, height), 0, 1,
			func(t float64) float64 { return floor*t + height*clamp(t, at, at+width) }},
		{fmt.Sprintf("%v + %v * normal(t, %v, %v)", floor, height*width, at+width/2, width/8), 0, 1,
			func(t float64) float64 { return floor*t + height*width*phi(at+width/2, width/8)(t) }},
	}
}

// checkCurve fails unless each of many messages is due when the true count is within one of it.
func checkCurve(t rapid.TB, s *strategy.Schedule, count func(elapsed time.Duration) float64) {
	t.Helper()
	for i := 0; i < s.Len(); i += 1 + s.Len()/1999 {
		due := s.Due(i)
		elapsed := due.Sub(closed)
		// Times are whole nanoseconds, and a spike may hold several messages in each.
		if lo, hi := count(elapsed-1), count(elapsed+1); lo > float64(i+1) || hi < float64(i) {
			t.Fatalf("message %d of %d is due at %v, when the curve has reached %.2f", i, s.Len(), elapsed, lo)
		}
		if s.DueBy(due) <= i || s.DueBy(due.Add(-1)) > i || s.Due(i+1).Before(due) {
			t.Fatalf("Due and DueBy disagree about message %d", i)
		}
	}
}

func TestTenMillionMessagesFollowTheCurve(t *testing.T) {
	const n = 10_000_000
	for _, shape := range append(paperShapes, awkwardShapes...) {
		t.Run(shape.f, func(t *testing.T) {
			checkCurve(t, compile(t, shape.spec()).Schedule(0, n, closed), func(elapsed time.Duration) float64 {
				return n * (shape.area(elapsed.Minutes()) / shape.area(1))
			})
		})
	}
}

func TestRandomCurvesFollowTheirIntegral(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var spec strategy.Spec
		var areas []func(time.Duration) float64
		var end time.Duration
		for range rapid.IntRange(1, 3).Draw(t, "curves") {
			choices := spikes(float64(rapid.IntRange(0, 999_900).Draw(t, "at"))/1e6,
				float64(rapid.IntRange(0, 1).Draw(t, "floor")), rapid.Float64Range(0.001, 1e5).Draw(t, "height"))
			choices = append(choices, rapid.SampledFrom(paperShapes).Draw(t, "smooth"))
			choices = append(choices, rapid.SampledFrom(awkwardShapes[:3]).Draw(t, "pieces"))
			shape := rapid.SampledFrom(choices).Draw(t, "shape")
			start := end + time.Duration(rapid.IntRange(0, 2).Draw(t, "gap"))*time.Second
			over := time.Duration(rapid.IntRange(1, 3600).Draw(t, "over")) * time.Second
			curve := shape.curve(over)
			if start > end {
				curve.Start = strategy.After(start)
			}
			spec.Curves, end = append(spec.Curves, curve), start+over
			areas = append(areas, func(d time.Duration) float64 { return over.Seconds() * shape.area(float64(d-start)/float64(over)) })
		}
		area := func(d time.Duration) (sum float64) {
			for _, of := range areas {
				sum += of(d)
			}
			return sum
		}
		n := rapid.OneOf(rapid.IntRange(0, 50), rapid.IntRange(0, 10_000_000)).Draw(t, "n")
		s := compile(t, spec).Schedule(0, n, closed)
		if s.Len() != n || s.DueBy(closed.Add(end)) != n || s.DueBy(closed.Add(-1)) != 0 {
			t.Fatalf("the schedule does not hold exactly %d messages", n)
		}
		checkCurve(t, s, func(d time.Duration) float64 { return float64(n) * area(d) / area(end) })
	})
}

func TestNothingIsDueWhereTheCurveIsZero(t *testing.T) {
	s := compile(t, shape{f: "t < 1 or t > 2", hi: 3}.spec())
	for _, n := range []int{1, 2, 3, 1001, 1_000_000_001} {
		schedule := s.Schedule(0, n, closed)
		a := schedule.DueBy(closed.Add(20*time.Second + time.Microsecond))
		b := schedule.DueBy(closed.Add(40*time.Second - time.Microsecond))
		if a != b {
			t.Errorf("%d of %d messages are due in the pause", b-a, n)
		}
	}
}

func TestCurvesAreJudgedEverywhere(t *testing.T) {
	for _, c := range []struct {
		f      string
		lo, hi float64
		want   string // empty if the curve is sound
	}{
		{"sin(t)", 0, 2 * math.Pi, "negative at t = 4.712"},
		{"-1", 0, 1, "negative at t = 0"},
		{"abs(t - 0.3) < 1e-9 ? -1 : 1", 0, 1, "negative at t = 0.3"},
		{"1 - 1e-7 * normal(t, 0.3, 1e-8)", 0, 1, "negative at t = 0.3"},
		{"(t - 0.3)^2 - 1e-11", 0, 1, "negative at t = 0.3"},
		{"1/(t - 0.3)^2", 0, 1, "infinite at t = 0.3"},
		{"1 + 1e-20/abs(t - 0.3)", 0, 1, "infinite at t = 0.3"},
		{"1/sqrt(abs(t))", -1, 2, "infinite at t = "},
		{"t > 0 ? 1/t : 0", -1, 2, "infinite at t = "},
		{"1/(t*t - 2)^2", 0, 2, "infinite at t = 1.414"},
		{"1/(t^2 - 2*t + 1)", 0, 3, "at t = "},
		{"1/(1 + sin(t))", 0, 6, "infinite at t = 4.712"},
		{"tan(t)^2", 0, 3, "infinite at t = 1.570"},
		{"tan(t)^2", 0, 1000, "infinite at t = "},
		{"tan(t)", 0, math.Pi / 2, "infinite at t = 1.570"},
		{"-log(abs(cos(t)))", 0, 3, "infinite at t = 1.570"},
		{"-log(t)", 0, 1, "infinite at t = 0"},
		{"exp(t)", 0, 1000, "infinite at t = 709."},
		{"sqrt(t)", -1, 1, "not a number at t = -1"},
		{"sqrt(abs(t - 0.3) - 1e-9)", 0, 1, "not a number at t = 0.3"},
		{"0", 0, 1, "zero from t = 0 to 1"},
		{"max(0, t - 5)", 0, 1, "zero from"},
		{"sin(1e9*t) + 1", 0, 1, "too fast"},
		{strings.Repeat("sin(1e9*t)+", 190) + "999", 0, 1, "too intricate"},

		{"sin(t)", math.Pi, 2 * math.Pi, "negative"},
		{"cos(t)", 1.5 * math.Pi, 2.5 * math.Pi, ""},
		{"0.3 - 0.1*t", 0, 3, ""},
		{"sin(t)^2 + cos(t)^2 - 1 + (t > 1)", 0, 3, ""},
		{"t == 0 ? 1 : (sin(t)/t)^2", -10, 11, ""},
		{"t > 0 ? exp(-log(t)^2/2)/t : 0", 0, 5, ""},
		{"t < 1 ? sqrt(1 - t) : log(t)", 0, 3, ""},
		{"min(100, 1/t^2)", -1, 2, ""},
		{"1/(1e-12 + (t - 0.3)^2)", 0, 1, ""},
		{"1/(1 + exp(-1000*t))", -1, 1, ""},
		{"t^t", 0, 2, ""},
	} {
		_, err := strategy.Compile(shape{f: c.f, lo: c.lo, hi: c.hi}.spec(), 0)
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%.50s on [%v, %v]: got %v, want %q", c.f, c.lo, c.hi, err, c.want)
		}
	}
}

func FuzzCurve(f *testing.F) {
	for _, s := range append(paperShapes, awkwardShapes[:5]...) {
		f.Add(s.f, s.lo, s.hi)
	}
	f.Fuzz(func(t *testing.T, source string, lo, hi float64) {
		s, err := strategy.Compile(shape{f: source, lo: lo, hi: hi}.spec(), 0)
		if err != nil {
			return
		}
		schedule, previous := s.Schedule(0, 1000, closed), closed
		for i := range schedule.Len() {
			due := schedule.Due(i)
			if due.Before(previous) || due.Sub(closed) > time.Minute {
				t.Fatalf("message %d is due at %v, after one at %v", i, due, previous)
			}
			previous = due
		}
	})
}

func BenchmarkCompile(b *testing.B) {
	for _, shape := range paperShapes {
		b.Run(shape.f, func(b *testing.B) {
			for b.Loop() {
				compile(b, shape.spec())
			}
		})
	}
}

func BenchmarkDue(b *testing.B) {
	const n = 1_000_000
	s := compile(b, paperShapes[2].spec()).Schedule(0, n, closed)
	for i := 0; b.Loop(); i++ {
		s.Due(i % n)
	}
}
