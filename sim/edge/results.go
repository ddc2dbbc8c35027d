package edge

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// Results has the outcome of a whole sweep, with a [Result] for each case.
type Results struct {
	Name        string   `json:"name"`
	Model       string   `json:"model"` // "offload" or "fog"
	AsPublished bool     `json:"as_published"`
	Duration    float64  `json:"duration"` // seconds
	WarmUp      float64  `json:"warm_up"`
	Seed        int64    `json:"seed"`
	Repeats     int      `json:"repeats"`
	Arrivals    *int     `json:"arrivals,omitempty"` // rows written to Options.Arrivals
	Notes       []string `json:"notes,omitempty"`    // of the scenario
	Results     []Result `json:"results"`
}

const fogModel = "fog"

func (s *Scenario) newResults(cases int) *Results {
	r := &Results{
		Name:     s.Name,
		Notes:    s.Notes,
		Model:    fogModel,
		Duration: time.Duration(s.Duration).Seconds(),
		WarmUp:   time.Duration(s.WarmUp).Seconds(),
		Seed:     1,
		Repeats:  cmp.Or(s.Repeats, 1),
		Results:  make([]Result, cases),
	}
	if s.Seed != nil {
		r.Seed = *s.Seed
	}
	if s.Offload != nil {
		r.Model = "offload"
		r.AsPublished = s.Offload.AsPublished
	}
	return r
}

// A Result is one case, over all its repeats.
type Result struct {
	Scenario, Policy string
	Devices          int
	// Placement counts a fog case's instances, by module and then by kind of node.
	Placement map[string]map[string]int
	Warnings  []string
	Estimates []Estimate
	// Timelines are means over the repeats.
	Timelines []engine.Timeline
}

// An Estimate is one figure over the repeats in which there was something to measure.
type Estimate struct {
	engine.Key
	// Mean is NaN if no repeat had anything to measure.
	Mean float64
	// Margin is half the 95% confidence interval, by Student's t. It is NaN with fewer than two values.
	Margin float64
}

// Path names the estimate as the JSON nests it, as in "service_time" or "tiers.edge.energy".
func (e Estimate) Path() string { return strings.Join(e.keys(), ".") }

func (e Estimate) keys() []string {
	switch {
	case e.Section == "" || e.Section == offload.ArticleSection:
		return []string{e.Name}
	case e.Row == "":
		return []string{e.Section, e.Name}
	default:
		return []string{e.Section, e.Row, e.Name}
	}
}

// Get returns the estimate with the given path, which is all NaN if the case has none.
func (r Result) Get(path string) Estimate {
	for _, e := range r.Estimates {
		if strings.HasSuffix(path, e.Name) && e.Path() == path {
			return e
		}
	}
	return Estimate{Mean: math.NaN(), Margin: math.NaN()}
}

// summarise combines the records of a case's repeats. It reuses the first record's timelines for the means.
func summarise(c engine.Case, records []*engine.Record) Result {
	r := Result{
		Scenario:  c.Scenario,
		Policy:    c.Policy,
		Devices:   c.Devices,
		Placement: c.Placement,
		Warnings:  c.Warnings,
		Timelines: records[0].Timelines,
	}
	var values []float64
	quantiles := map[int]float64{} // by the number of values; they are slow to compute
	for i, figure := range records[0].Figures {
		values = values[:0]
		for _, record := range records {
			if x := record.Figures[i].Value; !math.IsNaN(x) {
				values = append(values, x)
			}
		}
		e := Estimate{Key: figure.Key, Mean: stat.Mean(values, nil), Margin: math.NaN()}
		if n := len(values); n > 1 {
			if quantiles[n] == 0 {
				quantiles[n] = distuv.StudentsT{Sigma: 1, Nu: float64(n - 1)}.Quantile(0.975)
			}
			e.Margin = quantiles[n] * stat.StdErr(stat.StdDev(values, nil), float64(n))
		}
		r.Estimates = append(r.Estimates, e)
	}
	for i, sum := range r.Timelines {
		for _, record := range records[1:] {
			floats.Add(sum.Utilisation, record.Timelines[i].Utilisation)
			floats.Add(sum.Energy, record.Timelines[i].Energy)
		}
		floats.Scale(1/float64(len(records)), sum.Utilisation)
		floats.Scale(1/float64(len(records)), sum.Energy)
	}
	return r
}

type object = map[string]any

// MarshalJSON nests the means by their paths, and the margins likewise under "ci95". What was not
// measured is null.
func (r Result) MarshalJSON() ([]byte, error) {
	means := object{"scenario": r.Scenario, "policy": r.Policy, "devices": r.Devices, "timelines": r.Timelines}
	margins := object{}
	for _, e := range r.Estimates {
		put(means, e.keys(), e.Mean)
		if !math.IsNaN(e.Margin) {
			put(margins, e.keys(), e.Margin)
			means["ci95"] = margins
		}
	}
	if r.Placement != nil {
		means["placement"] = r.Placement
	} else {
		means["algorithmName"] = r.Policy
	}
	if len(r.Warnings) > 0 {
		means["warnings"] = r.Warnings
	}
	return json.Marshal(means)
}

// put stores x under a path of keys, and makes the objects on the way. NaN is stored as null.
func put(into object, keys []string, x float64) {
	for _, key := range keys[:len(keys)-1] {
		if into[key] == nil {
			into[key] = object{}
		}
		into = into[key].(object)
	}
	last := keys[len(keys)-1]
	if math.IsNaN(x) {
		into[last] = nil
	} else {
		into[last] = x
	}
}
