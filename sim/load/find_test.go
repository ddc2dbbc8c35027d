package load_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/sim/load"
	"github.com/simdc/deviceflow/sim/load/results"
	"github.com/simdc/deviceflow/sim/load/visit"
)

// A service is a model of one. It is given each request in order of time, and says when it answers and whether it refuses.
type service func(at time.Time) (done time.Time, refused bool)

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// queueing returns a service that takes requests in turn, so many a second, and answers each a noisy 20 ms later.
func queueing(capacity float64) service {
	random := rand.New(rand.NewPCG(1, 2))
	var free time.Time
	return func(at time.Time) (time.Time, bool) {
		if at.After(free) {
			free = at
		}
		free = free.Add(seconds(1 / capacity))
		return free.Add(seconds(0.02 * math.Exp(0.3*random.NormFloat64()))), false
	}
}

// shedding returns a service that refuses at once what exceeds its capacity, and allows a burst of a second's worth.
func shedding(capacity float64) service {
	var tokens float64
	var last time.Time
	return func(at time.Time) (time.Time, bool) {
		tokens, last = min(tokens+capacity*at.Sub(last).Seconds(), capacity), at
		if tokens < 1 {
			return at.Add(time.Millisecond), true
		}
		tokens--
		return at.Add(5 * time.Millisecond), false
	}
}

// play sends a run's visits to the model, and takes as long as that would.
func (s service) play(run *visit.Run, start time.Time, record func(*visit.Result)) {
	end := start
	send := func(number int, at time.Time) time.Time {
		r := visit.Result{Visit: uint64(number), Attempt: 1, Planned: at, Due: at, Sent: at, HTTP: 200, First: true, Last: true}
		var refused bool
		if r.Done, refused = s(at); refused {
			r.Outcome, r.HTTP = visit.Failed, 503
		}
		record(&r)
		if r.Done.After(end) {
			end = r.Done
		}
		return r.Done
	}
	if run.Plan.FlatOut {
		free := slices.Repeat([]time.Time{start}, run.Plan.Connections) // in order
		for i := 0; free[0].Sub(start) < run.Plan.Over; i++ {
			done := send(i, free[0])
			place, _ := slices.BinarySearchFunc(free[1:], done, time.Time.Compare)
			free = slices.Insert(free[1:], place, done)
		}
	} else {
		for i := range run.Total {
			send(i, start.Add(seconds(float64(i)/run.Plan.Strategy.SteadyRate())))
		}
	}
	time.Sleep(time.Until(end))
}

// find searches a model for the highest rate in simulated time, and also returns how long that took.
func find(t *testing.T, s service, condition string) (summary *results.Summary, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		test, began := newTest(t, "http://127.0.0.1:1/", `rate: 10`, 0), time.Now()
		test.Find = condition
		test.PlayWith(s.play)
		summary, took = run(t, test), time.Since(began)
	})
	return summary, took
}

func describe(s *results.Summary) string { return s.Text(func(dashboards.Chart) string { return "" }) }

func TestTheCapacityOfAServiceIsFound(t *testing.T) {
	t.Parallel()
	for _, capacity := range []float64{3, 10, 37, 100, 1000, 10_000} {
		for name, model := range map[string]func(float64) service{"queueing": queueing, "shedding": shedding} {
			t.Run(fmt.Sprint(name, capacity), func(t *testing.T) {
				t.Parallel()
				// The condition is too loose to matter, so the search must see for itself that the service falls behind.
				s, took := find(t, model(capacity), "p99_ms < 10s")
				if math.Abs(s.FoundRate/capacity-1) > 0.05 || took > 75*time.Second || len(s.Failures) > 0 {
					t.Errorf("after %v:\n%s", took, describe(s))
				}
			})
		}
	}
}

func TestRateMaxGivesTheCapacityOfAService(t *testing.T) {
	t.Parallel()
	for _, capacity := range []float64{10, 100, 1000, 10_000} {
		synctest.Test(t, func(t *testing.T) {
			test := newTest(t, "http://127.0.0.1:1/", `batches: 1`, 0)
			test.FlatOut, test.Over, test.Connections = true, 3*time.Second, 512
			test.PlayWith(queueing(capacity).play)
			if s := run(t, test); math.Abs(s.Rate/capacity-1) > 0.02 || s.OKRate != s.Rate {
				t.Errorf("a capacity of %g gives\n%s", capacity, describe(s))
			}
		})
	}
}

