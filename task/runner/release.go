package runner

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/simdc/deviceflow/strategy"
)

// A Release is the first round as the built-in cloud saw it, in bins of time. The bins begin at the
// round's close if the strategy has a schedule, and otherwise at the round's start.
type Release struct {
	// Step is the width of a bin, in seconds.
	Step     float64 `json:"step"`
	Received []int   `json:"received"`
	// Due is what the schedule asked for, before drops and delays. For a curve, that is its area over each bin.
	Due []float64 `json:"due,omitempty"`
	// Correlation compares Received with Due. Only a curve that is not flat has one.
	Correlation *float64 `json:"correlation,omitempty"`
}

// newRelease compares the arrivals of a result's first round with what the strategy asked for.
func newRelease(r *Result, s *strategy.Strategy) *Release {
	last := slices.MaxFunc(r.Arrivals, time.Time.Compare)
	if !s.Scheduled() {
		release, _ := binArrivals(r.Arrivals, r.Began, last)
		return release
	}

	sent := r.Rounds[0].Devices - r.Rounds[0].Failed
	isCurve := len(s.Spec().Points) == 0
	scheduled, scale := sent, 1.0
	if isCurve {
		// With this many messages, rounding vanishes, and each bin's share of them is its share of the curve's area.
		scheduled = 1_000_000_000
		scale = float64(sent) / float64(scheduled)
	}
	schedule := s.Schedule(0, scheduled, r.Closed)
	if end := schedule.End().Add(-1); end.After(last) {
		last = end
	}

	release, step := binArrivals(r.Arrivals, r.Closed, last)
	dueBefore := 0
	for i := range release.Received {
		due := schedule.DueBy(r.Closed.Add(time.Duration(i+1)*step - 1))
		release.Due = append(release.Due, float64(due-dueBefore)*scale)
		dueBefore = due
	}
	if isCurve {
		release.Correlation = release.correlation()
	}
	return release
}

// binArrivals counts arrivals in bins that cover the times from first to last. It also returns the width of a bin.
func binArrivals(arrivals []time.Time, first, last time.Time) (*Release, time.Duration) {
	span := last.Sub(first)
	step := binWidth(span)
	release := &Release{Step: step.Seconds(), Received: make([]int, span/step+1)}
	for _, at := range arrivals {
		release.Received[max(at.Sub(first), 0)/step]++
	}
	return release, step
}

// binWidth returns a power of ten that cuts span into 20 to 200 bins, but no less than a millisecond.
func binWidth(span time.Duration) time.Duration {
	step := time.Millisecond
	for span/step >= 200 {
		step *= 10
	}
	return step
}

// correlation returns nil if Due or Received is flat, since a correlation then means nothing.
func (r *Release) correlation() *float64 {
	received := make([]float64, len(r.Received))
	for i, n := range r.Received {
		received[i] = float64(n)
	}
	correlation := stat.Correlation(r.Due, received, nil)
	varies := slices.Max(r.Due) > 1.001*slices.Min(r.Due)
	if !varies || math.IsNaN(correlation) {
		return nil
	}
	return &correlation
}
