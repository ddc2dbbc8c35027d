package runner

import (
	"context"
	"errors"
	"time"

	"github.com/simdc/deviceflow/internal/agenda"
)

// The virtual clock moves from one event to the next. At one instant, messages reach the shelf first, then the
// dispatcher does what is due, and last the aggregator's timer fires. Times are counted from the epoch.

// nextTick returns when the aggregator's timer will next make a model, or [agenda.Never] if nothing waits for it.
func (v *virtualPipeline) nextTick() time.Duration {
	if v.tickInterval <= 0 || v.runner.aggregator.Status().Waiting == 0 {
		return agenda.Never
	}
	earliest := max(v.clock.Sub(epoch), v.lastTick+1)         // The last tick must not fire again.
	ticks := (earliest + v.tickInterval - 1) / v.tickInterval // This rounds up.
	return ticks * v.tickInterval
}

// runDue does all that devices and the dispatcher have to do now, and returns when they next have, or [agenda.Never].
func (v *virtualPipeline) runDue(ctx context.Context) (time.Duration, error) {
	now := v.clock.Sub(epoch)
	for v.uploads.Next() <= now {
		_, u := v.uploads.Take()
		if err := v.addToPage(ctx, &u); err != nil {
			return 0, err
		}
	}
	if v.playBy <= now {
		if err := v.playUnplayed(ctx); err != nil {
			return 0, err
		}
	}
	if err := v.appendPage(ctx); err != nil {
		return 0, err
	}
	wakeAt, err := v.dispatcher.RunDue(ctx, v.clock)
	if err != nil {
		return 0, err
	}
	next := min(v.playBy, v.uploads.Next())
	if !wakeAt.IsZero() {
		next = min(next, wakeAt.Sub(epoch))
	}
	return next, ctx.Err()
}

func (v *virtualPipeline) playUnplayed(ctx context.Context) error {
	batches := v.unplayed
	v.unplayed, v.playBy = nil, agenda.Never
	standStill := func(context.Context, time.Duration) error { return nil }
	for _, b := range batches {
		if err := v.play(ctx, b, standStill); err != nil {
			return err
		}
	}
	return nil
}

// step moves the clock to the next event and carries that event out. It is either a tick, or due, which runDue has
// returned. If there is none until limit, step does not move. It returns the new time for due.
func (v *virtualPipeline) step(ctx context.Context, due, limit time.Duration) (nextDue time.Duration, moved bool, err error) {
	tick := v.nextTick()
	at := min(tick, due)
	if at == agenda.Never || at > limit {
		return due, false, nil
	}
	v.clock = epoch.Add(at)
	if tick < due {
		v.lastTick = tick
		v.runner.aggregator.Aggregate()
		return due, true, nil
	}
	nextDue, err = v.runDue(ctx)
	return nextDue, true, err
}

// advance sets the clock forward to a time, if that is later, and carries out all events before that time.
func (v *virtualPipeline) advance(ctx context.Context, to time.Duration) error {
	if to <= v.clock.Sub(epoch) {
		return nil
	}
	due, err := v.runDue(ctx)
	for moved := true; moved && err == nil; {
		due, moved, err = v.step(ctx, due, to-1)
	}
	v.clock = epoch.Add(to)
	return err
}

// wait carries out events until there is news or a new model, or devices and the dispatcher have nothing more to do.
func (v *virtualPipeline) wait(ctx context.Context, until, _ time.Duration) error {
	version := v.runner.aggregator.Status().Version
	hasNews := func() bool {
		select {
		case <-v.runner.ledger.news:
			return true
		default:
			return v.runner.aggregator.Status().Version != version
		}
	}
	due, err := v.runDue(ctx)
	for moved := false; err == nil && !hasNews(); {
		if due, moved, err = v.step(ctx, due, until); !moved {
			if until == agenda.Never {
				return errors.New("messages remain that the strategy will never release")
			}
			v.clock = epoch.Add(until)
			return nil
		}
		if due == agenda.Never { // The last message has gone. The caller must see that before any further tick.
			break
		}
	}
	return err
}
