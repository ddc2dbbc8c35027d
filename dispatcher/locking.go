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
	d.catchUp(ctx)
	err = d.inspect(ctx, func(now time.Time) { timeline = d.core.timeline(now) })
	return timeline, err
}

// catchUp has the core list the arrivals that have had no turn, as far as it can without a long wait.
func (d *Dispatcher) catchUp(ctx context.Context) {
	if d.arrivals.tail.Load() == 0 || !d.lock.lockWithin(statusPatience) {
		return
	}
	defer d.requestTurn()
	defer d.lock.unlock()
	brief, cancel := context.WithTimeout(ctx, statusPatience)
	defer cancel()
	now := d.env.Now()
	d.reportArrivals(now)
	_, _ = d.core.cutRounds(brief, now) // The turn that follows tries again, and deals with any error.
}

// inspect brings the core up to date as far as it can without a long wait, and then calls read, which must not change it.
func (d *Dispatcher) inspect(ctx context.Context, read func(now time.Time)) error {
	l := &d.lock
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.awaitWriter(statusPatience) {
		d.reportOutcomes()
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

// A coreLock lets one goroutine at a time change a core, and lets others read the core while that writer waits for the store.
type coreLock struct {
	// mu is held by a reader, and by the writer except during its reads of the source.
	mu sync.Mutex
	// hasWriter is guarded by mu. So whoever holds mu and finds no writer may change the core, if it does not read the source.
	hasWriter  bool
	writerLeft sync.Cond
}

func (l *coreLock) init() { l.writerLeft.L = &l.mu }

// lock makes the caller the writer.
func (l *coreLock) lock() {
	l.mu.Lock()
	for l.hasWriter {
		l.writerLeft.Wait()
	}
	l.hasWriter = true
}

// lockWithin is lock, but gives up after patience. It reports whether the caller is the writer.
func (l *coreLock) lockWithin(patience time.Duration) bool {
	l.mu.Lock()
	if !l.awaitWriter(patience) {
		l.mu.Unlock()
		return false
	}
	l.hasWriter = true
	return true
}

func (l *coreLock) unlock() {
	l.hasWriter = false
	l.writerLeft.Broadcast()
	l.mu.Unlock()
}

// awaitWriter waits up to patience for the writer to leave, and reports whether there is none. The caller holds mu.
func (l *coreLock) awaitWriter(patience time.Duration) bool {
	if !l.hasWriter {
		return true
	}
	expired := false
	timer := time.AfterFunc(patience, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		expired = true
		l.writerLeft.Broadcast()
	})
	defer timer.Stop()
	for l.hasWriter && !expired {
		l.writerLeft.Wait()
	}
	return !l.hasWriter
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
