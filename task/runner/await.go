package runner

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
)

// totals is what the flow has counted since the run began.
type totals struct {
	flow dispatcher.Status
	// exhausted says that no more updates can come in the present round.
	exhausted bool
}

func (t *totals) settled() bool { return t.exhausted }

// onlyOpenRound reports whether all messages of the flow's closed rounds have met their fates.
func (t *totals) onlyOpenRound() bool { return t.flow.Shelved+t.flow.InFlight <= t.flow.RoundMessages }

// A step does what is due in a wait, and says what should happen next. It may fill in the totals' own fields.
type step func(ctx context.Context, now *totals) (next, error)

// next is the result of a [step].
type next struct {
	over bool
	// again asks for another step before any time passes.
	again bool
	// until is the latest time for the next step, which may be [agenda.Never].
	until time.Duration
	// problem says why the cloud is to blame for the wait, if it is.
	problem error
	// stage is what the wait is for.
	stage string
}

// await lets time pass between steps until one ends the wait, and returns the totals at that time. It gives up if the
// cloud is the cause of a long standstill. It reports the progress of a round that began with the totals before.
func (r *Runner) await(ctx context.Context, round int, before totals, step step) (now totals, err error) {
	began := r.elapsed()
	lastHealthy := began
	lastDelivered := before.flow.Delivered
	for {
		if now.flow, err = r.pipeline.status(ctx); err != nil {
			return now, err
		}
		if err := r.cloudError(); err != nil {
			return now, err
		}
		if now.flow.Failed > 0 {
			return now, fmt.Errorf("the cloud refused a message: %w", r.pipeline.describeFailure(ctx))
		}
		next, err := step(ctx, &now)
		if err != nil || next.over {
			return now, cmp.Or(err, r.cloudError())
		}
		if next.again {
			began, lastHealthy = r.elapsed(), r.elapsed()
			continue
		}

		problem := blameCloud(&now, next.problem)
		if problem == nil || now.flow.Delivered > lastDelivered {
			lastHealthy = r.elapsed()
		} else if timeout := r.task.Cloud.TimeoutOrDefault(); r.elapsed()-lastHealthy > timeout {
			return now, fmt.Errorf("gave up on the cloud after %v (cloud.timeout): %w", timeout, problem)
		}
		lastDelivered = now.flow.Delivered

		if next.stage != Playing {
			goneBefore := before.flow.Delivered + before.flow.Dropped
			gone, sent := now.flow.Delivered+now.flow.Dropped-goneBefore, now.flow.Received-goneBefore
			r.progress.waiting(Progress{Round: round, Stage: next.stage, Done: int(gone), Total: int(sent)})
		}
		if err := r.pipeline.wait(ctx, next.until, r.elapsed()-began); err != nil {
			return now, err
		}
	}
}

// cloudError says why the built-in cloud can make no more models, if it cannot.
func (r *Runner) cloudError() error {
	if r.aggregator == nil {
		return nil
	}
	return r.aggregator.Err()
}

// blameCloud says how the cloud holds a wait up, or returns nil if the wait is only for devices or the strategy.
// A step's problem counts only once no more updates can come.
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
