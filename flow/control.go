package flow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf"
)

var (
	// ErrNotFound means that there is no such flow, or no such failed message.
	ErrNotFound = errors.New("not found")
	// ErrNotEmpty means that a flow was not removed, because it holds messages.
	ErrNotEmpty = errors.New("it holds messages")
	// ErrStopping means that the proxy has been told to stop.
	ErrStopping = errors.New("the proxy is stopping")
)

// Status describes a flow at one instant.
type Status struct {
	ID string `json:"id"`
	dispatcher.Status
	Draining bool `json:"draining"` // it has left the file, and takes no requests
	Config   Flow `json:"config"`   // as it was given
}

func (p *Proxy) find(id string) (*flow, error) {
	if f := p.catalog.Load().byID[id]; f != nil {
		return f, nil
	}
	return nil, fmt.Errorf("flow %q: %w", id, ErrNotFound)
}

// dispatcherOf returns a flow's dispatcher.
func (p *Proxy) dispatcherOf(id string) (*duty, error) {
	f, err := p.find(id)
	if err != nil {
		return nil, err
	}
	if d := f.duty.Load(); d != nil {
		return d, nil
	}
	return nil, dispatcher.ErrStopped
}

// Flows describes all flows, in the order in which they are matched.
func (p *Proxy) Flows(ctx context.Context) ([]Status, error) {
	all := []Status{}
	for _, f := range p.catalog.Load().flows {
		if status, err := p.Flow(ctx, f.id); err == nil {
			all = append(all, status)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	return all, nil
}

// Flow describes one flow.
func (p *Proxy) Flow(ctx context.Context, id string) (Status, error) {
	f, err := p.find(id)
	if err != nil {
		return Status{}, err
	}
	d, err := p.dispatcherOf(id)
	if err != nil {
		return Status{}, err
	}
	r := f.settings.Load().record
	status, err := d.Status(ctx)
	return Status{ID: id, Status: status, Draining: r.Draining, Config: r.Flow}, err
}

// Put adds a flow after all others, or changes one in its place, and reports whether it was new.
// Closed rounds keep the strategy and seed that they closed with.
func (p *Proxy) Put(ctx context.Context, f Flow) (created bool, err error) {
	known := strategies{}
	c, err := p.flow(f, known)
	if err == nil {
		err = p.fits(c)
	}
	if err != nil {
		return false, &ConfigError{err}
	}

	p.changing.Lock()
	defer p.changing.Unlock()
	err = p.change(ctx, known, func(map[string][]byte) (map[string][]byte, error) {
		if err := p.refresh(ctx); err != nil {
			return nil, err
		}
		created = p.catalog.Load().byID[f.ID] == nil
		r, err := p.place(newRecord(f, c), c)
		return map[string][]byte{f.ID: r.encode()}, err
	})
	if err == nil && created {
		err = p.dispatch(ctx, p.catalog.Load().byID[f.ID])
	}
	return created, err
}

// place gives a record its order among the flows, and checks that it fits there.
func (p *Proxy) place(r record, c *compiled) (record, error) {
	flows := p.catalog.Load().flows
	var matched []*compiled
	found := false
	for _, f := range flows {
		switch s := f.settings.Load(); {
		case f.id == c.ID:
			r.Order, found = s.record.Order, true
			matched = append(matched, c)
		case !s.record.Draining:
			matched = append(matched, s.compiled)
		}
		if !found {
			r.Order = max(0, f.settings.Load().record.Order+1)
		}
	}
	if !found {
		if matched = append(matched, c); len(flows) >= p.limits.Flows {
			return r, &ConfigError{strict.Errorf("id", "there is no room for another flow: limits.flows is %d", p.limits.Flows)}
		}
	}
	if err := checkVisible(matched, slices.Index(matched, c)); err != nil {
		return r, &ConfigError{err}
	}
	return r, nil
}

// Remove removes a flow that holds no messages. [Proxy.RemoveByForce] removes any.
func (p *Proxy) Remove(ctx context.Context, id string) error {
	status, err := p.Flow(ctx, id)
	if err != nil {
		return err
	}
	if status.Empty() {
		p.changing.Lock()
		defer p.changing.Unlock()
		if err := p.remove(ctx, id, status.Received); !errors.Is(err, shelf.ErrStale) {
			return err
		}
	}
	return fmt.Errorf("flow %s was not removed: %w; let them drain and purge the failed ones, or force it", id, ErrNotEmpty)
}

// RemoveByForce removes a flow and deletes its messages. Its held requests get 503.
func (p *Proxy) RemoveByForce(ctx context.Context, id string) error {
	p.changing.Lock()
	defer p.changing.Unlock()
	if _, err := p.find(id); err != nil {
		return err
	}
	return p.remove(ctx, id, math.MaxUint64)
}

// remove needs changing held.
func (p *Proxy) remove(ctx context.Context, id string, upTo uint64) error {
	ctx = context.WithoutCancel(ctx) // half a removal would leave a flow that refuses everything
	if err := p.store.Remove(ctx, id, upTo); err != nil {
		return err
	}
	return p.change(ctx, strategies{}, func(map[string][]byte) (map[string][]byte, error) {
		return map[string][]byte{id: nil}, nil
	})
}

// A Command is something to tell a running flow.
type Command string

// The commands. docs/api.md says what each does.
const (
	CloseRound Command = "close"
	Pause      Command = "pause"
	Resume     Command = "resume"
	Flush      Command = "flush"
)

// Do carries out a command, and returns once its effect is stored.
func (p *Proxy) Do(ctx context.Context, id string, command Command) error {
	d, err := p.dispatcherOf(id)
	if err != nil {
		return err
	}
	switch command {
	case CloseRound:
		return d.Close(ctx)
	case Pause:
		return d.Pause(ctx)
	case Resume:
		return d.Resume(ctx)
	case Flush:
		return d.Flush(ctx)
	}
	return fmt.Errorf("command %q: %w", command, ErrNotFound)
}
