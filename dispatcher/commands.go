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

// Refate is [Core.Refate] for a whole selection. The flow goes on running between its parts.
func (d *Dispatcher) Refate(ctx context.Context, sel Selection, fate Fate) (total int, err error) {
	for err = d.Sync(ctx); err == nil && sel.From < sel.To; {
		err = d.do(ctx, func(now time.Time) (err error) {
			var n int
			n, sel, err = d.core.Refate(ctx, sel, fate, now)
			total += n
			return err
		})
	}
	return total, err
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