// slowing returns a service that keeps up with any rate, and whose latency is a millisecond for each request in the last second.
func slowing() service {
	var last time.Time
	return func(at time.Time) (time.Time, bool) {
		latency := min(seconds(0.001/at.Sub(last).Seconds()), time.Second)
		last = at
		return at.Add(latency), false
	}
}

func TestTheConditionCanBeTheLimit(t *testing.T) {
	t.Parallel()
	s, took := find(t, slowing(), "p90_ms < 200")
	if s.FoundRate < 190 || s.FoundRate > 200 || took > 75*time.Second || !strings.Contains(verdict(s), "p90_ms is 20") {
		t.Errorf("after %v:\n%s", took, describe(s))
	}
}

func TestOneOutageDoesNotHideHigherRates(t *testing.T) {
	t.Parallel()
	for name, disturb := range map[string]service{
		"stall":  func(at time.Time) (time.Time, bool) { return at.Add(time.Second), false },
		"errors": func(at time.Time) (time.Time, bool) { return at, true },
	} {
		healthy, requests := queueing(500), 0
		s, _ := find(t, func(at time.Time) (time.Time, bool) {
			if requests++; 80 < requests && requests < 90 {
				return disturb(at)
			}
			return healthy(at)
		}, "p99_ms < 500")
		if math.Abs(s.FoundRate/500-1) > 0.05 {
			t.Errorf("%s:\n%s", name, describe(s))
		}
	}
}

func TestASearchThatFindsNothingFails(t *testing.T) {
	t.Parallel()
	for want, model := range map[string]service{
		"At 10 a second, 100% failed (HTTP 503).": func(at time.Time) (time.Time, bool) { return at, true },
		"At 1.25 a second, p99_ms is":             queueing(1000),
	} {
		s, took := find(t, model, "p99_ms < 1")
		if s.FoundRate != 0 || took > 30*time.Second || s.Outcome.Severity != dashboards.Bad || !strings.Contains(s.Failures[0], want) {
			t.Errorf("after %v:\n%s", took, describe(s))
		}
	}
}

func TestAnInterruptedSearchFindsNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithTimeout(t.Context(), 5*time.Second)
		defer interrupt()
		test := newTest(t, "http://127.0.0.1:1/", `rate: 10`, 0)
		test.Find = "p99_ms < 200"
		test.PlayWith(queueing(1000).play)
		s, err := test.Run(ctx)
		if err != nil || s.FoundRate != 0 || !strings.HasPrefix(s.Outcome.Line, "Interrupted after 3 trials.") ||
			verdict(s) != "The highest rate that had held was 40 a second.\nThe search was stopped early." {
			t.Errorf("got %v, and\n%s", err, describe(s))
		}
	})
}

func TestTrialsRepeatNoVisit(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		test, next := newTest(t, "http://127.0.0.1:1/", `rate: 10`, 0), uint64(0)
		test.Find, test.Over = "p99_ms < 200", time.Second
		model := queueing(50)
		test.PlayWith(func(run *visit.Run, start time.Time, record func(*visit.Result)) {
			if run.Plan.FirstVisit != next || run.Length != time.Second {
				t.Errorf("after %d visits, a trial of %v begins with number %d", next, run.Length, run.Plan.FirstVisit)
			}
			next += uint64(run.Total)
			model.play(run, start, record)
		})
		run(t, test)
	})
}

func TestASearchTakesOnlyASteadyRate(t *testing.T) {
	for _, change := range []func(*load.Test){
		func(test *load.Test) { test.Strategy = newTest(t, "", `rate: t`, 0).Strategy },
		func(test *load.Test) { test.FlatOut = true },
		func(test *load.Test) { test.Messages = 5 },
		func(test *load.Test) { test.Results = "results.jsonl" },
		func(test *load.Test) { test.Find = "steps.update.ok > 1" },
	} {
		test := newTest(t, "http://127.0.0.1:1/", `rate: 10`, 0)
		test.Find = "p99_ms < 200"
		change(&test)
		if _, err := test.Run(t.Context()); err == nil || !strings.HasPrefix(err.Error(), "find: ") {
			t.Errorf("%+v gives %v", test, err)
		}
	}
}
