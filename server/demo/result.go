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
	Devices int `json:"devices"`
	// Received counts the updates that reached the cloud service.
	Received int `json:"received"`
	// Dropped counts the updates that the plan drops.
	Dropped int `json:"dropped"`
	// AcceptSeconds is the time from the start of the round to its close.
	AcceptSeconds float64 `json:"accept_seconds"`
	// Seconds is the time from the close of the round to the last arrival.
	Seconds float64 `json:"seconds"`
	// Correlation is that of the planned and received counts. It is absent if either is constant.
	Correlation *float64 `json:"correlation,omitempty"`
	LatenessP99 float64  `json:"lateness_p99_ms"`
	Step        float64  `json:"step"` // seconds in each of Points
	Points      []Point  `json:"points"`

	// Score is that of the model which the round made.
	aggregator.Score
}

// A Point is one bin of time.
type Point struct {
	At       float64 `json:"at"`
	Planned  int     `json:"planned"` // after drops
	Received int     `json:"received"`
}

// compare sets the arrivals, which are in order of time, against the schedule of a round that closed at the given time.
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
		// The nth message that is not dropped is paired with the nth arrival.
		if n := len(lateness); n < len(arrivals) {
			lateness = append(lateness, arrivals[n].Sub(schedule.Due(i)).Seconds()*1000)
		}
	}
	for _, at := range arrivals {
		bin(at).Received++
		r.Seconds = at.Sub(closed).Seconds()
	}
	slices.Sort(lateness)
	if len(lateness) > 0 {
		r.LatenessP99 = stat.Quantile(0.99, stat.Empirical, lateness, nil)
	}
	asked, received := r.series()
	if correlation := stat.Correlation(asked.Y, received.Y, nil); !math.IsNaN(correlation) {
		r.Correlation = &correlation
	}
	return r
}

// series returns the planned and the received messages a second, for each bin.
func (r *Result) series() (asked, received dashboards.Series) {
	asked = dashboards.Series{Name: "asked for", Style: dashboards.Line}
	received = dashboards.Series{Name: "received by the service", Style: dashboards.Bars}
	for _, p := range r.Points {
		asked.X = append(asked.X, p.At+r.Step/2)
		asked.Y = append(asked.Y, float64(p.Planned)/r.Step)
		received.X = append(received.X, p.At)
		received.Y = append(received.Y, float64(p.Received)/r.Step)
	}
	return asked, received
}

// Chart draws the curve asked for over what was received.
func (r *Result) Chart(title string) dashboards.Chart {
	asked, received := r.series()
	return dashboards.Chart{
		Title:  title,
		XLabel: "seconds after the round closed",
		YLabel: "messages a second",
		Series: []dashboards.Series{asked, received},
	}
}
