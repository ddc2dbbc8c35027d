package dispatcher

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// turns is the state of a dispatcher's sending side. One turn runs at a time, and requests that come together share one.
type turns struct {
	// requests counts the requests that no turn has served. A turn is queued or running for as long as it is not zero.
	requests atomic.Int64
	// stopping makes the next turn the last.
	stopping atomic.Bool
	// timerFired says that the timer has fired since it was set.
	timerFired atomic.Bool

	// Only the running turn uses the next fields.

	// failing says that the last step could not read the store.
	failing bool
	// jobs has been taken from the core, and not yet sent.
	jobs []*Job
	// timer asks for a turn at timerAt. It is stopped if that is zero.
	timer   *time.Timer
	timerAt time.Time

	// The remaining fields are set before the first turn.

	done func(*Job, Outcome)
	// ctx is for calls of the store, and abort ends it.
	ctx   context.Context
	abort context.CancelCauseFunc
	// ended is closed by the last turn.
	ended chan struct{}
}

// A turn is a Dispatcher as a task for its scheduler's workers.
type turn Dispatcher

func (t *turn) Run() { (*Dispatcher)(t).takeTurn() }

func (d *Dispatcher) startTurns(ctx context.Context, abort context.CancelCauseFunc) {
	t := &d.turns
	t.ctx, t.abort = ctx, abort
	t.ended = make(chan struct{})
	t.timer = time.AfterFunc(time.Hour, func() {
		t.timerFired.Store(true)
		d.requestTurn()
	})
	t.timer.Stop()
	d.queueTurn()
}

// stopTurns returns once nothing more will be sent.
func (d *Dispatcher) stopTurns() {
	d.turns.stopping.Store(true)
	d.requestTurn()
	<-d.turns.ended
}

// requestTurn makes sure that a turn begins after this call. It never blocks.
func (d *Dispatcher) requestTurn() {
	if d.turns.requests.Add(1) == 1 {
		d.queueTurn()
	}
}

func (d *Dispatcher) queueTurn() { d.env.Scheduler.workers.Go((*turn)(d)) }

// takeTurn serves the requests that have come so far. A flow with more to do goes to the back of the queue.
func (d *Dispatcher) takeTurn() {
	t := &d.turns
	served := t.requests.Load()
	if t.stopping.Load() {
		t.timer.Stop()
		close(t.ended)
		return // The requests stay unserved, so no other turn is ever queued.
	}
	d.stepAndSend()
	if t.requests.Add(-served) > 0 {
		d.queueTurn()
	}
}

// stepAndSend steps the core, sends its jobs, and sees to it that the next turn comes in time.
func (d *Dispatcher) stepAndSend() {
	t := &d.turns
	next, err := d.step()
	if errors.Is(err, shelf.ErrStale) {
		t.stopping.Store(true)
		t.abort(err)
		return
	}
	if err != nil && !t.failing {
		d.core.logger.Error("cannot read the shelf; trying again", "error", err)
	}
	t.failing = err != nil

	// The step may have waited long for the store, so the lease is checked after it.
	leased := len(t.jobs) == 0 || d.leased()
	if leased {
		for _, job := range t.jobs {
			d.env.Sender.Send(job, t.done)
		}
		clear(t.jobs)
		t.jobs = t.jobs[:0]
	}
	if err != nil || !leased {
		next = d.env.Now().Add(storeRetryInterval)
	}
	d.setTimer(next)
}

func (d *Dispatcher) leased() bool { return d.env.Leased == nil || d.env.Leased() }

// step tells the core what has happened since the last step, and then calls [Core.Step], which adds to turns.jobs.
// It returns when the core should be stepped again, or the zero time.
func (d *Dispatcher) step() (next time.Time, err error) {
	d.lock.lock()
	defer d.lock.unlock()
	defer d.requestCommit()
	if d.outcomes.urgent() {
		d.reportOutcomes()
	}
	now := d.env.Now()
	if !d.leased() {
		return now.Add(storeRetryInterval), nil
	}
	d.reportArrivals(now)
	d.turns.jobs, next, err = d.core.Step(d.turns.ctx, now, d.turns.jobs)
	d.expectOutcomes()
	return sooner(next, d.expectArrivals(now)), err
}

// setTimer asks for a turn at the given time, unless that is zero.
func (d *Dispatcher) setTimer(at time.Time) {
	t := &d.turns
	if at.Equal(t.timerAt) && !t.timerFired.Load() {
		return
	}
	t.timerFired.Store(false)
	t.timerAt = at
	if at.IsZero() {
		t.timer.Stop()
	} else if wait := at.Sub(d.env.Now()); wait > 0 {
		d.env.Scheduler.waker.reset(t.timer, wait)
	} else {
		t.timerFired.Store(true)
		d.requestTurn()
	}
}
