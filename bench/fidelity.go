//go:build linux

package main

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"
)

// fidelity says how closely arrivals followed a curve.
type fidelity struct {
	// r is the correlation of the count in each second with the curve's integral over that second.
	r float64
	// drift is the most that the cumulative count was ever off, in messages.
	drift float64
	// lateness has each message's lateness in milliseconds, sorted. A negative value is early.
	lateness []float64
	// began is when the window began, and worstAt is how far into it the latest message arrived.
	began   time.Time
	worstAt time.Duration
}

// compare takes the arrivals of a whole round, in order, as times since the window began.
// It pairs the ith arrival with the ith due time: only the proxy knows a message's place in its round.
func compare(c curve, over time.Duration, arrivals []time.Duration) fidelity {
	n, seconds := float64(len(arrivals)), over.Seconds()
	f := fidelity{lateness: make([]float64, len(arrivals))}
	bins := int(math.Ceil(seconds))
	got, want := make([]float64, bins), make([]float64, bins)
	for second := range want {
		want[second] = n * (c.share(float64(second+1)/seconds) - c.share(float64(second)/seconds))
	}
	for i, arrival := range arrivals {
		before, at := float64(i), arrival.Seconds()
		f.lateness[i] = 1000 * (at - seconds*c.reaches((before+0.5)/n))

		// The count is furthest behind just before an arrival, and furthest ahead just after.
		expected := n * c.share(at/seconds)
		f.drift = max(f.drift, expected-before, before+1-expected)

		if at >= 0 && at < seconds {
			got[int(at)]++
		}
	}
	f.worstAt = arrivals[slices.Index(f.lateness, slices.Max(f.lateness))]
	slices.Sort(f.lateness)
	f.r = stat.Correlation(got, want, nil)
	return f
}
