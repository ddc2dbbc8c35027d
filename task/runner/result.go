package runner

import (
	"cmp"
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
	// PlannedRounds is the most that the task may have.
	PlannedRounds int      `json:"planned_rounds,omitempty"`
	Targets       []Target `json:"targets,omitempty"`
	// Unscored says in a sentence why the rounds have no scores. It is empty if the built-in model only lacks held-out rows.
	Unscored string `json:"unscored,omitempty"`
	// Baseline is the accuracy on the held-out devices of always predicting their commoner label.
	Baseline *float64 `json:"baseline,omitempty"`

	Messages dispatcher.Counts `json:"messages"`
	// Cloud and Release are nil unless the task uses the built-in cloud.
	Cloud   *aggregator.Counts `json:"cloud,omitempty"`
	Release *Release           `json:"release,omitempty"`

	Usage

	Allocation *Allocation `json:"allocation,omitempty"`
	Phones     []PhoneUse  `json:"phones,omitempty"`

	Error string `json:"error,omitempty"`
	// Interrupted says that the error is only that the run was told to stop.
	Interrupted bool `json:"interrupted,omitempty"`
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
	// Busy counts the devices whose turns had not ended when the round did.
	Busy int `json:"busy"`
	// Staleness counts the delivered updates, by how many versions behind their models were.
	Staleness map[int]int `json:"staleness,omitempty"`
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

// Unstarted returns the result of a run that has not begun its first round. The cause may be nil.
func Unstarted(t *task.Task, cause error) *Result {
	result := &Result{
		ID: t.ID, Clock: t.Clock, Seed: t.Seed, Devices: t.Devices(),
		Rounds: []Round{}, PlannedRounds: t.Rounds, Targets: reachedTargets(t, nil),
	}
	if cause != nil {
		result.Error = cause.Error()
	}
	return result
}

// newResult returns the result of a run that has played the given rounds, and nothing more.
func (r *Runner) newResult(rounds []Round) *Result {
	result := Unstarted(r.task, nil)
	result.Strategy = r.strategy.Describe()
	result.TestDevices = r.data.TestDevices
	result.Rounds = append(result.Rounds, rounds...)
	r.judge(result)
	for _, round := range rounds {
		result.Seconds = round.At
		result.Messages.Received += uint64(round.Delivered + round.Dropped)
		result.Messages.Delivered += uint64(round.Delivered)
		result.Messages.Dropped += uint64(round.Dropped)
	}
	return result
}

// judge fills in what a result says about the scores of its rounds.
func (r *Runner) judge(result *Result) {
	result.Baseline = r.scorer.baseline()
	result.Targets = reachedTargets(r.task, result.Rounds)
	if len(result.Rounds) > 0 {
		result.Unscored = cmp.Or(r.scorer.whyNot(), r.scorer.whyNoMetrics(result.Rounds))
	}
}

// ResultAt returns the result as it stood at one of the run's checkpoints, with the phones' samples until now.
// Call it only from [Options.Finished], or once the run has ended.
func (r *Runner) ResultAt(c Checkpoint) *Result {
	result := r.newResult(c.Rounds)
	result.Allocation = r.result.Allocation
	result.Phones = r.phoneUses()
	result.Usage = c.Usage
	return result
}

// completeResult fills in the rest of the result, once the rounds have ended with runErr.
func (r *Runner) completeResult(ctx context.Context, runErr error) *Result {
	result := r.result
	r.ledger.stop()
	result.Seconds = r.elapsed().Seconds()
	r.pipeline.stop()
	result.Usage = r.ledger.usageNow()
	result.Model = r.lastingModel()
	r.judge(result)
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
		if r.task.RoundsOverlap() { // The cloud may have gone on to another model before the run could stop it.
			result.Cloud.Updates, result.Cloud.Samples = r.cloudCounts.Updates, r.cloudCounts.Samples
		}
	}
	if runErr != nil {
		result.Error = runErr.Error()
		result.Interrupted = ctx.Err() != nil
	} else if len(result.Arrivals) > 0 && len(result.Rounds) > 0 {
		result.Release = newRelease(result, r.strategy)
	}
	return result
}
