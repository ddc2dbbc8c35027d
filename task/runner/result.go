package runner

import (
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/text"
)

// A Result is what a run did. All its times are on the task's clock.
type Result struct {
	ID string `json:"id"`
	// Variant says what sets the run apart from those that it is compared with.
	Variant string     `json:"variant,omitempty"`
	Clock   task.Clock `json:"clock"`
	Seed    int64      `json:"seed"`
	// Strategy describes the task's strategy in words.
	Strategy    string `json:"strategy"`
	Devices     int    `json:"devices"`
	TestDevices int    `json:"test_devices"`
	// Seconds is the time until the last message met its fate.
	Seconds float64 `json:"seconds"`
	Rounds  []Round `json:"rounds"`
	// Baseline is the accuracy on the held-out devices of always predicting their commoner label.
	Baseline *float64 `json:"baseline,omitempty"`

	Messages dispatcher.Counts `json:"messages"`
	// Cloud and Release are nil unless the task uses the built-in cloud.
	Cloud   *aggregator.Counts `json:"cloud,omitempty"`
	Release *Release           `json:"release,omitempty"`

	Allocation *Allocation `json:"allocation,omitempty"`
	Phones     []PhoneUse  `json:"phones,omitempty"`

	Error string `json:"error,omitempty"`
	// Failures are the devices that failed in the round which the error ended.
	Failures []fleet.Failure `json:"failures,omitempty"`

	// Model is the model after the last round.
	Model *operator.Model `json:"-"`
	// Began and Closed are when the first round began and closed.
	Began, Closed time.Time `json:"-"`
	// Arrivals are when the first round's messages reached the built-in cloud.
	Arrivals []time.Time `json:"-"`
}

// A Round lasts from when devices get a model until there is a newer one. It counts all that happened in that time,
// even to the messages of earlier rounds.
type Round struct {
	Round   int     `json:"round"`
	Seconds float64 `json:"seconds"`
	// At is the round's end, in seconds from the start of the task.
	At float64 `json:"at"`
	// Version is the model's version at the round's end.
	Version int `json:"version"`
	// Updates counts the updates that went into that model. With the user's own service, it counts those delivered.
	Updates int `json:"updates"`

	// Score is the model's score on the held-out devices.
	aggregator.Score
	// Train is the model's score on some of the fleet's own devices.
	Train aggregator.Score `json:"train"`

	fleet.Outcome
	Delivered int `json:"delivered"`
	Dropped   int `json:"dropped"`
	Stale     int `json:"stale"`
}

// String describes the round in a line.
func (r Round) String() string {
	line := fmt.Sprintf("round %d: %.2f s, %s updates", r.Round, r.Seconds, text.Count(r.Updates))
	if r.Dropped > 0 {
		line += ", " + text.Count(r.Dropped) + " dropped"
	}
	if r.Stale > 0 {
		line += ", " + text.Count(r.Stale) + " stale"
	}
	if r.Failed > 0 {
		line += ", " + text.Count(r.Failed) + " failed"
	}
	trained := r.Train.AUC != nil && *r.Train.AUC != 0.5 // A model that has learned nothing has an AUC of exactly 0.5.
	if r.Loss == nil && trained {
		return line + fmt.Sprintf("; no device is held out; training loss %.4f", *r.Train.Loss)
	}
	return line + text.ScoreSuffix(r.Score)
}

// newResult returns the result of a run that has played the given rounds, and nothing more.
func (r *Runner) newResult(rounds []Round) *Result {
	result := &Result{
		ID:          r.task.ID,
		Clock:       r.task.Clock,
		Seed:        r.task.Seed,
		Strategy:    r.strategy.Describe(),
		Devices:     r.task.Devices(),
		TestDevices: r.data.TestDevices,
		Rounds:      append([]Round{}, rounds...),
		Baseline:    r.scorer.baseline(),
	}
	for _, round := range rounds {
		result.Seconds = round.At
		result.Messages.Received += uint64(round.Delivered + round.Dropped)
		result.Messages.Delivered += uint64(round.Delivered)
		result.Messages.Dropped += uint64(round.Dropped)
	}
	return result
}

// ResultAt returns the result as it stood at one of the run's checkpoints, with the phones' samples until now.
// Call it only from [Options.Finished], or once the run has ended.
func (r *Runner) ResultAt(c Checkpoint) *Result {
	result := r.newResult(c.Rounds)
	result.Allocation = r.result.Allocation
	result.Phones = r.phoneUses()
	return result
}

// completeResult fills in the rest of the result, once the rounds have ended with runErr.
func (r *Runner) completeResult(ctx context.Context, runErr error) *Result {
	result := r.result
	result.Model = r.lastingModel()
	result.Baseline = r.scorer.baseline()
	result.Seconds = r.pipeline.now().Sub(r.began).Seconds()
	if status, err := r.pipeline.status(context.WithoutCancel(ctx)); err == nil {
		// So far, the result counts only the messages of the runs that this one resumed.
		status.Received += result.Messages.Received
		status.Delivered += result.Messages.Delivered
		status.Dropped += result.Messages.Dropped
		result.Messages = status.Counts
	}
	if r.task.Clock == task.Virtual {
		result.Allocation = nil // It would only tell of this machine's cores, on which nothing else in the result depends.
	}
	if r.aggregator != nil {
		result.Cloud = new(r.aggregator.Status().Counts)
	}
	if runErr != nil {
		result.Error = runErr.Error()
	} else if len(result.Arrivals) > 0 {
		result.Release = newRelease(result, r.strategy)
	}
	return result
}
