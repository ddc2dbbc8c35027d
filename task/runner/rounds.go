package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// A tally is what has been counted since the run began.
type tally struct {
	flow  dispatcher.Status
	cloud aggregator.Counts
}

// settled reports whether all messages of closed rounds have met their fates.
func (t *tally) settled() bool { return t.flow.Shelved+t.flow.InFlight <= t.flow.RoundMessages }

func (r *Runner) playRounds(ctx context.Context) error {
	var counted tally
	for number := len(r.result.Rounds) + 1; number <= r.task.Rounds; number++ {
		if limit := time.Duration(r.task.Duration); limit > 0 && r.link.now().Sub(r.began) >= limit {
			break
		}
		round, err := r.playRound(ctx, number, &counted)
		if err != nil {
			r.result.Failures = round.Failures
			return fmt.Errorf("round %d: %w", number, err)
		}
		r.result.Rounds = append(r.result.Rounds, round)
		if r.options.Finished != nil {
			if err := r.options.Finished(Checkpoint{slices.Clip(r.result.Rounds), r.model, r.result.Phones}); err != nil {
				return err
			}
		}
	}
	return r.drain(ctx, counted)
}

// playRound takes counted from the round's start to its end.
func (r *Runner) playRound(ctx context.Context, number int, counted *tally) (round Round, err error) {
	began, before := r.link.now(), *counted
	r.fleet.Progress = func(done, total int) { r.progress(number, Playing, done, total) }
	err = r.link.carry(ctx, func(ctx context.Context, send func(*fleet.Message) error) (err error) {
		round.Outcome, err = r.fleet.Play(ctx, number, r.model, func(l *fleet.Message) error {
			if r.options.Unkeyed {
				l.Key = ""
			}
			return send(l)
		})
		return err
	})
	if err != nil {
		return round, err
	}
	if number == 1 {
		r.result.Began, r.result.Closed = began, r.link.now()
	}
	if err := r.link.closeRound(ctx); err != nil {
		return round, err
	}
	if *counted, err = r.await(ctx, number, before, r.gate(before)); err != nil {
		return round, err
	}

	ended := r.link.now()
	round.Round, round.Seconds, round.At = number, ended.Sub(began).Seconds(), ended.Sub(r.began).Seconds()
	round.Delivered, round.Dropped = int(counted.flow.Delivered-before.flow.Delivered), int(counted.flow.Dropped-before.flow.Dropped)
	round.Updates, round.Stale = counted.cloud.Updates-before.cloud.Updates, counted.cloud.Stale-before.cloud.Stale
	if r.aggregator == nil {
		round.Updates = round.Delivered
	}
	if r.model != nil {
		round.Version = r.model.Version
	}
	round.Score, round.Train = aggregator.Evaluate(r.model, r.data.Test...), aggregator.Evaluate(r.model, r.data.Train...)
	if counted.flow.Empty() {
		err = os.RemoveAll(filepath.Join(r.scratchStorage(), r.task.ID)) // no notice refers to it any more
	}
	return round, err
}

// A condition says whether a wait is over, and if not, may say what is amiss. It may fill in now.cloud.
type condition func(ctx context.Context, now *tally) (over bool, amiss error)

// gate returns the condition that ends a round, and sets r.model: there is a newer model, or none can come.
func (r *Runner) gate(before tally) condition {
	base, rule := r.model, r.task.Cloud.Aggregate
	if r.aggregator != nil {
		return func(_ context.Context, now *tally) (bool, error) {
			if now.settled() && !rule.Triggered() {
				r.aggregator.Aggregate()
			}
			r.model, now.cloud = r.aggregator.State()
			return r.model != base || now.settled() && (rule.Every == 0 || now.cloud.Waiting == 0), nil
		}
	}
	if base == nil {
		return settled
	}
	var changed time.Time
	var sent uint64 // by then
	return func(ctx context.Context, now *tally) (bool, error) {
		if !changed.IsZero() {
			// The model can be out before the answers to the updates that made it, which belong to this round.
			sent = cmp.Or(sent, now.flow.Delivered+now.flow.InFlight)
			return now.flow.InFlight == 0 || now.flow.Delivered >= sent || time.Since(changed) > time.Second, nil
		}
		model, err := r.fetchModel(ctx, base)
		if err != nil {
			return false, err
		}
		if r.model = model; model.Version != base.Version {
			changed = time.Now()
			return false, nil
		}
		return now.settled() && now.flow.Delivered == before.flow.Delivered, fmt.Errorf("the model at %s is still at version %d", r.task.Cloud.URL, base.Version)
	}
}

