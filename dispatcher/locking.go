package dispatcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// statusPatience is how long a status call gives the core to finish a step, and then the store to report its tail.
// After that the call makes do with what is in memory.
const statusPatience = 250 * time.Millisecond

// Status describes the flow now. If the store is slow or failing, it gives the counts that this replica last knew.
func (d *Dispatcher) Status(ctx context.Context) (status Status, err error) {
	err = d.inspect(ctx, func(now time.Time) { status = d.core.status(now) })
	return status, err
}

// Timeline describes the five minutes on each side of now. Like Status, it does not depend on the store.
func (d *Dispatcher) Timeline(ctx context.Context) (timeline Timeline, err error) {
	err = d.inspect(ctx, func(now time.Time) { timeline = d.core.timeline(now) })
	return timeline, err
}

// inspect brings the core up to date as far as it can without a long wait, and then calls read, which must not change it.
func (d *Dispatcher) inspect(ctx context.Context, read func(now time.Time)) error {
	isWriter := d.tryBecomeWriter()
	if isWriter {
		defer func() { <-d.writer }()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if isWriter {
		d.reportFinished()
	}

	brief, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	err := d.core.readTail(brief)
	if errors.Is(err, shelf.ErrDamaged) {
		return err
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	read(d.env.Now())
	return nil
}

// tryBecomeWriter takes the lock writer, and reports whether it could within statusPatience.
func (d *Dispatcher) tryBecomeWriter() bool {
	select {
	case d.writer <- struct{}{}:
		return true
	case <-time.After(statusPatience):
		return false
	}
}

// lockCore takes both locks, as anyone must who changes the core.
func (d *Dispatcher) lockCore() {
	d.writer <- struct{}{}
	d.mu.Lock()
}

func (d *Dispatcher) unlockCore() {
	d.mu.Unlock()
	<-d.writer
}

// An unlockingSource unlocks mu for the length of each read. A core reads its source only between two messages,
// when its counts add up, so its status can safely be taken then.
type unlockingSource struct {
	source Source
	mu     *sync.Mutex
}

func (s unlockingSource) Tail(ctx context.Context) (shelf.Tail, error) {
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.source.Tail(ctx)
}

func (s unlockingSource) Pages(ctx context.Context, from uint64, limit int) ([]shelf.Page, error) {
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.source.Pages(ctx, from, limit)
}

func (s unlockingSource) Read(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error) {
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.source.Read(ctx, from, maxBytes)
}

func (s unlockingSource) Due(ctx context.Context, from shelf.Slot, until time.Time, limit int) ([]shelf.Entry, time.Time, error) {
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.source.Due(ctx, from, until, limit)
}

func (s unlockingSource) State(ctx context.Context) ([]byte, uint64, error) {
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.source.State(ctx)
}
