package results

import (
	"slices"
	"time"
)

// A Plan is what a test set out to do. The first line of its results file has it.
type Plan struct {
	Title       string    `json:"title"`
	Description string    `json:"description"`
	Start       time.Time `json:"start"`
	// Visits is zero if the test runs for a time, however many that makes.
	Visits int `json:"visits"`
	// Seconds is zero if the plan has no set length.
	Seconds float64 `json:"seconds"`
	// Steps names the steps of a scenario.
	Steps []string `json:"steps,omitempty"`

	// FlatOut says that a visit began whenever a connection was free, so that none could be late.
	FlatOut bool `json:"flat_out,omitempty"`
	// The plan is missed if over 1% of the visits begin later than this.
	MaxLatenessMillis float64 `json:"max_lateness_ms"`
	Connections       int     `json:"connections"`
	// MaxRate is the flow's cap in visits a second, or zero.
	MaxRate float64 `json:"max_rate,omitempty"`
}

// Length returns Seconds as a duration.
func (p Plan) Length() time.Duration { return time.Duration(p.Seconds * float64(time.Second)) }

// An Ending is how a test ended. The last line of its results file has it.
type Ending struct {
	Interrupted bool `json:"interrupted,omitempty"`
	// Error is what ended the test early, if no user did.
	Error string `json:"error,omitempty"`
	// RateEnded says that the rate fell to zero for good, with visits left.
	RateEnded bool `json:"rate_ended,omitempty"`
	// ServiceBound says that the service held the test up for longer than the sender itself did.
	ServiceBound bool `json:"service_bound,omitempty"`
	// Visits counts those that the file has. A Recorder fills it in.
	Visits int `json:"visits"`
}

// A testField is the value of the field `test` in a results file.
type testField struct {
	Plan   *Plan   `json:"plan,omitempty"`
	Ending *Ending `json:"ending,omitempty"`
}

// tests is what is known about the tests that a summary covers. It is empty for a proxy's journal.
type tests struct {
	plans   []Plan
	endings []Ending
	// unplanned counts the visits of files that record no plan.
	unplanned int
}

// ended reports whether every test has recorded its ending.
func (t tests) ended() bool {
	return len(t.plans) > 0 && len(t.endings) == len(t.plans) && t.unplanned == 0
}

// finished reports whether every test has come to the end of its plan.
func (t tests) finished() bool {
	return t.ended() && !slices.ContainsFunc(t.endings, func(e Ending) bool { return e.Interrupted || e.Error != "" })
}

func (t tests) flatOut() bool {
	return slices.ContainsFunc(t.plans, func(p Plan) bool { return p.FlatOut })
}

func (t tests) rateEnded() bool {
	return slices.ContainsFunc(t.endings, func(e Ending) bool { return e.RateEnded })
}

func (t tests) planned() int {
	if t.finished() && !t.rateEnded() { // The number in a plan that runs for a time may be only a bound.
		return t.recorded()
	}
	n := t.unplanned
	for _, p := range t.plans {
		n += p.Visits
	}
	return n
}

// recorded counts the visits that the tests wrote down.
func (t tests) recorded() (n int) {
	for _, e := range t.endings {
		n += e.Visits
	}
	return n
}

// maxLateness returns the most that any plan allows. Without a plan, there is no limit.
func (t tests) maxLateness() time.Duration {
	if len(t.plans) == 0 {
		return maxRecorded
	}
	var millis float64
	for _, p := range t.plans {
		millis = max(millis, p.MaxLatenessMillis)
	}
	return time.Duration(millis * float64(time.Millisecond))
}

// length returns for how long at least one plan was under way, or zero if that is not known.
func (t tests) length() time.Duration {
	length, _ := t.cover()
	return length
}

// pauses returns the time between the end of one test and the start of the next.
func (t tests) pauses() time.Duration {
	_, pauses := t.cover()
	return pauses
}

func (t tests) cover() (length, pauses time.Duration) {
	if !t.finished() || slices.ContainsFunc(t.plans, func(p Plan) bool { return p.Seconds == 0 }) {
		return 0, 0
	}
	plans := slices.SortedFunc(slices.Values(t.plans), func(a, b Plan) int { return a.Start.Compare(b.Start) })
	covered := plans[0].Start
	for _, p := range plans {
		if p.Start.After(covered) {
			pauses += p.Start.Sub(covered)
			covered = p.Start
		}
		if end := p.Start.Add(p.Length()); end.After(covered) {
			length += end.Sub(covered)
			covered = end
		}
	}
	return length, pauses
}
