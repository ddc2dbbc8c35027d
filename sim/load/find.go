package load

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/results"
	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/strategy"
)

const (
	// leastVisits is the fewest that a trial has, however low its rate.
	leastVisits = 10
	// A trial lasts for at least so many of its visits' lengths, or their steps would not overlap as they do at a steady rate.
	leastVisitLengths = 3
	// mostErrors is the share of errors above which a service does not keep up, unless the condition itself bounds them.
	// A service that sheds load answers fast at any rate.
	mostErrors = 0.01
)

// stageLengths are how long a trial lasts at each stage.
var stageLengths = [...]time.Duration{ramping: 1500 * time.Millisecond, narrowing: 4 * time.Second, confirming: 10 * time.Second}

// A search runs the trials of a Test that has Find.
type search struct {
	test *Test
	// plan is the user's, from which each trial's is made.
	plan      visit.Plan
	condition *results.Condition
	bracket   bracket

	// visitLength is the shortest typical length of a visit in any trial that held, or zero before one has.
	visitLength time.Duration
	// visits counts those of all trials so far.
	visits uint64
}

// newSearch checks that the test suits a search.
func newSearch(t *Test) (*search, error) {
	condition, err := results.Compile(t.Find)
	if err != nil {
		return nil, strict.At("find", err)
	}
	first := t.Strategy.SteadyRate()
	switch {
	case t.FlatOut || first == 0:
		return nil, strict.Errorf("find", "it chooses steady rates itself; a strategy may give only a number as the first rate to try")
	case t.Messages > 0 || t.Rounds > 1:
		return nil, strict.Errorf("find", "a trial lasts for a time, so it takes no number of messages or rounds")
	case t.MaxRate > 0:
		return nil, strict.Errorf("find", "the flow's max_rate would be found in place of the service's")
	case t.Results != "" || len(t.Baseline) > 0:
		return nil, strict.Errorf("find", "a search is many tests, so it has no results file or baseline; test the rate found for those")
	case condition.Mentions("found_rate"):
		return nil, strict.Errorf("find", "found_rate is known only at the end; it belongs in an expectation")
	}
	return &search{test: t, plan: t.Plan, condition: condition, bracket: bracket{first: first}}, nil
}

// checkSteps returns an error if the condition names a step that is not among the given ones. A nil search has no condition.
func (s *search) checkSteps(steps []string) error {
	if s == nil {
		return nil
	}
	return strict.At("find", s.condition.CheckSteps(steps))
}

// firstPlan returns the plan of the first trial.
func (s *search) firstPlan() visit.Plan {
	plan := s.plan
	plan.Over = s.length(s.bracket.first, ramping)
	return plan
}

// length returns how long a trial lasts.
func (s *search) length(rate float64, stage stage) time.Duration {
	gap := time.Duration(float64(time.Second) / rate)
	if s.plan.Over != 0 {
		return max(s.plan.Over, gap)
	}
	return max(stageLengths[stage], leastVisits*gap, leastVisitLengths*s.visitLength)
}

// run returns the summary of the trial that confirmed the rate found or, without one, of the last.
func (s *search) run(ctx context.Context) (*results.Summary, error) {
	conclusion := results.Conclusion{
		Description: fmt.Sprintf("A search for the highest steady rate at which the service keeps up, and %s.", s.condition),
	}
	var last, confirmed *results.Summary
	for {
		rate, stage, more := s.bracket.next()
		if !more {
			break
		}
		var err error
		if last, err = s.try(ctx, rate, stage); err != nil {
			return nil, err
		}
		if !last.Finished() {
			conclusion.Trials, conclusion.HeldRate = s.bracket.records(), s.bracket.held()
			last.Conclude(conclusion)
			return last, nil
		}
		trial := s.judge(last, rate, stage)
		s.bracket.trials = append(s.bracket.trials, trial)
		if trial.Holds && stage == confirming {
			confirmed = last
		}
	}

	limit := s.bracket.limit()
	conclusion.Trials, conclusion.FoundRate = s.bracket.records(), s.bracket.held()
	conclusion.Limit, conclusion.SenderBound = &limit.Trial, limit.senderBound
	if conclusion.FoundRate > 0 {
		last = confirmed
	}
	last.Conclude(conclusion)
	return last, nil
}

// try runs one trial. Its visits have numbers that no earlier trial had.
func (s *search) try(ctx context.Context, rate float64, stage stage) (_ *results.Summary, err error) {
	t := *s.test
	t.Plan = s.plan
	t.Over, t.FirstVisit = s.length(rate, stage), s.visits
	spec := t.Strategy.Spec()
	spec.Rate = strategy.Bound(strconv.FormatFloat(rate, 'f', -1, 64))
	if t.Strategy, err = strategy.Compile(spec, 0); err != nil {
		return nil, err
	}
	if t.Progress != nil {
		t.Progress = func(p Progress) {
			p.TrialRate = rate
			s.test.Progress(p)
		}
	}
	// An interruption between two trials is to end the next one at its start, and so leave a summary.
	run, err := visit.Prepare(context.WithoutCancel(ctx), t.Plan)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	s.visits += uint64(run.Total)
	return t.play(ctx, run)
}

// judge decides whether a trial holds: its condition does, and both the sender and the service have kept up.
func (s *search) judge(summary *results.Summary, rate float64, stage stage) trial {
	t := trial{stage: stage, senderBound: summary.AtFault == results.SenderAtFault, dead: summary.OK == 0}
	t.Trial = results.Trial{
		Rate: rate, Seconds: s.length(rate, stage).Seconds(),
		OKRate: summary.OKRate, ErrorRate: summary.ErrorRate, Percentiles: summary.Percentiles,
	}
	queueGrows := summary.QueueGrows()
	sheds := summary.ErrorRate > mostErrors
	if (queueGrows || sheds) && !t.senderBound {
		t.capacity = summary.Throughput() * float64(summary.Planned) / float64(summary.Sent)
	}

	holds, figures := s.condition.Check(summary)
	switch {
	case t.dead, sheds && !s.condition.Mentions("error_rate", "errors", "ok"):
		t.Reason = fmt.Sprintf("%.3g%% failed", 100*summary.ErrorRate)
		if len(summary.ErrorKinds) > 0 {
			t.Reason += " (" + summary.ErrorKinds[0].Kind + ")"
		}
	case t.senderBound:
		t.Reason = "the sender fell behind"
	case !holds:
		t.Reason = figures
	case queueGrows:
		t.Reason = "latency kept rising"
	case summary.AtFault != "":
		t.Reason = "every connection was busy"
	default:
		t.Holds = true
		if length := summary.VisitLength(); s.visitLength == 0 || length < s.visitLength {
			s.visitLength = length
		}
	}
	return t
}
