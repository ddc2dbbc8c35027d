package dispatcher

import (
	"context"
	"errors"
	"runtime"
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
	// Appended signals that the core's source has new messages.
	Appended <-chan struct{}
	Now      func() time.Time
	// Waker makes the dispatcher's timer punctual. It may be nil.
	Waker *Waker
	// BetweenCommits is shared by the dispatchers of one store, and counts how many are pausing between two commits.
	// The more there are, the longer each pauses. It may be nil.
	BetweenCommits *atomic.Int64
	// Leased reports whether this replica still has its lease, so that no other can have taken the shelf. Without
	// the lease nothing is sent, because a stale fence stops commits but not requests. Nil means always leased.
	Leased func() bool
}

// A Dispatcher drives a Core in real time. Its methods are safe for concurrent use.
//
// It runs two loops. The send loop steps the core and hands the core's jobs to the Sender. The commit loop
// stores the core's changes, so that the send loop never waits for a write.
type Dispatcher struct {
	env Env

	// The core has two locks, so that its status can be read while it waits for the store. Whoever changes the core
	// or the two fields after it holds writer throughout, and holds mu except during reads of the source.
	// The lock writer is a channel with room for one value, so that a wait for it can time out.
	writer chan struct{}
	mu     sync.Mutex
	core   *Core
	// commitWaiters belong to the commands that wait for the next commit. Each has room for one result.
	commitWaiters []chan<- error
	// spareFinished is swapped with finished, so that neither buffer is allocated again.
	spareFinished []finishedJob

	// finished has the outcomes that the core has not yet been given. It has a mutex of its own, because the core
	// stays locked while it reads the store, and a Sender must not wait for that.
	finishedMu sync.Mutex
	finished   []finishedJob

	// wake makes the send loop step the core.
	wake notify.Signal
	// commitNeeded tells the commit loop that the core has changes.
	commitNeeded notify.Signal
	// commitSoon cuts the commit loop's pause down to minCommitGap.
	commitSoon notify.Signal
	// commitNow ends the commit loop's pause.
	commitNow notify.Signal
	// stopped is closed when Run returns.
	stopped chan struct{}
}

// A finishedJob holds the arguments for a call of [Core.Report].
type finishedJob struct {
	job     *Job
	outcome Outcome
	at      time.Time
}

// New returns a dispatcher for core. The caller must not use the core afterwards.
func New(core *Core, env Env) *Dispatcher {
	if env.BetweenCommits == nil {
		env.BetweenCommits = new(atomic.Int64)
	}
	d := &Dispatcher{
		env:          env,
		writer:       make(chan struct{}, 1),
		core:         core,
		wake:         notify.New(),
		commitNeeded: notify.New(),
		commitSoon:   notify.New(),
		commitNow:    notify.New(),
		stopped:      make(chan struct{}),
	}
	core.source = unlockingSource{source: core.source, mu: &d.mu}
	return d
}

// Run dispatches until ctx ends. It then waits up to grace for the jobs in flight, and commits their fates.
// The caller may then release the shelf. If another dispatcher takes the shelf, Run returns [shelf.ErrStale].
func (d *Dispatcher) Run(ctx context.Context, grace time.Duration) error {
	defer close(d.stopped)
	// Store calls outlive ctx, so that stopping never leaves the result of a commit unknown.
	// A loop that fails ends storeCtx, which stops the other loop too.
	storeCtx, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)

	stopCommits := make(chan struct{})
	var committing sync.WaitGroup
	committing.Go(func() { abort(d.commitLoop(storeCtx, stopCommits)) })

	if err := d.sendLoop(storeCtx, ctx.Done()); err != nil {
		abort(err)
	}
	d.awaitJobs(storeCtx, grace)
	close(stopCommits)
	committing.Wait()
	if err := context.Cause(storeCtx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// sendLoop steps the core and sends its jobs, until stop closes, ctx ends or another dispatcher takes the shelf.
func (d *Dispatcher) sendLoop(ctx context.Context, stop <-chan struct{}) error {
	var (
		jobs     []*Job
		appended bool // the log has grown since the last step
		failing  bool // the last step could not read the store
		done     = d.jobDone
		timer    = time.NewTimer(time.Hour)
	)
	defer timer.Stop()
	for {
		var next time.Time
		var err error
		jobs, next, err = d.step(ctx, appended, jobs[:0])
		// The step may have waited long for the store, so the lease is checked again.
		if len(jobs) > 0 && !d.awaitLease(ctx, stop) {
			return nil
		}
		for _, job := range jobs {
			d.env.Sender.Send(job, done)
		}
		clear(jobs)
		if errors.Is(err, shelf.ErrStale) {
			return err
		}
		if err != nil && !failing {
			d.core.logger.Error("cannot read the shelf; trying again", "error", err)
		}
		failing = err != nil

		timer.Stop()
		if !next.IsZero() {
			d.env.Waker.reset(timer, next.Sub(d.env.Now()))
		}
		appended = false
		select {
		case <-d.env.Appended:
			appended = true
		case <-timer.C:
		case <-d.wake:
			runtime.Gosched() // Other answers may have come. Let them be reported, so that one step takes them all.
		case <-stop:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (d *Dispatcher) leased() bool { return d.env.Leased == nil || d.env.Leased() }

// awaitLease waits until this replica has its lease. It returns false if the dispatcher is stopped first.
func (d *Dispatcher) awaitLease(ctx context.Context, stop <-chan struct{}) bool {
	for !d.leased() {
		select {
		case <-time.After(storeRetryInterval):
		case <-stop:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// step tells the core what has happened since the last step, and then calls [Core.Step], whose results it returns.
func (d *Dispatcher) step(ctx context.Context, appended bool, jobs []*Job) ([]*Job, time.Time, error) {
	d.lockCore()
	defer d.unlockCore()
	defer d.requestCommit()
	if appended {
		d.core.Appended()
	}
	d.reportFinished()
	if !d.leased() {
		return jobs, d.env.Now().Add(storeRetryInterval), nil
	}
	jobs, next, err := d.core.Step(ctx, d.env.Now(), jobs)
	if err != nil {
		next = d.env.Now().Add(storeRetryInterval)
	}
	return jobs, next, err
}

// jobDone is what the Sender calls with a job's outcome.
func (d *Dispatcher) jobDone(job *Job, o Outcome) {
	finished := finishedJob{job: job, outcome: o, at: d.env.Now()}
	d.finishedMu.Lock()
	d.finished = append(d.finished, finished)
	d.finishedMu.Unlock()
	d.wake.Wake()
}

// reportFinished gives the core the outcomes that jobDone has collected. The caller has locked the core.
func (d *Dispatcher) reportFinished() {
	d.finishedMu.Lock()
	batch := d.finished
	d.finished = d.spareFinished[:0]
	d.finishedMu.Unlock()
	for _, f := range batch {
		d.core.Report(f.job, f.outcome, f.at)
	}
	clear(batch)
	d.spareFinished = batch
}

// awaitJobs waits up to grace for the outcomes of the jobs in flight.
func (d *Dispatcher) awaitJobs(ctx context.Context, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	for ctx.Err() == nil {
		d.lockCore()
		d.reportFinished()
		d.requestCommit()
		idle := d.core.inFlight.all == 0
		d.unlockCore()
		if idle {
			return
		}
		select {
		case <-d.wake:
		case <-ctx.Done():
		}
	}
}
