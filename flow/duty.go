package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/dispatcher/journal"
	"github.com/simdc/deviceflow/shelf"
)

// A duty is a dispatcher that this process runs.
type duty struct {
	*dispatcher.Dispatcher
	stop context.CancelFunc
	// term is the last of the lease in which the fence was known to be good.
	term       atomic.Int64
	confirming atomic.Bool
}

// keepTending tends the flows until the proxy stops, and closes stopped after the last dispatcher.
func (p *Proxy) keepTending(changed <-chan struct{}, stopped chan<- struct{}) {
	defer close(stopped)
	complaints := rate.Sometimes{Interval: 10 * time.Second}
	for tick, prune := time.Tick(beat), time.Tick(pruneGap); p.running.Err() == nil; {
		select {
		case <-tick:
		case <-prune:
			p.prunePools()
		case <-changed:
		case <-p.running.Done():
		}
		if err := p.tendFlows(p.running); err != nil && p.running.Err() == nil && p.store.Check() == nil {
			complaints.Do(func() { p.log.Error("cannot look after the flows; trying again", "error", err) })
		}
	}
	_ = p.tendFlows(p.running) // waits out any that was starting a dispatcher; none starts after it
	p.dispatchers.Wait()
}

// tend is tendFlows for callers who leave any failure to the next beat.
func (p *Proxy) tend(ctx context.Context) { _ = p.tendFlows(ctx) }

// tendFlows follows the catalog, dispatches the flows that fall to this replica, lets go of the
// others, and removes those that have drained.
func (p *Proxy) tendFlows(ctx context.Context) (err error) {
	p.changing.Lock()
	defer p.changing.Unlock()
	if p.running.Err() != nil {
		return ErrStopping
	}
	if err := p.refresh(ctx); err != nil {
		return err
	}
	t := p.lease.current.Load()
	var idle []*flow
	stopped := map[string]string{}
	for _, f := range p.catalog.Load().flows {
		switch d := f.duty.Load(); {
		case t.ownerOf(f.id) != p.holder || f.settings.Load().unreadable:
			f.wanted = time.Time{}
			if d != nil {
				d.stop()
			}
		case d == nil && time.Now().Before(f.retryAt):
		case d == nil:
			idle = append(idle, f)
		case d.term.Load() != int64(t.term):
			p.confirm(d, t.term)
		case f.settings.Load().record.Stopped != "":
			stopped[f.id] = "" // its dispatcher runs, so it has been mended
		case f.settings.Load().record.Draining:
			err = cmp.Or(p.drain(ctx, f, d), err)
		}
	}
	failures := make([]error, len(idle)) // kept apart, so that one flow's does not hold up the rest
	_ = inParallel(len(idle), storeCalls, func(i int) error {
		failures[i] = p.dispatch(ctx, idle[i], t)
		return nil
	})
	for i, f := range idle {
		switch cause := failures[i]; {
		case errors.Is(cause, shelf.ErrDamaged):
			f.log.Error("the flow has stopped, and refuses requests; "+damageAdvice, "error", cause)
			stopped[f.id], failures[i], f.retryAt = cause.Error(), nil, time.Now().Add(repairGap)
		case f.duty.Load() != nil && f.stopped() != nil:
			stopped[f.id] = ""
		}
	}
	return cmp.Or(append(failures, err, p.markStopped(ctx, stopped))...)
}

// dispatch starts f's dispatcher, unless another replica has yet to let go.
func (p *Proxy) dispatch(ctx context.Context, f *flow, t *tenure) error {
	grace, living := time.Duration(p.limits.StopTimeout), t.living
	if !f.wanted.IsZero() && time.Since(f.wanted) > grace+leaseTime {
		living = nil // it has had time to stop, so only the record of that is missing
	}
	fence, err := f.shelf.Acquire(ctx, p.holder, living)
	if errors.Is(err, shelf.ErrOwned) {
		f.wanted = cmp.Or(f.wanted, time.Now())
		return nil
	} else if err != nil {
		return err
	}
	f.wanted = time.Time{}
	options := dispatcher.Options{Flow: f.id, Source: f.shelf, Log: f.log, Observe: p.observer(f.id), Fill: f.settings.Load().record.Files.fill}
	core, err := dispatcher.NewCore(ctx, options, f.settings.Load().dispatch, p.store.Now())
	if err != nil {
		return err
	}

	running, stop := context.WithCancel(p.running)
	d := &duty{stop: stop}
	d.term.Store(int64(t.term))
	d.Dispatcher = dispatcher.New(core, dispatcher.Env{
		Sender: f, Committer: f.shelf, Fence: fence, Appended: f.shelf.Appended(),
		Now: p.store.Now, Waker: p.waker, Resting: &p.resting,
		Leased: func() bool { return p.lease.holds(int(d.term.Load())) },
	})
	f.duty.Store(d)
	p.dispatchers.Go(func() {
		defer stop()
		err := d.Run(running, grace)
		if err == nil {
			err = f.shelf.Release(context.WithoutCancel(running), fence)
		}
		f.duty.Store(nil)
		switch {
		case errors.Is(err, shelf.ErrStale):
		case p.running.Err() == nil:
			if err != nil {
				f.log.Error("the flow's dispatcher ended with an error", "error", err)
			}
			p.nudge(p.lease.current.Load().ownerOf(f.id))
		case err != nil:
			p.lastError.Store(new(fmt.Errorf("flow %s: %w", f.id, err)))
		}
	})
	return nil
}

// observer passes a flow's results to the metrics and the journal.
func (p *Proxy) observer(id string) func(*dispatcher.Result) {
	measure := p.metrics.observer(id)
	if p.journal == nil {
		return measure
	}
	return func(r *dispatcher.Result) {
		measure(r)
		if e, final := journal.Of(id, r); final {
			p.journal.Write(&e)
		}
	}
}

// nudge tells a replica that a flow is waiting for it.
func (p *Proxy) nudge(h shelf.ReplicaID) {
	if h != p.holder {
		p.mail.Call(h, "", question{Op: opTend}, func(answer, error) {})
	}
}

// confirm lets a dispatcher go on after the lease has lapsed, if a commit shows that nobody took over.
func (p *Proxy) confirm(d *duty, term int) {
	if d.confirming.CompareAndSwap(false, true) {
		p.dispatchers.Go(func() {
			defer d.confirming.Store(false)
			if d.Sync(p.running) == nil {
				d.term.Store(int64(term))
			}
		})
	}
}

// drain closes the last round of a flow that has left the file, and removes the flow once it is empty.
func (p *Proxy) drain(ctx context.Context, f *flow, d *duty) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	status, err := d.Status(ctx)
	switch {
	case err != nil:
		return err
	case status.Empty():
		f.log.Info("flow has drained, and is removed", "delivered", status.Delivered)
		return p.remove(ctx, f.id, status.Received)
	case status.RoundMessages > 0:
		return d.Close(ctx)
	}
	return nil
}
