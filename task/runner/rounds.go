package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
)

// totals is what the flow and the built-in cloud have counted since the run began.
type totals struct {
	flow  dispatcher.Status
	cloud aggregator.Counts
}

// settled reports whether all messages of closed rounds have met their fates.
func (t *totals) settled() bool { return t.flow.Shelved+t.flow.InFlight <= t.flow.RoundMessages }

// playRounds plays the rounds that the result does not have yet, and then waits for their last messages.
func (r *Runner) playRounds(ctx context.Context) error {
	var counted totals
	for number := len(r.result.Rounds) + 1; number <= r.task.Rounds && !r.outOfTime(); number++ {
		round, err := r.playRound(ctx, number, &counted)
		if err != nil {
			r.result.Failures = round.Failures
			return fmt.Errorf("round %d: %w", number, err)
		}
		r.result.Rounds = append(r.result.Rounds, round)
		if r.options.Finished == nil {
			continue
		}
		checkpoint := Checkpoint{Rounds: slices.Clip(r.result.Rounds), Phones: r.result.Phones}
		if checkpoint.Model, checkpoint.State, err = r.checkpointState(); err != nil {
			return err
		}
		if err := r.options.Finished(checkpoint); err != nil {
			return err
		}
	}
	if err := r.drain(ctx, counted); err != nil {
		return err
	}
	return r.checkModelWasMade()
}

// outOfTime reports whether the task's duration has passed, so that no more rounds may begin.
func (r *Runner) outOfTime() bool {
	limit := time.Duration(r.task.Duration)
	return limit > 0 && r.pipeline.now().Sub(r.began) >= limit
}

// playRound plays one round. It updates counted from the totals at the round's start to those at its end.
func (r *Runner) playRound(ctx context.Context, number int, counted *totals) (round Round, err error) {
	began := r.pipeline.now()
	before := *counted
	if round.Outcome, err = r.playDevices(ctx, number); err != nil {
		return round, err
	}
	if number == 1 {
		r.result.Began = began
		r.result.Closed = r.pipeline.now()
	}
	if err := r.pipeline.closeRound(ctx); err != nil {
		return round, err
	}
	if *counted, err = r.await(ctx, number, before, r.roundEnd(before)); err != nil {
		return round, err
	}

	ended := r.pipeline.now()
	round.Round = number
	round.Seconds = ended.Sub(began).Seconds()
	round.At = ended.Sub(r.began).Seconds()
	round.Delivered = int(counted.flow.Delivered - before.flow.Delivered)
	round.Dropped = int(counted.flow.Dropped - before.flow.Dropped)
	round.Updates = counted.cloud.Updates - before.cloud.Updates
	round.Stale = counted.cloud.Stale - before.cloud.Stale
	if r.aggregator == nil {
		round.Updates = round.Delivered
	}
	if r.model != nil {
		round.Version = r.model.Version
	}
	if round.Score, round.Train, err = r.scorer.score(ctx, number, r.model); err != nil {
		return round, err
	}
	if counted.flow.Empty() { // No notice refers to the results in the temporary storage any more.
		err = os.RemoveAll(filepath.Join(r.scratchStorage(), r.task.ID))
	}
	return round, err
}

// playDevices plays a round's devices, and returns once their messages are on the shelf.
func (r *Runner) playDevices(ctx context.Context, number int) (outcome fleet.Outcome, err error) {
	r.fleet.Progress = func(done, total int) { r.reportProgress(number, Playing, done, total) }
	err = r.pipeline.carry(ctx, func(ctx context.Context, send func(*fleet.Message) error) (err error) {
		outcome, err = r.fleet.Play(ctx, number, r.model, func(m *fleet.Message) error {
			r.scorer.observe(m)
			if r.options.Unkeyed {
				m.Key = ""
			}
			return send(m)
		})
		return err
	})
	return outcome, err
}

// A condition says whether a wait is over. If the wait is not over and the cloud is to blame, problem says why.
// A condition gets the flow's totals, and may fill in those of the cloud.
type condition func(ctx context.Context, now *totals) (over bool, problem error)

