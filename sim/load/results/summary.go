package results

import (
	"math"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/dispatcher"
)

// A Summary is the result of a test, or of a proxy's journal.
type Summary struct {
	Outcome dashboards.Outcome `json:"outcome"`
	Title   string             `json:"title"`
	Plan    string             `json:"plan"`

	// Planned counts all visits, including the dropped ones.
	Planned int `json:"planned"`
	Counts
	Dropped int `json:"dropped"`
	// Seconds is the time from the start to the last answer, or to the end of the plan.
	Seconds float64 `json:"seconds"`

	// Rate is the visits begun a second. Without a plan, it is those that were answered.
	Rate float64 `json:"rate"`
	// PlannedRate is what Rate would be had each visit begun when it was due. It is zero without a plan.
	PlannedRate float64 `json:"planned_rate"`
	// OKRate is the visits that succeeded a second. It counts the time that the service took to work off its queue.
	OKRate float64 `json:"ok_rate"`
	// Requests counts every attempt at every step.
	Requests int `json:"requests"`

	// Outcomes are of whole visits. Their retries, statuses and kinds of error are of requests.
	Outcomes
	// Service describes the time from the real start of a request to its end, for successes and time-outs.
	Service *Percentiles `json:"service,omitempty"`
	// Lateness describes the time from when a visit was due to its real start. It is nil without a plan.
	Lateness *Percentiles `json:"lateness,omitempty"`

	Fates         map[string]int  `json:"fates"`
	Steps         map[string]Step `json:"steps"`
	SecondsSeries []Second        `json:"seconds_series"`

	// ByDevice is nil unless a journal names devices.
	ByDevice *ByDevice `json:"by_device,omitempty"`
	// Search is nil unless this is the last trial of a search for the highest rate.
	*Search
	// Baseline is nil unless the figures have been compared with an earlier run's.
	Baseline []Change `json:"baseline,omitempty"`

	Interrupted bool `json:"interrupted,omitempty"`
	// AtFault names the cause of a missed plan: sender, service or max_rate.
	AtFault string `json:"at_fault,omitempty"`
	// Failures say why the test did not pass.
	Failures []string `json:"failures"`

	// passes say what went well.
	passes []string
	// run has the facts from which Outcome is decided.
	run   dashboards.Run
	tally *tally
	tests tests
}

// Counts are of visits, or of a step's requests.
type Counts struct {
	Sent int `json:"sent"`
	// OK counts those that were answered in full with their protocol's success, or as a scenario's check asks.
	OK     int `json:"ok"`
	Errors int `json:"errors"`
}

// Outcomes say more about what Counts counts.
type Outcomes struct {
	// Unanswered counts those that were sent and are neither OK nor errors, because the test was stopped.
	Unanswered int `json:"unanswered"`
	// Timeouts are among the errors.
	Timeouts int `json:"timeouts"`
	// Retries counts the requests that repeated a failed one.
	Retries int `json:"retries"`
	// ErrorRate is Errors divided by Sent.
	ErrorRate float64 `json:"error_rate"`

	// Percentiles describe the latency of successes and time-outs, and are nil if there were none. Latency is the time
	// from when a visit or request was due to its end, less the scenario's waits.
	*Percentiles
	// ErrorLatency describes the latency of all other errors.
	ErrorLatency *Percentiles `json:"error_latency,omitempty"`

	Statuses   map[string]int `json:"statuses"`
	ErrorKinds []ErrorKind    `json:"error_kinds"`
}

// A Step sums up the requests of one step of a scenario.
type Step struct {
	Counts
	Outcomes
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

var percentileNames = []string{"mean_ms", "p50_ms", "p90_ms", "p95_ms", "p99_ms", "p999_ms", "max_ms"}

// orAbsent returns the percentiles, or NaN for each if p is nil.
func (p *Percentiles) orAbsent() Percentiles {
	if p == nil {
		nan := math.NaN()
		return Percentiles{nan, nan, nan, nan, nan, nan, nan}
	}
	return *p
}

// values returns the figures in the order of percentileNames.
func (p Percentiles) values() []float64 {
	return []float64{p.Mean, p.P50, p.P90, p.P95, p.P99, p.P999, p.Max}
}

// An ErrorKind counts the requests that failed for one cause.
type ErrorKind struct {
	Kind  string `json:"kind"`
	Count int    `json:"count"`
	// Example is the reason that one of them gave: a gRPC message, the start of a body, a check or an error.
	Example string `json:"example,omitempty"`
	// Answered says that the service answered these requests.
	Answered bool `json:"answered"`
}

// A Second sums up one second of a test. In a test of over 4,000 seconds, each stands for 10, 100 or more.
type Second struct {
	// Second is when it begins, counted from the test's start.
	Second int `json:"second"`
	// Sent counts the visits that began in it, and Requests all requests.
	Sent     int `json:"sent"`
	Requests int `json:"requests"`
	// The other figures are of the visits that were due in it.
	OK     int      `json:"ok"`
	Errors int      `json:"errors"`
	P50    *float64 `json:"p50_ms,omitempty"`
	P99    *float64 `json:"p99_ms,omitempty"`
}

// summarize returns the figures of a tally, with the verdict that needs no thresholds.
func summarize(t *tally, tests tests) *Summary {
	s := &Summary{
		Planned: max(tests.planned(), t.settled), Counts: t.visits.counts(), Dropped: t.fates[dispatcher.Dropped.String()],
		Requests: t.requests, Outcomes: t.visits.figures(), Service: t.service.percentiles(),
		Fates: t.fates, Steps: map[string]Step{}, Failures: []string{}, tally: t, tests: tests,
	}
	if !tests.flatOut() {
		s.Lateness = t.lateness.percentiles()
	}
	for _, name := range s.StepNames() {
		step := t.step(name)
		s.Steps[name] = Step{Counts: step.counts(), Outcomes: step.figures()}
	}
	s.Seconds = (max(t.last, s.planEnd()) - t.first).Round(time.Microsecond).Seconds()
	s.setRates()
	s.SecondsSeries = s.secondsSeries()
	s.judge()
	return s
}

func (o *outcomes) counts() Counts { return Counts{Sent: o.sent, OK: o.ok, Errors: o.errors} }

// planEnd returns when the last plan that was carried out came to its end, counted from the origin. It may be zero.
func (s *Summary) planEnd() time.Duration {
	if !s.tests.finished() {
		return 0
	}
	var end time.Duration
	for _, plan := range s.tests.plans {
		end = max(end, plan.Start.Sub(s.tally.origin)+plan.Length())
	}
	return end
}

func (s *Summary) secondsSeries() []Second {
	timeline := s.tally.visits.timeline
	from, end := s.tally.first, max(timeline.total(dueEvent).last+1, timeline.total(requestEvent).last+1, s.planEnd())
	size := max(time.Second, timeline.binSize)
	for (end-from)/size > maxBins {
		size *= 10
	}
	series := make([]Second, (end-from+size-1)/size)
	for i, b := range timeline.group(from, size, len(series)) {
		series[i] = Second{
			Second: i * int(size/time.Second), Sent: b.count(sentEvent), Requests: b.count(requestEvent),
			OK: b.count(okEvent), Errors: b.count(errorEvent),
		}
		if len(b.latency) > 0 {
			series[i].P50, series[i].P99 = new(b.latency.millisAt(50)), new(b.latency.millisAt(99))
		}
	}
	return series
}
