package results_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/sim/load/results"
)

// noisy returns ten seconds of a service whose latency is lognormal around 50 ms, and drifts. It fails one request in 200.
func noisy(seed uint64, rate float64) *test {
	random := rand.New(rand.NewPCG(seed, 0))
	drift := 0.0
	return steady(rate, 10).with(func(i int, e *journal.Entry) {
		if i%int(rate/4) == 0 {
			drift = 0.1 * random.NormFloat64()
		}
		e.Done = e.Due.Add(time.Duration(float64(50*ms) * math.Exp(drift+0.3*random.NormFloat64())))
		if random.IntN(200) == 0 {
			fail(e, 500, "")
		}
	})
}

func slowDown(e *journal.Entry, factor float64) {
	e.Done = e.Due.Add(time.Duration(float64(e.Done.Sub(e.Due)) * factor))
}

// compare returns the figures that have a verdict, and checks that the run fails just if some are worse.
func compare(t *testing.T, baseline, now *test, verdict string) (figures []string) {
	t.Helper()
	s := now.summary()
	s.Compare(baseline.summary())
	for _, change := range s.Baseline {
		if change.Verdict == verdict {
			figures = append(figures, change.Figure)
		}
	}
	worse := slices.ContainsFunc(s.Baseline, func(c results.Change) bool { return c.Verdict == "worse" })
	if worse != (len(s.Failures) > 0) {
		t.Errorf("the changes are %+v, and the failures %q", s.Baseline, s.Failures)
	}
	return figures
}

func TestNoiseIsNoChange(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		rate := []float64{4, 20, 100}[seed%3]
		if worse := compare(t, noisy(seed, rate), noisy(seed+100, rate), "worse"); worse != nil {
			t.Errorf("with the seed %d, %v got worse", seed, worse)
		}
	}
	stalled := noisy(2, 100).with(func(i int, e *journal.Entry) {
		if 510 <= i && i < 530 {
			slowDown(e, 10)
		}
	})
	if worse := compare(t, noisy(1, 100), stalled, "worse"); worse != nil {
		t.Errorf("after one stall, %v got worse", worse)
	}
}

func TestRealChangesAreFound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(int, *journal.Entry)
		want   string
	}{
		"a quarter slower": {func(_ int, e *journal.Entry) { slowDown(e, 1.25) }, "p50_ms"},
		"a longer tail": {func(i int, e *journal.Entry) {
			if i%30 == 0 {
				slowDown(e, 5)
			}
		}, "p99_ms"},
		"more errors": {func(i int, e *journal.Entry) {
			if i%30 == 0 {
				fail(e, 503, "")
			}
		}, "error_rate"},
	} {
		before, after := noisy(1, 100), noisy(2, 100).with(c.change)
		if worse := compare(t, before, after, "worse"); len(worse) == 0 || worse[0] != c.want {
			t.Errorf("%s: %v got worse", name, worse)
		}
		if better := compare(t, after, before, "better"); len(better) == 0 || better[0] != c.want {
			t.Errorf("%s, undone: %v got better", name, better)
		}
	}
}

func TestALowerCapacityIsWorse(t *testing.T) {
	flatOut := func(rate float64) *test {
		run := steady(rate, 5)
		run.plan.FlatOut = true
		return run
	}
	for rate, want := range map[float64][]string{97: nil, 85: {"ok_rate"}} {
		if worse := compare(t, flatOut(100), flatOut(rate), "worse"); !slices.Equal(worse, want) {
			t.Errorf("at %g a second, %v got worse", rate, worse)
		}
	}
}

func TestOneStepCanBeWorse(t *testing.T) {
	slower := scenario(20).with(func(_ int, e *journal.Entry) {
		if e.Step == "update" {
			slowDown(e, 1.4)
		}
	})
	if worse := compare(t, scenario(20), slower, "worse"); !slices.Equal(worse, []string{"steps.update.p50_ms"}) {
		t.Errorf("%v got worse", worse)
	}
}

func TestTooFewRequestsPassNoComparison(t *testing.T) {
	s := steady(3, 1).summary()
	s.Compare(steady(100, 1).summary())
	remarks := strings.Join(s.Remarks(), "\n")
	if len(s.Failures) != 1 || !strings.Contains(remarks, "at least 10 successes") || !strings.Contains(remarks, "another plan") {
		t.Errorf("the remarks are %q", remarks)
	}
}
