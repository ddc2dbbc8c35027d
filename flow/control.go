package flow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

var (
	// ErrNotFound means that there is no such flow, or no such failed message.
	ErrNotFound = errors.New("not found")
	// ErrNotEmpty means that a flow was not removed, because it holds messages.
	ErrNotEmpty = errors.New("it holds messages")
	// ErrStopping means that the proxy has been told to stop.
	ErrStopping = errors.New("the proxy is stopping")
)

// Strategy is [Config.Strategy] for a flow that might be put. It changes nothing.
func (p *Proxy) Strategy(f Flow) (*strategy.Strategy, strategy.Dice, error) {
	s, dice, err := p.preview(p.withStoredFiles(f), "")
	if err != nil {
		err = &ConfigError{err}
	}
	return s, dice, err
}

// Put adds a flow after all others, or changes one in its place, and reports whether it was new.
// Closed rounds keep the strategy and seed that they closed with.
func (p *Proxy) Put(ctx context.Context, f Flow) (created bool, err error) {
	c, err := p.compileNew(p.withStoredFiles(f), &tableReader{})
	if err == nil {
		err = p.fits(c)
	}
	if err != nil {
		return false, &ConfigError{err}
	}

	if c.Reply == Ack {
		if err := p.audit(ctx); err != nil {
			return false, err
		}
	}
	err = p.alter(ctx, func() error {
		return p.change(ctx, func(current *catalog) (edits, error) {
			created = current.byID[f.ID] == nil
			r, err := p.place(current.flows, newRecord(c), c)
			if err == nil {
				err = current.byID[f.ID].keepFiles(ctx, &r)
			}
			return edits{f.ID: &r}, err
		})
	})
	runtime.KeepAlive(c) // so that following the record finds its curves and tables made
	return created, err
}

// alter makes a change to the catalog, and returns once all replicas have had time to follow it.
func (p *Proxy) alter(ctx context.Context, change func() error) error {
	p.changing.Lock()
	err := change()
	p.changing.Unlock()
	if err == nil {
		p.tend(ctx)
		p.announce(ctx)
	}
	return err
}

// place gives a record its order among the flows, and checks that it fits there.
func (p *Proxy) place(flows []*flow, r record, c *compiled) (record, error) {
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
		matched = append(matched, c)
		if len(flows) >= p.limits.Flows {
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
		if err := p.alter(ctx, func() error { return p.remove(ctx, id, status.Received) }); !errors.Is(err, shelf.ErrStale) {
			return err
		}
	}
	return fmt.Errorf("flow %s was not removed: %w; let them drain and purge the failed ones, or force it", id, ErrNotEmpty)
}

// RemoveByForce removes a flow and deletes its messages. Its held requests get 503.
func (p *Proxy) RemoveByForce(ctx context.Context, id string) error {
	if _, err := p.find(ctx, id); err != nil {
		return err
	}
	return p.alter(ctx, func() error { return p.remove(ctx, id, math.MaxInt64) })
}

// remove needs changing held.
func (p *Proxy) remove(ctx context.Context, id string, upTo uint64) error {
	ctx = context.WithoutCancel(ctx) // half a removal would leave a flow that refuses everything
	if err := p.store.Remove(ctx, id, upTo); err != nil {
		return err
	}
	return p.change(ctx, func(*catalog) (edits, error) { return edits{id: nil}, nil })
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

// Commands lists them all.
var Commands = []Command{CloseRound, Pause, Resume, Flush}

// Do carries out a command, and returns once its effect is stored.
func (p *Proxy) Do(ctx context.Context, id string, command Command) error {
	if !slices.Contains(Commands, command) {
		return fmt.Errorf("command %q: %w", command, ErrNotFound)
	}
	f, err := p.find(ctx, id)
	if err == nil {
		_, err = p.ask(ctx, f, question{Op: op(command)})
	}
	return err
}
