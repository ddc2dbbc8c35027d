package load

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

	ByDevice *ByDevice `json:"by_device,omitempty"` // nil unless a journal names devices

	Interrupted bool     `json:"interrupted,omitempty"`
	AtFault     string   `json:"at_fault,omitempty"` // for a missed plan: sender, service or max_rate
	Failures    []string `json:"failures"`           // why the test did not pass

	verdict string // what went well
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
