package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/shelf"
)

const (
	// beat is how often a proxy renews its lease and looks over its flows.
	beat = 500 * time.Millisecond
	// leaseTime is how long a silent proxy counts as living.
	leaseTime = 2 * time.Second
)

// A duty is a dispatcher that this process runs.
type duty struct {
	*dispatcher.Dispatcher
	stop context.CancelFunc
}

// start stores the file's flows, and starts dispatching.
func (p *Proxy) start(ctx context.Context, file []Flow, checked []*compiled, fresh bool) (err error) {
	p.changing.Lock()
	defer p.changing.Unlock()
	if p.living, err = p.store.Heartbeat(ctx, p.holder, leaseTime); err != nil {
		return err
	}
	known := strategies{}
	for _, c := range checked {
		known[specKey(c.Strategy)] = c.dispatch.Strategy
	}
	if fresh {
		if err := p.startAfresh(ctx, file); err != nil {
			return err
		}
	}
	err = p.change(ctx, known, func(stored map[string][]byte) (map[string][]byte, error) {
		return fileChanges(stored, file, checked)
	})
	if err != nil {
		return err
	}
	for _, f := range p.catalog.Load().flows {
		if err := p.dispatch(ctx, f); err != nil {
			return err
		}
		if err := p.abandonGhosts(ctx, f); err != nil {
			return err
		}
	}
	p.dispatchers.Go(p.tend)
	return nil
}

// startAfresh starts the numbering of the flows' shelves again, if no stored message would be lost.
func (p *Proxy) startAfresh(ctx context.Context, flows []Flow) error {
	received := make([]uint64, len(flows))
	for i, f := range flows {
		s, err := p.store.Shelf(ctx, f.ID)
		if err != nil {
			return err
		}
		tail, err := s.Tail(ctx)
		if err != nil {
			return err
		}
		if received[i] = tail.Next; tail.Bytes > 0 {
			return fmt.Errorf("cannot start flow %s afresh, because its shelf still holds messages; deliver or purge them first", f.ID)
		}
	}
	for i, f := range flows {
		if err := p.store.Remove(ctx, f.ID, received[i]); err != nil {
			return err
		}
	}
	return nil
}

// dispatch starts f's dispatcher. It needs changing held.
func (p *Proxy) dispatch(ctx context.Context, f *flow) error {
	if p.running.Err() != nil {
		return ErrStopping
	}
	fence, err := f.shelf.Acquire(ctx, p.holder, p.living)
	if err != nil {
		return err
	}
	options := dispatcher.Options{Flow: f.id, Shelf: f.shelf, Log: f.log, Observe: p.metrics.observer(f.id)}
	core, err := dispatcher.NewCore(ctx, options, f.settings.Load().dispatch, p.store.Now())
	if err != nil {
		return err
	}

	running, stop := context.WithCancel(p.running)
	d := &duty{Dispatcher: dispatcher.New(core, fence, f, p.store.Now, p.waker), stop: stop}
	f.duty.Store(d)
	p.dispatchers.Go(func() {
		defer f.duty.Store(nil)
		defer stop()
		if err := d.Run(running, time.Duration(p.limits.StopTimeout)); err != nil && !errors.Is(err, shelf.ErrStale) {
			p.lastError.Store(new(fmt.Errorf("flow %s: %w", f.id, err)))
		}
	})
	return nil
}

// abandonGhosts settles tickets from before a restart at once. Their devices have gone, and if they
// stayed they would fill the round that those devices come back for.
func (p *Proxy) abandonGhosts(ctx context.Context, f *flow) error {
	status, err := p.Flow(ctx, f.id)
	if err != nil || status.Empty() || status.ShelvedBytes > 0 || len(p.living) > 1 {
		return err // not all that the shelf holds is a ghost
	}
	return p.Do(ctx, f.id, Flush)
}

// tend keeps every flow dispatched, and removes those that have drained, until the proxy stops.
func (p *Proxy) tend() {
	complaints := rate.Sometimes{Interval: 10 * time.Second}
	for tick := time.Tick(beat); ; {
		select {
		case <-tick:
		case <-p.running.Done():
			return
		}
		if err := p.tendOnce(p.running); err != nil && p.running.Err() == nil {
			complaints.Do(func() { p.log.Error("cannot look after the flows; trying again", "error", err) })
		}
	}
}

func (p *Proxy) tendOnce(ctx context.Context) (err error) {
	p.changing.Lock()
	defer p.changing.Unlock()
	if p.living, err = p.store.Heartbeat(ctx, p.holder, leaseTime); err != nil {
		return err
	}
	if err := p.refresh(ctx); err != nil {
		return err
	}
	for _, f := range p.catalog.Load().flows {
		if d := f.duty.Load(); d == nil {
			err = errors.Join(err, p.dispatch(ctx, f))
		} else if f.settings.Load().record.Draining {
			err = errors.Join(err, p.drain(ctx, f, d))
		}
	}
	return err
}

// drain closes the last round of a flow that has left the file, and removes the flow once it is empty.
func (p *Proxy) drain(ctx context.Context, f *flow, d *duty) error {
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
