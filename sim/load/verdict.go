package load

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// figures returns the names that an expectation can use, and their values in the same order.
func (s *Summary) figures() (names []string, values []float64) {
	names = []string{"planned", "sent", "ok", "errors", "dropped", "seconds", "rate", "error_rate"}
	values = []float64{
		float64(s.Planned), float64(s.Sent), float64(s.OK), float64(s.Errors), float64(s.Dropped),
		s.Seconds, s.Rate, s.ErrorRate,
	}
	for _, prefix := range []string{"", "service_", "lateness_"} {
		for _, name := range percentileNames {
			names = append(names, prefix+name+"_ms")
		}
	}
	return names, slices.Concat(values, s.values(), s.Service.values(), s.Lateness.values())
}

func compileExpectations(sources []string) (compiled []*formula.Expression, err error) {
	names, _ := new(Summary).figures()
	for _, source := range sources {
		e, err := formula.CompileWith(source, strategy.DefaultMaxFormula, names...)
		if err != nil {
			return nil, strict.At("expect", err)
		}
		isCondition := len(e.Used()) > 0 && strings.ContainsAny(source, "<>=")
		if !isCondition {
			return nil, strict.Errorf("expect", `give a condition on the summary, such as "p99_ms < 200 && error_rate < 0.01"`)
		}
		compiled = append(compiled, e)
	}
	return compiled, nil
}

func (s *Summary) failf(format string, args ...any) {
	s.Failures = append(s.Failures, fmt.Sprintf(format, args...))
}

// judge decides whether the test passed, and fills in the verdict and the failures.
func (s *Summary) judge(t *Test, bottleneck *bottleneckMonitor, expectations []*formula.Expression) {
	s.verdict = "The plan was met."
	if t.FlatOut {
		s.verdict = "The test ran to its end."
	}
	switch done := s.Sent + s.Dropped; {
	case s.Interrupted && done == s.Planned:
		s.failf("The test was stopped early, after %s.", formatCount(done, "message"))
	case s.Interrupted:
		s.failf("The test was stopped early, after %s of %s.", formatInt(done), formatCount(s.Planned, "message"))
	case done < s.Planned:
		s.failf("The plan was missed: the rate stays at zero after %s of %s.", formatInt(done), formatCount(s.Planned, "message"))
	}
	if s.Lateness != nil && s.Lateness.P99 > milliseconds(t.MaxLateness) {
		s.failf("The plan was missed: 1%% of the messages left %s late or more, and %v is allowed. %s",
			formatMillis(s.Lateness.P99), t.MaxLateness, s.explainLateness(t, bottleneck))
	}
	if s.OK == 0 {
		s.failf("No request succeeded.")
	} else if s.Errors > 0 {
		s.verdict += fmt.Sprintf(" %s failed.", formatCount(s.Errors, "request"))
	}
	if len(s.Failures) > 0 {
		s.verdict = ""
	}
	s.checkExpectations(t, expectations)
}

// checkExpectations adds a line on each expectation to the verdict, or to the failures if it is false.
func (s *Summary) checkExpectations(t *Test, expectations []*formula.Expression) {
	names, values := s.figures()
	for i, e := range expectations {
		var found []string
		for _, used := range e.Used() {
			found = append(found, fmt.Sprintf("%s is %.6g", names[used], values[used]))
		}
		if truth := e.Eval(values); truth != 0 && !math.IsNaN(truth) {
			s.verdict += fmt.Sprintf("\n%s holds: %s.", sheet.Plain(t.Expect[i]), strings.Join(found, ", "))
		} else {
			s.failf("%s is false: %s.", sheet.Plain(t.Expect[i]), strings.Join(found, ", "))
		}
	}
}

// explainLateness sets AtFault for a missed plan, and returns the reason in sentences.
func (s *Summary) explainLateness(t *Test, bottleneck *bottleneckMonitor) string {
	switch {
	case bottleneck.service > bottleneck.sender:
		s.AtFault = "service"
		return fmt.Sprintf("The service was at fault: it kept all %s waiting, for %s a request on average. "+
			"More connections would keep to the plan.", formatCount(t.Connections, "connection"), formatMillis(s.Service.Mean))
	case t.MaxRate > 0 && s.tally.peak() > 0.9*t.MaxRate:
		s.AtFault = "max_rate"
		return fmt.Sprintf("The flow's max_rate of %g a second held them back.", t.MaxRate)
	}
	s.AtFault = "sender"
	return "The sender was at fault: this machine could not send them in time. Ask for less, or give it more CPU."
}
