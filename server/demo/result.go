package demo

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/strategy"
)

// bins is how finely the demo compares the curve with what arrived.
const bins = 64

// A Result compares what was asked for with what the cloud service saw.
type Result struct {
	Devices       int     `json:"devices"`
	Received      int     `json:"received"` // by the cloud service
	Dropped       int     `json:"dropped"`  // by the plan
	AcceptSeconds float64 `json:"accept_seconds"`
	Seconds       float64 `json:"seconds"` // from the close to the last arrival
	// Correlation is that of the planned and received counts. It is absent if either is constant.
	Correlation *float64 `json:"correlation,omitempty"`
	LatenessP99 float64  `json:"lateness_p99_ms"`
	Step        float64  `json:"step"` // seconds in each of Points
	Points      []Point  `json:"points"`

	aggregator.Score // of the model that the round made
}

// A Point is one bin of time.
type Point struct {
	At       float64 `json:"at"`
	Planned  int     `json:"planned"` // after drops
	Received int     `json:"received"`
}

func compare(s *strategy.Strategy, dice strategy.Dice, devices int, closed time.Time, arrivals []time.Time) *Result {
	r := &Result{Devices: devices, Received: len(arrivals), Points: make([]Point, bins)}
	r.Step = s.Plan(devices, closed, 0, dice).Seconds / bins
	for i := range r.Points {
		r.Points[i].At = float64(i) * r.Step
	}
	bin := func(t time.Time) *Point { return &r.Points[min(int(t.Sub(closed).Seconds()/r.Step), bins-1)] }

	schedule := s.Schedule(0, devices, closed)
	var lateness []float64
	for i := range devices {
		if schedule.Dropped(i, dice, nil) {
			r.Dropped++
			continue
		}
		bin(schedule.Due(i)).Planned++
		if n := len(lateness); n < len(arrivals) {
			lateness = append(lateness, arrivals[n].Sub(schedule.Due(i)).Seconds()*1000)
		}
	}
	for _, at := range arrivals {
		bin(at).Received++
		r.Seconds = at.Sub(closed).Seconds()
	}
	if slices.Sort(lateness); len(lateness) > 0 {
		r.LatenessP99 = stat.Quantile(0.99, stat.Empirical, lateness, nil)
	}
	chart := r.Chart("")
	if c := stat.Correlation(chart.Series[0].Y, chart.Series[1].Y, nil); !math.IsNaN(c) {
		r.Correlation = &c
	}
	return r
}

// Chart draws the curve asked for over what was received.
func (r *Result) Chart(title string) dashboards.Chart {
	asked := dashboards.Series{Name: "asked for", Style: dashboards.Line}
	received := dashboards.Series{Name: "received by the service", Style: dashboards.Bars}
	for _, p := range r.Points {
		asked.X, asked.Y = append(asked.X, p.At+r.Step/2), append(asked.Y, float64(p.Planned)/r.Step)
		received.X, received.Y = append(received.X, p.At), append(received.Y, float64(p.Received)/r.Step)
	}
	return dashboards.Chart{Title: title, XLabel: "seconds after the round closed", YLabel: "messages a second", Series: []dashboards.Series{asked, received}}
}
