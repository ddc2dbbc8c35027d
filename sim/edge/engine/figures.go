package engine

import (
	"context"
	"time"
)

// MaxCases limits a sweep.
const MaxCases = 10_000

// A Case is one point of a sweep.
type Case struct {
	// Scenario is an offloading architecture, or the shape of a fog tree.
	Scenario string
	// Policy is an offloading policy, or a fog placement.
	Policy  string
	Devices int
	// Placement counts the instances of each module on each kind of fog node.
	Placement map[string]map[string]int
	Warnings  []string
	// Run simulates the case. It may be called any number of times, also concurrently.
	Run func(context.Context, Options) (*Record, error)
}

// A Record is what one run measured. Every run of a case has the same figures in the same order.
type Record struct {
	Figures   []Figure
	Timelines []Timeline
}

// A Figure is one measured number: NaN if there was nothing to measure, such as the mean delay of no tasks.
type Figure struct {
	Key
	Value float64
}

// A Key names a figure. A figure of the whole system has no Section or Row.
type Key struct {
	Section string // such as "tiers"
	Row     string // such as "edge"
	Name    string // such as "service_time"
}

// Row returns a function that adds figures to a row of a section.
func (r *Record) Row(section, row string) func(name string, value float64) {
	return func(name string, value float64) {
		r.Figures = append(r.Figures, Figure{Key{section, row, name}, value})
	}
}

// A Timeline is a group's use over a whole run, warm-up included.
type Timeline struct {
	Name        string    `json:"name"`
	Time        []float64 `json:"time"`                // seconds
	Utilisation []float64 `json:"utilisation_percent"` // since the point before
	Energy      []float64 `json:"energy"`              // joules since the start
}

// A Mean is the running mean of some times. Its Sum is in seconds.
type Mean struct{ Sum, Count float64 }

// Add takes in one time.
func (m *Mean) Add(d time.Duration) {
	m.Sum += Seconds(d)
	m.Count++
}

// Seconds returns the mean, or NaN.
func (m Mean) Seconds() float64 { return m.Sum / m.Count }
