package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// The commit loop pauses after each commit, so that the next one covers many messages. With many busy flows,
// each flow would still commit every message alone, which costs more than sending it. So the pause grows with
// the number of busy flows, which holds a process to about 1,000 commits a second.
const (
	minCommitGap     = 10 * time.Millisecond
	commitGapPerFlow = time.Millisecond
	maxCommitGap     = time.Second
	// commitTick is the grid on which long pauses end, so that the commits of many flows share a sync or a round trip.
	commitTick = 25 * time.Millisecond
)

// requestCommit tells the commit loop whether the core has changes, and how pressing they are. The caller has locked the core.
func (d *Dispatcher) requestCommit() {
	changes := &d.core.changes
	if changes.dirty {
		d.needCommit()
	}
	// A message that moves to the index cannot be sent until the move is committed. Nor is space free until then.
	if len(changes.moves) > 0 || changes.freedBytes >= d.core.config.bytesWorthFreeing() {
		d.commitSoon.Wake()
	}
	// Sending has stopped, and a commit may let it go on.
	if changes.counts != (uncommitted{}) && d.core.Blocked() {
		d.commitNow.Wake()
	}
}

// needCommit tells the commit loop that there is something to store. It is called for each message, so it mostly
// reads only a flag.
func (d *Dispatcher) needCommit() {
	if !d.commitRequested.Load() {
		d.commitRequested.Store(true)
		d.commitNeeded.Wake()
	}
}

// commitLoop commits the core's changes as they come, and once more after stop closes.
func (d *Dispatcher) commitLoop(ctx context.Context, stop <-chan struct{}) error {
	for {
		select {
		case <-d.commitNeeded:
		case <-stop:
			return d.commit(ctx, stop)
		}
		if err := d.commit(ctx, stop); err != nil {
			return err
		}
		d.pauseBetweenCommits(stop)
	}
}

// pauseBetweenCommits waits for the gap that the number of busy flows calls for. The signal commitSoon cuts the gap
// down to minCommitGap, and commitNow ends it.
func (d *Dispatcher) pauseBetweenCommits(stop <-chan struct{}) {
	busyFlows := d.env.Scheduler.betweenCommits.Add(1)
	defer d.env.Scheduler.betweenCommits.Add(-1)
	began := time.Now()
	gap := min(max(time.Duration(busyFlows)*commitGapPerFlow, minCommitGap), maxCommitGap)
	if gap >= minCommitGap+commitTick {
		gap = began.Add(gap).Truncate(commitTick).Sub(began)
	}

	timer := time.NewTimer(gap)
	defer timer.Stop()
	for soon := d.commitSoon; ; soon = nil {
		select {
		case <-soon:
			timer.Reset(minCommitGap - time.Since(began))
			continue
		case <-timer.C:
		case <-d.commitNow:
		case <-stop:
		}
		return
	}
}

// commit stores the core's changes, if it has any, and answers the commands that wait for that. It keeps trying
// until it succeeds, stop closes or another dispatcher takes the shelf. It unlocks the core while it writes.
func (d *Dispatcher) commit(ctx context.Context, stop <-chan struct{}) error {
	d.lock.lock()
	d.commitRequested.Store(false)
	d.reportOutcomes()
	if !d.core.Dirty() {
		d.lock.unlock()
		return nil
	}
	commit, err := d.core.Changes()
	waiters := d.commitWaiters
	d.commitWaiters = nil
	d.lock.unlock()
	if err != nil {
		return err
	}

	commit.Fence = d.env.Fence
	for attempt := 0; ; attempt++ {
		err := d.env.Committer.Commit(ctx, commit)
		if err == nil {
			if attempt > 0 {
				d.core.logger.Info("progress is being stored again")
			}
			break
		}
		if errors.Is(err, shelf.ErrStale) {
			return err
		}
		if attempt == 0 {
			d.core.logger.Error("cannot store progress; trying again", "error", err)
		}
		// No command waits out a failing store, not even one that came after this commit began.
		d.lock.lock()
		answerWaiters(append(waiters, d.commitWaiters...), fmt.Errorf("the change is in force, but cannot be stored yet: %w", err))
		waiters, d.commitWaiters = nil, nil
		d.reportOutcomes() // The metrics and the journal need not wait for the store.
		d.lock.unlock()
		select {
		case <-time.After(storeRetryInterval):
		case <-stop:
			return err
		}
	}

	d.lock.lock()
	d.core.Committed(commit)
	d.lock.unlock()
	answerWaiters(waiters, nil)
	d.requestTurn()
	return nil
}

func answerWaiters(waiters []chan<- error, err error) {
	for _, waiter := range waiters {
		waiter <- err
	}
}
