package runner

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/text"
)

// A Result is what a run did. All its times are on the task's clock.
type Result struct {
	ID          string     `json:"id"`
	Variant     string     `json:"variant,omitempty"` // what sets it apart from the runs beside it
	Clock       task.Clock `json:"clock"`
	Seed        int64      `json:"seed"`
	Strategy    string     `json:"strategy"` // in words
	Devices     int        `json:"devices"`
	TestDevices int        `json:"test_devices"`
	Seconds     float64    `json:"seconds"` // until the last message met its fate
	Rounds      []Round    `json:"rounds"`
	// Baseline is the accuracy on the held-out devices of always predicting their commoner label.
	Baseline *float64 `json:"baseline,omitempty"`

	Messages dispatcher.Counts  `json:"messages"`
	Cloud    *aggregator.Counts `json:"cloud,omitempty"` // of the built-in one
	Release  *Release           `json:"release,omitempty"`

	Allocation *Allocation `json:"allocation,omitempty"`
	Phones     []PhoneUse  `json:"phones,omitempty"`

	Error    string          `json:"error,omitempty"`
	Failures []fleet.Failure `json:"failures,omitempty"` // of the round that the error ended

	Model *operator.Model `json:"-"` // after the last round
	// The first round: when it began and closed, and when each message reached the built-in cloud.
	Began, Closed time.Time   `json:"-"`
	Arrivals      []time.Time `json:"-"`
}

// A Round lasts from when devices get a model until there is a newer one. Its counts are of what
// happened in that time, also to the messages of earlier rounds.
type Round struct {
	Round   int     `json:"round"`
	Seconds float64 `json:"seconds"`
	At      float64 `json:"at"`      // its end, from the start of the task
	Version int     `json:"version"` // of the model at its end
	Updates int     `json:"updates"` // that went into that; with the user's service, those delivered

	aggregator.Score                  // on the held-out devices
	Train            aggregator.Score `json:"train"` // on some of the fleet's own

	fleet.Outcome
	Delivered int `json:"delivered"`
	Dropped   int `json:"dropped"`
	Stale     int `json:"stale"`
}

// String describes the round in a line.
func (r Round) String() string {
	counts := []string{text.Count(r.Updates) + " updates"}
	for _, part := range []struct {
		n    int
		word string
	}{{r.Dropped, "dropped"}, {r.Stale, "stale"}, {r.Failed, "failed"}} {
		if part.n > 0 {
			counts = append(counts, text.Count(part.n)+" "+part.word)
		}
	}
	line := fmt.Sprintf("round %d: %.2f s, %s", r.Round, r.Seconds, strings.Join(counts, ", "))
	if r.Loss == nil && r.Train.AUC != nil && *r.Train.AUC != 0.5 {
		return line + fmt.Sprintf("; no device is held out; training loss %.4f", *r.Train.Loss)
	}
	return line + text.ScoreSuffix(r.Score)
}

// A Release is the first round as the built-in cloud saw it, in bins of time. They begin at the
// round's close if the strategy has a schedule, and otherwise at its start.
type Release struct {
	Step     float64   `json:"step"` // seconds
	Received []int     `json:"received"`
	Due      []float64 `json:"due,omitempty"` // before drops and delays; of a curve, its area over each bin
	// Correlation is that of the two, for a curve.
	Correlation *float64 `json:"correlation,omitempty"`
}

func newResult(t *task.Task, s *strategy.Strategy, data *task.Data, earlier []Round) *Result {
	r := &Result{
		ID: t.ID, Clock: t.Clock, Seed: t.Seed, Strategy: s.Describe(), Devices: t.Devices(), TestDevices: data.TestDevices,
		Rounds: append([]Round{}, earlier...), Baseline: aggregator.Baseline(data.Test...),
	}
	for _, round := range earlier {
		r.Seconds = round.At
		r.Messages.Received += uint64(round.Delivered + round.Dropped)
		r.Messages.Delivered += uint64(round.Delivered)
		r.Messages.Dropped += uint64(round.Dropped)
	}
	return r
}

// conclude completes the result, once the rounds have ended with err.
func (r *Runner) conclude(ctx context.Context, err error) *Result {
	result := r.result
	result.Model, result.Seconds = r.model, r.link.now().Sub(r.began).Seconds()
	if status, err := r.link.status(context.WithoutCancel(ctx)); err == nil {
		status.Received += result.Messages.Received
		status.Delivered += result.Messages.Delivered
		status.Dropped += result.Messages.Dropped
		result.Messages = status.Counts
	}
	if r.task.Clock == task.Virtual {
		result.Allocation = nil // it could only tell of this machine's cores, on which nothing else depends
	}
	if r.aggregator != nil {
		result.Cloud = new(r.aggregator.Status().Counts)
	}
	if err != nil {
		result.Error = err.Error()
	} else if len(result.Arrivals) > 0 {
		result.Release = result.release(r.strategy)
	}
	return result
}

func (r *Result) release(s *strategy.Strategy) *Release {
	origin, sent := r.Began, r.Rounds[0].Devices-r.Rounds[0].Failed
	var schedule *strategy.Schedule
	last, scale, curved := slices.MaxFunc(r.Arrivals, time.Time.Compare), 1.0, s.Scheduled() && len(s.Spec().Points) == 0
	if s.Scheduled() {
		origin, schedule = r.Closed, s.Schedule(0, sent, r.Closed)
		if curved { // with so many messages, each bin's share is its area
			const many = 1_000_000_000
			schedule, scale = s.Schedule(0, many, r.Closed), float64(sent)/many
		}
		if end := schedule.End().Add(-1); end.After(last) {
			last = end
		}
	}
	step := binWidth(last.Sub(origin))
	release := &Release{Step: step.Seconds(), Received: make([]int, last.Sub(origin)/step+1)}
	for _, at := range r.Arrivals {
		release.Received[max(at.Sub(origin), 0)/step]++
	}
	if schedule == nil {
		return release
	}
	received, before := make([]float64, len(release.Received)), 0
	for i, n := range release.Received {
		due := schedule.DueBy(origin.Add(time.Duration(i+1)*step - 1))
		release.Due, received[i], before = append(release.Due, float64(due-before)*scale), float64(n), due
	}
	if c := stat.Correlation(release.Due, received, nil); curved && slices.Max(release.Due) > 1.001*slices.Min(release.Due) && !math.IsNaN(c) {
		release.Correlation = &c
	}
	return release
}

// binWidth returns a power of ten that cuts span into 20 to 200 bins, but no less than a millisecond.
func binWidth(span time.Duration) time.Duration {
	step := time.Millisecond
	for span/step >= 200 {
		step *= 10
	}
	return step
}
