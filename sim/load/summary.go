package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/journal"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/strategy"
)

// A Summary is what came of a test, or of a proxy's journal.
type Summary struct {
	Title string `json:"title"`
	Plan  string `json:"plan"`

	Planned int     `json:"planned"` // messages, those that are dropped included
	Sent    int     `json:"sent"`
	OK      int     `json:"ok"` // answered in full with 2xx or, in gRPC, OK
	Errors  int     `json:"errors"`
	Dropped int     `json:"dropped"`
	Seconds float64 `json:"seconds"` // from the start to the last answer

	Rate        float64 `json:"rate"`         // sent a second, from the first message to the last
	PlannedRate float64 `json:"planned_rate"` // the same, had each left when it was due; zero if there is none
	ErrorRate   float64 `json:"error_rate"`   // errors over sent

	Percentiles              // of latency: from the planned time to the end of the answer, errors included
	Service     Percentiles  `json:"service"`            // from the real start of the request
	Lateness    *Percentiles `json:"lateness,omitempty"` // from the one to the other; nil without a plan

	Fates      map[string]int `json:"fates"`
	Statuses   map[int]int    `json:"statuses"`
	ErrorKinds []ErrorKind    `json:"error_kinds"`

	Interrupted bool     `json:"interrupted,omitempty"`
	AtFault     string   `json:"at_fault,omitempty"` // for a missed plan: sender, service or max_rate
	Failures    []string `json:"failures"`           // why the test did not pass

	verdict string // if it did
	tally   *tally
}

// Percentiles are in milliseconds, and good to three digits.
type Percentiles struct {
	Mean float64 `json:"mean_ms"`
	P50  float64 `json:"p50_ms"`
	P90  float64 `json:"p90_ms"`
	P95  float64 `json:"p95_ms"`
	P99  float64 `json:"p99_ms"`
	P999 float64 `json:"p999_ms"`
	Max  float64 `json:"max_ms"`
}

var percentileNames = []string{"mean", "p50", "p90", "p95", "p99", "p999", "max"}

func (p *Percentiles) values() []float64 {
	if p == nil {
		p = &Percentiles{}
	}
	return []float64{p.Mean, p.P50, p.P90, p.P95, p.P99, p.P999, p.Max}
}

// An ErrorKind counts the errors that have one cause.
type ErrorKind struct {
	Kind    string `json:"kind"`
	Count   int    `json:"count"`
	Example string `json:"example,omitempty"`
}

// figures returns what an expectation can use.
func (s *Summary) figures() (names []string, values []float64) {
	names = []string{"planned", "sent", "ok", "errors", "dropped", "seconds", "rate", "error_rate"}
	values = []float64{float64(s.Planned), float64(s.Sent), float64(s.OK), float64(s.Errors), float64(s.Dropped), s.Seconds, s.Rate, s.ErrorRate}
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
		if err == nil && (len(e.Used()) == 0 || !strings.ContainsAny(source, "<>=")) {
			err = errors.New("give a condition on the summary, such as \"p99_ms < 200 && error_rate < 0.01\"")
		}
		if err != nil {
			return nil, strict.At("expect", err)
		}
		compiled = append(compiled, e)
	}
	return compiled, nil
}

func (s *Summary) failf(format string, args ...any) {
	s.Failures = append(s.Failures, fmt.Sprintf(format, args...))
}

func (s *Summary) judge(t *Test, b *blame, expectations []*formula.Expression) {
	s.verdict = "The plan was met."
	if t.FlatOut {
		s.verdict = "The test ran to its end."
	}
	switch done := s.Sent + s.Dropped; {
	case s.Interrupted && done == s.Planned:
		s.failf("The test was stopped early, after %s.", count(done, "message"))
	case s.Interrupted:
		s.failf("The test was stopped early, after %s of %s.", whole(done), count(s.Planned, "message"))
	case done < s.Planned:
		s.failf("The plan was missed: the rate stays at zero after %s of %s.", whole(done), count(s.Planned, "message"))
	}
	if s.Lateness != nil && s.Lateness.P99 > milliseconds(t.MaxLateness) {
		s.failf("The plan was missed: 1%% of the messages left %s late or more, and %v is allowed. %s", duration(s.Lateness.P99), t.MaxLateness, s.blame(t, b))
	}
	if s.OK == 0 {
		s.failf("No request succeeded.")
	} else if s.Errors > 0 {
		s.verdict += fmt.Sprintf(" %s failed.", count(s.Errors, "request"))
	}
	names, values := s.figures()
	for i, e := range expectations {
		var found []string
		for _, used := range e.Used() {
			found = append(found, fmt.Sprintf("%s is %.6g", names[used], values[used]))
		}
		if truth := e.Eval(values); truth > 0 || truth < 0 {
			s.verdict += fmt.Sprintf("\n%s holds: %s.", sheet.Plain(t.Expect[i]), strings.Join(found, ", "))
		} else {
			s.failf("%s is false: %s.", sheet.Plain(t.Expect[i]), strings.Join(found, ", "))
		}
	}
}

// blame names who was at fault for a missed plan, and returns why.
func (s *Summary) blame(t *Test, b *blame) string {
	switch {
	case b.service > b.sender:
		s.AtFault = "service"
		return fmt.Sprintf("The service was at fault: it kept all %s waiting, for %s a request on average. More connections would keep to the plan.",
			count(t.Connections, "connection"), duration(s.Service.Mean))
	case t.MaxRate > 0 && s.tally.peak() > 0.9*t.MaxRate:
		s.AtFault = "max_rate"
		return fmt.Sprintf("The flow's max_rate of %g a second held them back.", t.MaxRate)
	}
	s.AtFault = "sender"
	return "The sender was at fault: this machine could not send them in time. Ask for less, or give it more CPU."
}

// Replay sums up the messages of one flow in a journal, or of all if flow is empty.
func Replay(flow string, paths ...string) (*Summary, error) {
	var t *tally
	var flows []string
	var torn int
	for _, path := range paths {
		n, err := journal.Read(path, func(e *journal.Entry) {
			if len(flows) < maxKinds && !slices.Contains(flows, e.Flow) {
				flows = append(flows, strings.Clone(e.Flow))
			}
			if flow == "" || e.Flow == flow {
				if t == nil {
					t = newTally(e.Due, 0, 0)
				}
				t.add(e)
			}
		})
		if torn += n; err != nil {
			return nil, err
		}
	}
	if slices.Sort(flows); len(flows) == 0 {
		return nil, &sheet.Error{File: strings.Join(paths, ", "), Err: errors.New("there is no message in it yet")}
	} else if t == nil {
		return nil, strict.Errorf("flow", "the journal has no flow %q, but %.200q", flow, strings.Join(flows, ", "))
	} else if flow != "" {
		flows = []string{flow}
	}
	s := t.summary()
	s.Title = fmt.Sprintf("Journal of %.200s", strings.Join(flows, ", "))
	s.Plan = "From " + t.origin.Add(t.first).UTC().Format(time.DateTime) + " UTC. A message that was retried counts as sent at its last attempt."
	if torn > 0 {
		s.Plan += fmt.Sprintf(" Left out: %s cut short.", count(torn, "line"))
	}
	return s, nil
}
