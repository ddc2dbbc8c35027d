package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
)

// These are the values of a summary's AtFault.
const (
	ServiceAtFault = "service"
	MaxRateAtFault = "max_rate"
	SenderAtFault  = "sender"
)

// judge decides how the test ended and whether it kept to its plan. A journal has no plan, so it cannot fail.
func (s *Summary) judge() {
	unit := s.unit() + "s"
	s.run = dashboards.Run{
		Ending:   s.ending(),
		Progress: dashboards.Count{N: s.Sent + s.Dropped, Of: s.tests.planned(), Unit: unit},
		Failures: dashboards.Count{N: s.Errors, Of: s.Sent, Unit: unit},
	}
	s.Interrupted = s.run.Ending == dashboards.Interrupted
	if s.run.Ending == dashboards.Finished {
		s.run.Progress.N = s.Sent
	} else if s.run.Progress.Of < s.run.Progress.N || len(s.tests.plans) == 0 {
		s.run.Progress.Of = 0
	}
	switch {
	case s.Unanswered > 0:
		s.run.Caveat = formatCount(s.Unanswered, s.unit()) + " had no answer yet"
	case s.Retries > 0:
		s.run.Caveat = "Requests were retried " + formatCount(s.Retries, "time")
	}
	if len(s.tests.plans) > 0 {
		s.judgeEnding()
		s.judgePlan()
	}
	s.Outcome = s.run.Outcome()
}

// unit names what the summary counts.
func (s *Summary) unit() string {
	switch {
	case len(s.Steps) > 1 || s.Retries > 0:
		return "visit"
	case len(s.tests.plans) == 0:
		return "message"
	}
	return "request"
}

func (s *Summary) ending() dashboards.Ending {
	endings := s.tests.endings
	switch {
	case slices.ContainsFunc(endings, func(e Ending) bool { return e.Error != "" }):
		return dashboards.Aborted
	case slices.ContainsFunc(endings, func(e Ending) bool { return e.Interrupted }):
		return dashboards.Interrupted
	case s.tests.ended():
		return dashboards.Finished
	}
	return dashboards.EndingUnknown
}

// judgeEnding adds a failure if some of the plan was not carried out, or not recorded.
func (s *Summary) judgeEnding() {
	done := formatCount(s.Sent+s.Dropped, s.unit())
	if s.Sent+s.Dropped < s.Planned {
		done = formatInt(s.Sent+s.Dropped) + " of " + formatCount(s.Planned, s.unit())
	}
	switch {
	case s.run.Ending == dashboards.Aborted:
		for _, e := range s.tests.endings {
			if e.Error != "" {
				s.fail(capitalize(e.Error), capitalize(e.Error)+".")
			}
		}
	case s.Interrupted:
		s.Failures = append(s.Failures, "The test was stopped early, after "+done+".")
	case len(s.tests.endings) < len(s.tests.plans):
		s.Failures = append(s.Failures, "The results end after "+done+": the test is still running, or it was killed.")
	case s.tally.settled < s.tests.recorded():
		s.fail("Some results are missing", fmt.Sprintf("The test recorded %s, and %s are left in its results.",
			formatCount(s.tests.recorded(), s.unit()), formatInt(s.tally.settled)))
	case s.tests.rateEnded():
		s.fail("The plan was missed", "The plan was missed: the rate stays at zero after "+done+".")
	}
}

func (s *Summary) judgePlan() {
	if allowed := s.tests.maxLateness(); s.Lateness != nil && s.Lateness.P99 > milliseconds(allowed) {
		s.fail("The plan was missed", fmt.Sprintf("The plan was missed: 1%% of the %ss left %s late or more, and %v is allowed. %s",
			s.unit(), formatMillis(s.Lateness.P99), allowed, s.explainLateness()))
	}
	if s.OK == 0 {
		s.Failures = append(s.Failures, "No "+s.unit()+" succeeded.")
	}
	switch {
	case len(s.Failures) > 0:
	case s.tests.flatOut():
		s.passes = append(s.passes, fmt.Sprintf("The test ran to its end, with %s successes a second.", formatRate(s.OKRate)))
	default:
		s.passes = append(s.passes, "The plan was met.")
	}
}

// explainLateness sets AtFault for a missed plan, and returns the reason in sentences.
func (s *Summary) explainLateness() string {
	plan := s.tests.plans[0]
	switch {
	case len(s.tests.endings) == 0:
		return ""
	case slices.ContainsFunc(s.tests.endings, func(e Ending) bool { return e.ServiceBound }):
		s.AtFault = ServiceAtFault
		return fmt.Sprintf("The service was at fault: it kept all %s waiting, for %s a request on average. "+
			"More connections would keep to the plan.",
			formatCount(plan.Connections, "connection"), formatMillis(cmp.Or(s.Service, s.ErrorLatency).orAbsent().Mean))
	case plan.MaxRate > 0 && s.peakRate() > 0.9*plan.MaxRate:
		s.AtFault = MaxRateAtFault
		return fmt.Sprintf("The flow's max_rate of %g a second held them back.", plan.MaxRate)
	}
	s.AtFault = SenderAtFault
	return "The sender was at fault: its machine could not send them in time. Ask for less, or give it more CPU."
}

// peakRate returns the highest rate of sending in any bar of the chart.
func (s *Summary) peakRate() float64 {
	return slices.Max(append(s.rateSeries("", dashboards.Bars, sentEvent).Y, 0))
}

// fail records a failure. The outcome's line has the headline of the first.
func (s *Summary) fail(headline, failure string) {
	s.Failures = append(s.Failures, strings.TrimSpace(failure))
	s.run.Problem = cmp.Or(s.run.Problem, headline)
	s.Outcome = s.run.Outcome()
}

// Remarks say in sentences what passed and what failed.
func (s *Summary) Remarks() []string { return slices.Concat(s.passes, s.Failures) }

// Finished reports whether the test came to the end of its plan, well or badly.
func (s *Summary) Finished() bool { return s.run.Ending == dashboards.Finished }