func settled(_ context.Context, now *tally) (bool, error) { return now.settled(), nil }

// await lets time pass until a condition holds. It gives up if the cloud is the cause of a long standstill.
func (r *Runner) await(ctx context.Context, round int, before tally, until condition) (now tally, err error) {
	began := r.link.now()
	for moved, last := began, before; ; last = now {
		if now.flow, err = r.link.status(ctx); err != nil {
			return now, err
		}
		if now.flow.Failed > 0 {
			return now, fmt.Errorf("the cloud refused a message: %w", r.link.refusal(ctx))
		}
		over, amiss := until(ctx, &now)
		if over {
			return now, nil
		}
		if !now.settled() {
			amiss = nil
		}
		if now.flow.Retrying > 0 || now.flow.InFlight > 0 {
			amiss = fmt.Errorf("it took no message in that time, and %d are waiting; if it is overrun, lower cloud.connections", now.flow.Shelved+now.flow.InFlight)
		}
		if amiss == nil || now.flow.Delivered > last.flow.Delivered {
			moved = r.link.now()
		} else if timeout := r.task.Cloud.TimeoutOrDefault(); r.link.now().Sub(moved) > timeout {
			return now, fmt.Errorf("gave up on the cloud after %v (cloud.timeout): %w", timeout, amiss)
		}
		gone := before.flow.Delivered + before.flow.Dropped
		r.progress(round, Releasing, int(now.flow.Delivered+now.flow.Dropped-gone), int(now.flow.Received-gone))
		if err := r.link.wait(ctx, r.link.now().Sub(began)); err != nil {
			return now, err
		}
	}
}

// drain waits until every message has met its fate, those too that were left for a round which never came.
func (r *Runner) drain(ctx context.Context, counted tally) (err error) {
	round := len(r.result.Rounds)
	if counted, err = r.await(ctx, round, counted, settled); err == nil && !counted.flow.Empty() {
		if err = r.link.flush(ctx); err == nil {
			_, err = r.await(ctx, round, counted, settled)
		}
	}
	if err != nil || r.aggregator == nil {
		return err
	}
	if cloud := r.aggregator.Status(); cloud.Version == 0 && cloud.Waiting > 0 && r.task.Cloud.Aggregate.Samples > 0 {
		return fmt.Errorf("no model was made: the %d updates that came have fewer samples than cloud.aggregate.samples, %d",
			cloud.Waiting, r.task.Cloud.Aggregate.Samples)
	}
	return nil
}

func (r *Runner) fetchModel(ctx context.Context, known *operator.Model) (*operator.Model, error) {
	timeout := r.task.Cloud.TimeoutOrDefault()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v (cloud.timeout)", timeout))
	defer cancel()
	model, err := aggregator.FetchModel(ctx, r.web, r.task.Cloud.URL, known)
	if err == nil && len(model.Weights) != r.task.ModelSize {
		err = r.task.Locate(strict.Errorf("model_size", "is %d, and the service's model has %d weights", r.task.ModelSize, len(model.Weights)))
	}
	return model, err
}

// fetchFirstModel lets a service have none, unless a built-in operator is to train it.
func (r *Runner) fetchFirstModel(ctx context.Context) (err error) {
	r.model, err = r.fetchModel(ctx, nil)
	trains := slices.ContainsFunc(r.task.Operators, func(op operator.Spec) bool { return op.Is(operator.LogisticRegression) })
	if errors.Is(err, aggregator.ErrNoModel) && !trains {
		return nil
	}
	return err
}
