package dispatcher

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// storeRetryInterval is the wait before a failed store call is repeated, or a lapsed lease is checked again.
const storeRetryInterval = 200 * time.Millisecond

// ErrStopped is returned by the commands of a dispatcher whose Run has ended.
var ErrStopped = errors.New("the flow's dispatcher has stopped")

// An Env connects a Dispatcher to the upstream, the store and the clock.
type Env struct {
	Sender Sender
	// Committer stores the core's changes under Fence. The fence must have been acquired before the core was
	// made, so that no other dispatcher can have committed since the core read its state.
	Committer Committer
	Fence     shelf.Fence
	Now       func() time.Time
	// Scheduler may be shared with other dispatchers.
	Scheduler *Scheduler
	// Leased reports whether this replica still has its lease, so that no other can have taken the shelf. Without
	// the lease nothing is sent, because a stale fence stops commits but not requests. Nil means always leased.
	Leased func() bool
}

// A Dispatcher drives a Core in real time. Its methods are safe for concurrent use.
//
// Its sending side has no goroutine. Each arrival, outcome or timer that may give the core work asks the Scheduler for
// a turn, which steps the core and hands its jobs to the Sender. The commit loop stores the core's changes, so that
// no turn waits for a write.
type Dispatcher struct {
	// The fields that each message needs come first, so that they share few cache lines.

	turns    turns
	arrivals arrivals
	outcomes outcomes
	// lock guards core and commitWaiters.
	lock coreLock
	core *Core
	// commitWaiters belong to the commands that wait for the next commit. Each has room for one result.
	commitWaiters []chan<- error

	env    Env
	source prefetchingSource
	// commitRequested says that commitNeeded has been signalled, and that its commit has not begun.
	commitRequested atomic.Bool
	// commitNeeded tells the commit loop that the core has changes.
	commitNeeded notify.Signal
	// commitSoon cuts the commit loop's pause down to minCommitGap.
	commitSoon notify.Signal
	// commitNow ends the commit loop's pause.
	commitNow notify.Signal
	// stopped is closed when Run returns.
	stopped chan struct{}
}

// New returns a dispatcher for core. The caller must not use the core afterwards, and must pass news of appends
// to [Dispatcher.Appended].
func New(core *Core, env Env) *Dispatcher {
	d := &Dispatcher{
		env:          env,
		core:         core,
		commitNeeded: notify.New(),
		commitSoon:   notify.New(),
		commitNow:    notify.New(),
		stopped:      make(chan struct{}),
	}
	d.lock.init()
	d.outcomes.drained = notify.New()
	d.turns.done = d.jobDone
	d.turns.requests.Store(1) // Requests wait for the first turn, which Run queues.
	d.source = prefetchingSource{Source: core.source, scheduler: env.Scheduler, listed: &core.state.Backlog.End}
	core.source = unlockingSource{source: &d.source, mu: &d.lock.mu}
	return d
}

// Run dispatches until ctx ends. It then waits up to grace for the jobs in flight, and commits their fates.
// The caller may then release the shelf. If another dispatcher takes the shelf, Run returns [shelf.ErrStale].
func (d *Dispatcher) Run(ctx context.Context, grace time.Duration) error {
	defer close(d.stopped)
	// Store calls outlive ctx, so that stopping never leaves the result of a commit unknown.
	// A turn or a commit that fails for good ends storeCtx, which stops the other side too.
	storeCtx, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)

	stopCommits := make(chan struct{})
	var committing sync.WaitGroup
	committing.Go(func() { abort(d.commitLoop(storeCtx, stopCommits)) })

	d.startTurns(storeCtx, abort)
	select {
	case <-ctx.Done():
	case <-storeCtx.Done():
	}
	d.stopTurns()
	defer d.source.running.Wait()
	d.awaitJobs(storeCtx, grace)
	close(stopCommits)
	committing.Wait()
	if err := context.Cause(storeCtx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
