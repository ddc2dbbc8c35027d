package load

// A Summary is the result of a test, or of a proxy's journal.
type Summary struct {
	Title string `json:"title"`
	Plan  string `json:"plan"`

	// Planned counts all messages, including the dropped ones.
	Planned int `json:"planned"`
	Sent    int `json:"sent"`
	// OK counts the requests that were answered in full with 2xx or, in gRPC, OK.
	OK      int `json:"ok"`
	Errors  int `json:"errors"`
	Dropped int `json:"dropped"`
	// Seconds is the time from the start to the last answer.
	Seconds float64 `json:"seconds"`

	// Rate is the messages sent a second, from the first message to the last.
	Rate float64 `json:"rate"`
	// PlannedRate is what Rate would be had each message left when it was due. It is zero without a plan.
	PlannedRate float64 `json:"planned_rate"`
	// ErrorRate is Errors divided by Sent.
	ErrorRate float64 `json:"error_rate"`

	// Percentiles describe the latency: the time from when a message was due to the end of its answer, errors included.
	Percentiles
	// Service describes the time from the real start of a request to the end of its answer.
	Service Percentiles `json:"service"`
	// Lateness describes the time from when a message was due to the start of its request. It is nil without a plan.
	Lateness *Percentiles `json:"lateness,omitempty"`

	Fates      map[string]int `json:"fates"`
	Statuses   map[int]int    `json:"statuses"`
	ErrorKinds []ErrorKind    `json:"error_kinds"`

	// ByDevice is nil unless a journal names devices.
	ByDevice *ByDevice `json:"by_device,omitempty"`

	Interrupted bool `json:"interrupted,omitempty"`
	// AtFault names the cause of a missed plan: sender, service or max_rate.
	AtFault string `json:"at_fault,omitempty"`
	// Failures say why the test did not pass.
	Failures []string `json:"failures"`

	// verdict says what went well.
	verdict string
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

// values returns the figures in the order of percentileNames. They are all zero if p is nil.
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
