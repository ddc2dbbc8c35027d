package dispatcher

import (
	"context"
	"time"
)

// Configure changes the flow's settings, as [Core.Configure] does. It does not wait for the change to be committed.
func (d *Dispatcher) Configure(config Config) {
	d.catchUp(context.Background()) // The arrivals so far came under the old settings.
	d.lock.lock()
	defer d.lock.unlock()
	d.core.Configure(config, d.env.Now())
	d.requestTurn()
	// The flow keeps a strategy's files for as long as the stored state names them, so that state must not lag.
	d.commitNow.Wake()
}

// CloseRound closes the open round, as [Core.CloseRound] does, and waits until that is committed.
func (d *Dispatcher) CloseRound(ctx context.Context) error {
	return d.runAndCommit(ctx, func(now time.Time) error { return d.core.CloseRound(ctx, now) })
}

// Flush makes all messages due now, as [Core.Flush] does, and waits until that is committed.
func (d *Dispatcher) Flush(ctx context.Context) error {
	return d.runAndCommit(ctx, func(now time.Time) error { return d.core.Flush(ctx, now) })
}

// Pause stops sending, as [Core.Pause] does, and waits until that is committed.
func (d *Dispatcher) Pause(ctx context.Context) error {
	return d.runAndCommit(ctx, func(now time.Time) error {
		d.core.Pause(now)
		return nil
	})
}

// Resume ends a pause, as [Core.Resume] does, and waits until that is committed.
func (d *Dispatcher) Resume(ctx context.Context) error {
	return d.runAndCommit(ctx, func(now time.Time) error {
		d.core.Resume(now)
		return nil
	})
}

// Sync waits until all that has happened so far is committed.
func (d *Dispatcher) Sync(ctx context.Context) error {
	return d.runAndCommit(ctx, func(time.Time) error { return nil })
}

// Resend is [Core.Resend] for a whole selection. It returns how many messages will be sent again.
func (d *Dispatcher) Resend(ctx context.Context, sel Selection) (int, error) {
	return d.changeFailures(ctx, sel, func(part Selection, now time.Time) (int, Selection, error) {
		return d.core.Resend(ctx, part, now)
	})
}

// Purge is [Core.Purge] for a whole selection. It returns how many messages it deleted.
func (d *Dispatcher) Purge(ctx context.Context, sel Selection) (int, error) {
	return d.changeFailures(ctx, sel, func(part Selection, _ time.Time) (int, Selection, error) {
		return d.core.Purge(ctx, part)
	})
}

// changeFailures calls change until nothing is left of the selection, and returns the sum of its counts.
// Each call has a commit of its own, and the flow goes on running in between.
func (d *Dispatcher) changeFailures(
	ctx context.Context, sel Selection, change func(Selection, time.Time) (int, Selection, error),
) (total int, err error) {
	// Failed messages are read from the store, so the latest failures must be stored first.
	if err := d.Sync(ctx); err != nil {
		return 0, err
	}
	for sel.From < sel.To {
		err := d.runAndCommit(ctx, func(now time.Time) error {
			changed, rest, err := change(sel, now)
			total += changed
			sel = rest
			return err
		})
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// runAndCommit runs a command with the core locked, and asks for a commit at once.
// Unless the command fails, it then waits for that commit.
func (d *Dispatcher) runAndCommit(ctx context.Context, command func(now time.Time) error) error {
	d.lock.lock()
	d.reportOutcomes()
	err := command(d.env.Now())
	d.core.changes.dirty = true
	committed := make(chan error, 1)
	d.commitWaiters = append(d.commitWaiters, committed)
	d.lock.unlock()

	d.requestTurn()
	d.needCommit()
	d.commitNow.Wake()
	if err != nil {
		return err
	}
	select {
	case err := <-committed:
		return err
	case <-d.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}
