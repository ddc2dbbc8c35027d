package dispatcher

import (
	"context"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
)

// Status describes the flow now.
func (d *Dispatcher) Status(ctx context.Context) (Status, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.takeReports()
	return d.core.Status(ctx, d.world.Now())
}

// Timeline is [Core.Timeline].
func (d *Dispatcher) Timeline(ctx context.Context) (Timeline, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.core.Timeline(ctx, d.world.Now())
}

// Configure is [Core.Configure].
func (d *Dispatcher) Configure(config Config) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.core.Configure(config, d.world.Now())
	d.poke.Wake()
	d.urgent.Wake() // the stored state says which tables must be kept
}

// Close is [Core.Close]. Like the commands below, it returns once its effect is stored.
func (d *Dispatcher) Close(ctx context.Context) error {
	return d.do(ctx, func(now time.Time) error { return d.core.Close(ctx, now) })
}

// Flush is [Core.Flush].
func (d *Dispatcher) Flush(ctx context.Context) error {
	return d.do(ctx, func(now time.Time) error { return d.core.Flush(ctx, now) })
}

// Pause is [Core.Pause].
func (d *Dispatcher) Pause(ctx context.Context) error {
	return d.do(ctx, func(now time.Time) error { d.core.Pause(now); return nil })
}

// Resume is [Core.Resume].
func (d *Dispatcher) Resume(ctx context.Context) error {
	return d.do(ctx, func(now time.Time) error { d.core.Resume(now); return nil })
}

// Sync only waits until all that has happened so far is stored.
func (d *Dispatcher) Sync(ctx context.Context) error {
	return d.do(ctx, func(time.Time) error { return nil })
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

// Refate calls Resend if fate is Retry, and Purge otherwise.
func (d *Dispatcher) Refate(ctx context.Context, sel Selection, fate Fate) (int, error) {
	if fate == Retry {
		return d.Resend(ctx, sel)
	}
	return d.Purge(ctx, sel)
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
		err := d.do(ctx, func(now time.Time) error {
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

// do runs a command on the core, and waits for the next commit.
func (d *Dispatcher) do(ctx context.Context, command func(now time.Time) error) error {
	d.mu.Lock()
	d.takeReports()
	err := command(d.world.Now())
	d.core.changes.dirty = true
	recorded := make(chan error, 1)
	d.waiting = append(d.waiting, recorded)
	d.mu.Unlock()

	for _, s := range []notify.Signal{d.poke, d.dirty, d.urgent} {
		s.Wake()
	}
	if err != nil {
		return err
	}
	select {
	case err := <-recorded:
		return err
	case <-d.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}
