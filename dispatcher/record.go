package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

const (
	// commitGap spaces the commits of a busy flow.
	commitGap = 10 * time.Millisecond
	// With many busy flows each would commit every message alone, at more than the cost of sending it.
	// So the gap grows with their number, which holds a process to about 1,000 commits a second.
	gapPerFlow   = time.Millisecond
	maxCommitGap = time.Second
)

// record commits changes as they come, and once more after last closes.
func (d *Dispatcher) record(ctx context.Context, last <-chan struct{}) error {
	for {
		select {
		case <-d.dirty:
		case <-last:
			return d.commit(ctx, last)
		}
		if err := d.commit(ctx, last); err != nil {
			return err
		}
		d.rest(last)
	}
}

// rest spaces commits, unless someone is waiting for one.
func (d *Dispatcher) rest(last <-chan struct{}) {
	gap := min(time.Duration(d.world.Resting.Add(1))*gapPerFlow, maxCommitGap)
	defer d.world.Resting.Add(-1)
	wait := func(span time.Duration, orUntil notify.Signal) (whole bool) {
		select {
		case <-time.After(span):
			return true
		case <-orUntil:
		case <-d.urgent:
		case <-last:
		}
		return false
	}
	if wait(commitGap, nil) && gap > commitGap {
		wait(gap-commitGap, d.worthwhile)
	}
}

// commit stores the core's changes. It keeps trying until it succeeds or last closes.
func (d *Dispatcher) commit(ctx context.Context, last <-chan struct{}) error {
	d.mu.Lock()
	if !d.core.Dirty() {
		d.mu.Unlock()
		return nil
	}
	commit, err := d.core.Changes()
	waiting := d.waiting
	d.waiting = nil
	d.mu.Unlock()
	if err != nil {
		return err
	}

	commit.Fence = d.world.Fence
	for attempt := 0; ; attempt++ {
		if err = d.world.Committer.Commit(ctx, commit); err == nil {
			break
		}
		if errors.Is(err, shelf.ErrStale) {
			return err
		}
		if attempt == 0 {
			d.core.log.Error("cannot store progress; trying again", "error", err)
		}
		d.mu.Lock()
		tell(append(waiting, d.waiting...), fmt.Errorf("the change is in force, but cannot be stored yet: %w", err))
		waiting, d.waiting = nil, nil
		d.mu.Unlock()
		select {
		case <-time.After(errorGap):
		case <-last:
			return err
		}
	}

	d.mu.Lock()
	d.core.Committed(commit)
	d.mu.Unlock()
	tell(waiting, nil)
	d.poke.Wake()
	return nil
}

func tell(waiting []chan<- error, err error) {
	for _, c := range waiting {
		c <- err
	}
}
