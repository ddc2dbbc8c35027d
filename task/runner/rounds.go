package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
)

// errOutOfTime ends a round that was still waiting for its first device when the task's duration passed.
var errOutOfTime = errors.New("the task's duration has passed")

// elapsed returns the time on the task's clock.
func (r *Runner) elapsed() time.Duration { return r.pipeline.now().Sub(r.began) }

// timeLimit returns when the task's duration has passed, so that no more rounds may begin.
func (r *Runner) timeLimit() time.Duration {
	if r.task.Duration == 0 {
		return agenda.Never
	}
	return time.Duration(r.task.Duration)
}

// playRounds plays the rounds that the result does not have yet.
func (r *Runner) playRounds(ctx context.Context) error {
	var counted totals
	for number := len(r.result.Rounds) + 1; number <= r.task.Rounds && r.elapsed() < r.timeLimit(); number++ {
		round, err := r.playRound(ctx, number, &counted)
		if errors.Is(err, errOutOfTime) {
			break
		}
		if err != nil {
			r.result.Failures = slices.Concat(round.Failures, r.ledger.stop())
			return fmt.Errorf("round %d: %w", number, err)
		}
		r.result.Rounds = append(r.result.Rounds, round)
		if err := r.announceCheckpoint(); err != nil {
			return err
		}
	}
	if !r.task.TracksDevices() {
		if err := r.drain(ctx, counted); err != nil {
			return err
		}
	}
	return r.checkModelWasMade()
}

func (r *Runner) announceCheckpoint() (err error) {
	if r.options.Finished == nil {
		return nil
	}
	checkpoint := Checkpoint{Rounds: slices.Clip(r.result.Rounds), Phones: r.result.Phones, Usage: r.ledger.usageNow()}
	if checkpoint.Model, checkpoint.State, err = r.checkpointState(); err != nil {
		return err
	}
	return r.options.Finished(checkpoint)
}

// playRound plays one round. It updates counted from the totals at the round's start to those at its end.
func (r *Runner) playRound(ctx context.Context, number int, counted *totals) (round Round, err error) {
	began := r.elapsed()
	if number == 1 {
		r.result.Began = r.pipeline.now()
	}
	r.ledger.beginRound(number)
	run := r.newRoundRun(number, *counted)
	if *counted, err = r.await(ctx, number, *counted, run.step); err != nil {
		return round, err
	}
	if run.flowOpen { // Some devices have yet to report, and their messages will join a later round of the flow.
		if err := run.closeFlowRound(ctx); err != nil {
			return round, err
		}
	}

	ended := r.elapsed()
	closed := r.ledger.endRound()
	round = closed.round
	round.Round = number
	round.Seconds = (ended - began).Seconds()
	round.At = ended.Seconds()
	round.Updates = round.Delivered
	if r.aggregator != nil {
		if closed.model == nil {
			closed.model, closed.cloud = r.modelWithoutClosing()
		}
		round.Updates = closed.cloud.Updates - r.cloudCounts.Updates
		r.model, r.cloudCounts = closed.model, closed.cloud
	}
	if r.model != nil {
		round.Version = r.model.Version
	}
	if round.Score, round.Train, err = r.scorer.score(ctx, number, r.model); err != nil {
		return round, err
	}
	if round.Busy == 0 && counted.flow.Empty() { // No notice refers to the results in the temporary storage any more.
		err = os.RemoveAll(filepath.Join(r.scratchStorage(), r.task.ID))
	}
	return round, err
}

// drain waits until every message has met its fate. That includes messages which were left for a round that never came.
func (r *Runner) drain(ctx context.Context, counted totals) error {
	untilSettled := func(_ context.Context, now *totals) (next, error) {
		return next{over: now.onlyOpenRound(), until: agenda.Never, stage: Releasing}, nil
	}
	round := len(r.result.Rounds)
	counted, err := r.await(ctx, round, counted, untilSettled)
	if err != nil || counted.flow.Empty() {
		return err
	}
	if err := r.pipeline.flush(ctx); err != nil {
		return err
	}
	_, err = r.await(ctx, round, counted, untilSettled)
	return err
}

// checkModelWasMade fails a run whose built-in cloud never reached its threshold of samples.
func (r *Runner) checkModelWasMade() error {
	threshold := r.task.Cloud.Aggregate.Samples
	if r.aggregator == nil || threshold <= 0 {
		return nil
	}
	if cloud := r.aggregator.Status(); cloud.Version == 0 && cloud.Waiting > 0 {
		return fmt.Errorf("no model was made: the %d updates that came have fewer samples than cloud.aggregate.samples, %d",
			cloud.Waiting, threshold)
	}
	return nil
}
