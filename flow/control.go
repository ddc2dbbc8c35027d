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
	s, dice, err := p.latest().preview(p.withStoredFiles(f), "")
	if err != nil {
		err = &ConfigError{err}
	}
	return s, dice, err
}

// Put adds a flow, or changes one, and reports whether it was new. A flow keeps its place in the order of
// matching, and a new one comes last, unless an earlier one would hide it: then it goes before that one.
// Closed rounds keep the strategy and seed that they closed with.
func (p *Proxy) Put(ctx context.Context, f Flow, conditions ...Precondition) (created bool, err error) {
	c, err := p.latest().compileNew(p.withStoredFiles(f), &tableReader{})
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
			if err := current.meets(f.ID, conditions); err != nil {
				return nil, err
			}
			created = current.byID[f.ID] == nil
			if created && len(current.flows) >= p.limits.Flows {
				return nil, &ConfigError{strict.Errorf("id", "there is no room for another flow: limits.flows is %d", p.limits.Flows)}
			}
			r, err := current.byID[f.ID].nextRecord(ctx, c)
			if err != nil {
				return nil, err
			}
			return current.putEdits(r, c.matcher)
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

// Remove removes a flow that holds no messages. [Proxy.RemoveByForce] removes any.
func (p *Proxy) Remove(ctx context.Context, id string, conditions ...Precondition) error {
	if err := p.checkNow(ctx, id, conditions); err != nil {
		return err
	}
	status, err := p.Flow(ctx, id)
	if err != nil {
		return err
	}
	if status.Empty() && status.Error == "" {
		if err := p.removeIf(ctx, id, status.Received, conditions); !errors.Is(err, shelf.ErrStale) {
			return err
		}
	}
	return fmt.Errorf("flow %s was not removed: %w; let them drain and purge the failed ones, or force it", id, ErrNotEmpty)
}

// RemoveByForce removes a flow and deletes its messages. Its held requests get 503.
func (p *Proxy) RemoveByForce(ctx context.Context, id string, conditions ...Precondition) error {
	if _, err := p.find(ctx, id); err != nil {
		return err
	}
	return p.removeIf(ctx, id, math.MaxInt64, conditions)
}

// checkNow checks conditions early, so that a stale caller is told so, and not to force the removal.
func (p *Proxy) checkNow(ctx context.Context, id string, conditions []Precondition) error {
	if _, err := p.find(ctx, id); err != nil {
		return err
	}
	return p.catalog.Load().meets(id, conditions)
}

func (p *Proxy) removeIf(ctx context.Context, id string, upTo uint64, conditions []Precondition) error {
	return p.alter(ctx, func() error {
		if err := p.change(ctx, func(c *catalog) (edits, error) { return c.claimEdits(id, conditions) }); err != nil {
			return err
		}
		return p.remove(ctx, id, upTo)
	})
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
