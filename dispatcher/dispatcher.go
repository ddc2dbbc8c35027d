package dispatcher

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
	"github.com/simdc/deviceflow/shelf"
)

// errorGap spaces attempts on a store that is failing.
const errorGap = 200 * time.Millisecond

// ErrStopped is returned by the commands of a dispatcher whose Run has ended.
var ErrStopped = errors.New("the flow's dispatcher has stopped")

// Env connect a Dispatcher to the world.
type Env struct {
	Sender Sender
	// Committer stores the core's changes under Fence, which was granted before the core was made.
	Committer Committer
	Fence     shelf.Fence
	// Appended signals that the core's source has grown.
	Appended <-chan struct{}
	Now      func() time.Time
	Waker    *Waker // may be nil
	// Resting counts the dispatchers of one store that are between two commits. It may be nil.
	Resting *atomic.Int64
	// Leased reports whether the fence is sure to be good. While it is not, nothing is sent,
	// because a fence stops commits but not requests. Nil means always.
	Leased func() bool
}

// A Dispatcher drives a Core in real time. Its methods are safe for concurrent use.
type Dispatcher struct {
	world Env

	mu      sync.Mutex
	core    *Core
	taken   []report       // the buffer that reports last had
	waiting []chan<- error // for the core's present changes to be stored

	reportsMu sync.Mutex // not mu, so that a sender never waits for a read
	reports   []report

	poke, dirty, urgent notify.Signal
	worthwhile          notify.Signal // a commit should come at the shortest gap
	stopped             chan struct{}
}

type report struct {
	job     *Job
	outcome Outcome
	at      time.Time
}

// New returns a dispatcher for core.
func New(core *Core, world Env) *Dispatcher {
	world.Resting = cmp.Or(world.Resting, new(atomic.Int64))
	return &Dispatcher{
		world: world, core: core,
		stopped: make(chan struct{}),
		poke:    notify.New(), dirty: notify.New(), urgent: notify.New(), worthwhile: notify.New(),
	}
}

// Run dispatches until ctx ends. It then waits up to grace for the jobs in flight, and stores their
// fates. The caller may then release the shelf. If another dispatcher takes the shelf, it returns [shelf.ErrStale].
func (d *Dispatcher) Run(ctx context.Context, grace time.Duration) error {
	defer close(d.stopped)
	// Store calls outlive ctx, so that stopping never leaves the result of a commit unknown.
	work, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	last := make(chan struct{})
	var recorder sync.WaitGroup
	recorder.Go(func() { abort(d.record(work, last)) })

	if err := d.release(work, ctx.Done()); err != nil {
		abort(err)
	}
	d.awaitJobs(work, grace)
	close(last)
	recorder.Wait()
	if err := context.Cause(work); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// release steps the core and sends its jobs until stop closes.
func (d *Dispatcher) release(ctx context.Context, stop <-chan struct{}) error {
	var (
		jobs    []*Job
		failing bool
		done    = d.report
		alarm   = time.NewTimer(time.Hour)
	)
	defer alarm.Stop()
	for grown := false; ; {
		var wake time.Time
		var err error
		jobs, wake, err = d.step(ctx, grown, jobs[:0])
		if len(jobs) > 0 && !d.awaitLease(ctx, stop) { // the step may have waited long for the store
			return nil
		}
		for _, job := range jobs {
			d.world.Sender.Send(job, done)
		}
		clear(jobs)
		if errors.Is(err, shelf.ErrStale) {
			return err
		}
		if err != nil && !failing {
			d.core.log.Error("cannot read the shelf; trying again", "error", err)
		}
		failing = err != nil

		alarm.Stop()
		if !wake.IsZero() {
			d.world.Waker.reset(alarm, wake.Sub(d.world.Now()))
		}
		grown = false
		select {
		case <-d.world.Appended:
			grown = true
		case <-alarm.C:
		case <-d.poke:
			runtime.Gosched() // so that the other answers that have come are reported, and one step takes them all
		case <-stop:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (d *Dispatcher) leased() bool { return d.world.Leased == nil || d.world.Leased() }

func (d *Dispatcher) awaitLease(ctx context.Context, stop <-chan struct{}) bool {
	for !d.leased() {
		select {
		case <-time.After(errorGap):
		case <-stop:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (d *Dispatcher) step(ctx context.Context, grown bool, jobs []*Job) (_ []*Job, wake time.Time, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.askForCommit()
	if grown {
		d.core.Appended()
	}
	d.takeReports()
	if !d.leased() {
		return jobs, d.world.Now().Add(errorGap), nil
	}
	if jobs, wake, err = d.core.Step(ctx, d.world.Now(), jobs); err != nil {
		wake = d.world.Now().Add(errorGap)
	}
	return jobs, wake, err
}

func (d *Dispatcher) report(job *Job, o Outcome) {
	r := report{job, o, d.world.Now()}
	d.reportsMu.Lock()
	d.reports = append(d.reports, r)
	d.reportsMu.Unlock()
	d.poke.Wake()
}

// takeReports hands waiting outcomes to the core. It needs mu held.
func (d *Dispatcher) takeReports() {
	d.reportsMu.Lock()
	d.reports, d.taken = d.taken[:0], d.reports
	d.reportsMu.Unlock()
	for _, r := range d.taken {
		d.core.Report(r.job, r.outcome, r.at)
	}
	clear(d.taken)
}

// askForCommit needs mu held.
func (d *Dispatcher) askForCommit() {
	if d.core.Dirty() {
		d.dirty.Wake()
	}
	// A moved message cannot leave until it is stored, and space is not free until then either.
	if len(d.core.changes.moves) > 0 || d.core.changes.freed >= d.core.config.worthFreeing() {
		d.worthwhile.Wake()
	}
	if d.core.changes.unstored != (unstored{}) && d.core.Blocked() {
		d.urgent.Wake()
	}
}

func (d *Dispatcher) awaitJobs(ctx context.Context, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	for ctx.Err() == nil {
		d.mu.Lock()
		d.takeReports()
		d.askForCommit()
		idle := d.core.inFlight == 0
		d.mu.Unlock()
		if idle {
			return
		}
		select {
		case <-d.poke:
		case <-ctx.Done():
		}
	}
}