func whenSettled(_ context.Context, now *totals) (bool, error) { return now.settled(), nil }

// roundEnd returns the condition that ends a round: there is a newer model, or none can come.
// The condition keeps r.model up to date.
func (r *Runner) roundEnd(before totals) condition {
	switch {
	case r.aggregator != nil:
		return r.builtInRoundEnd()
	case r.model == nil: // The user's service has no model to wait for.
		return whenSettled
	default:
		return r.serviceRoundEnd(before)
	}
}

// builtInRoundEnd says whether the built-in cloud has ended the round. Its results are those of roundEnd.
func (r *Runner) builtInRoundEnd() condition {
	base := r.model
	rule := r.task.Cloud.Aggregate
	return func(_ context.Context, now *totals) (bool, error) {
		if now.settled() && !rule.Triggered() { // A rule without a trigger aggregates once all messages are in.
			r.aggregator.Aggregate()
		}
		r.model, now.cloud = r.aggregator.State()
		if r.model != base {
			return true, nil
		}
		timerWillAggregate := rule.Every != 0 && now.cloud.Waiting != 0
		return now.settled() && !timerWillAggregate, nil
	}
}

// await lets time pass until a condition holds, and returns the totals at that time. It gives up if the cloud is the
// cause of a long standstill. It reports the progress of a round that began with the totals before.
func (r *Runner) await(ctx context.Context, round int, before totals, until condition) (now totals, err error) {
	began := r.pipeline.now()
	lastHealthy := began
	lastDelivered := before.flow.Delivered
	for {
		if now.flow, err = r.pipeline.status(ctx); err != nil {
			return now, err
		}
		if r.aggregator != nil && r.aggregator.Err() != nil {
			return now, r.aggregator.Err()
		}
		if now.flow.Failed > 0 {
			return now, fmt.Errorf("the cloud refused a message: %w", r.pipeline.describeFailure(ctx))
		}
		over, problem := until(ctx, &now)
		if over && r.aggregator != nil {
			return now, r.aggregator.Err()
		}
		if over {
			return now, nil
		}

		problem = blameCloud(&now, problem)
		if problem == nil || now.flow.Delivered > lastDelivered {
			lastHealthy = r.pipeline.now()
		} else if timeout := r.task.Cloud.TimeoutOrDefault(); r.pipeline.now().Sub(lastHealthy) > timeout {
			return now, fmt.Errorf("gave up on the cloud after %v (cloud.timeout): %w", timeout, problem)
		}
		lastDelivered = now.flow.Delivered

		goneBefore := before.flow.Delivered + before.flow.Dropped
		gone := now.flow.Delivered + now.flow.Dropped
		r.reportProgress(round, Releasing, int(gone-goneBefore), int(now.flow.Received-goneBefore))
		if err := r.pipeline.wait(ctx, r.pipeline.now().Sub(began)); err != nil {
			return now, err
		}
	}
}

// blameCloud says how the cloud holds a wait up, or returns nil if the wait is only for the strategy.
// A condition's problem counts only once the flow has settled.
func blameCloud(now *totals, problem error) error {
	switch {
	case now.flow.Retrying > 0 || now.flow.InFlight > 0:
		return fmt.Errorf("it took no message in that time, and %d are waiting; if it is overrun, lower cloud.connections",
			now.flow.Shelved+now.flow.InFlight)
	case now.settled():
		return problem
	default:
		return nil
	}
}

// drain waits until every message has met its fate. That includes messages which were left for a round that never came.
func (r *Runner) drain(ctx context.Context, counted totals) error {
	round := len(r.result.Rounds)
	counted, err := r.await(ctx, round, counted, whenSettled)
	if err != nil || counted.flow.Empty() {
		return err
	}
	if err := r.pipeline.flush(ctx); err != nil {
		return err
	}
	_, err = r.await(ctx, round, counted, whenSettled)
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
