package flow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/flow/config"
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
	s, dice, err := p.catalog.compiler().Preview(p.withStoredFiles(f), "")
	if err != nil {
		return nil, dice, &ConfigError{Err: err}
	}
	return s, dice, nil
}

// Folders returns the folders that the control API may read.
func (p *Proxy) Folders() Folders { return p.catalog.compiler().Folders }

// Confine is for a flow that comes from the control API. It refuses files outside [Proxy.Folders], apart
// from those that the flow of that id has already. Its error is a *ConfigError.
func (p *Proxy) Confine(f Flow) (Flow, error) {
	var current Flow
	if running := p.catalog.snapshot().byID[f.ID]; running != nil {
		current = running.settings().record.Flow
	}
	f, err := p.Folders().Confine(p.withStoredFiles(f), current)
	if err != nil {
		return f, &ConfigError{Err: err}
	}
	return f, nil
}

// withStoredFiles gives f the contents of the files that it shares with the running flow of its id.
func (p *Proxy) withStoredFiles(f Flow) Flow {
	running := p.catalog.snapshot().byID[f.ID]
	if running == nil {
		return f
	}
	return config.ReuseFiles(f, running.settings().Flow)
}

// Put adds a flow, or changes one, and reports whether it was new. A flow keeps its place in the order of
// matching, and a new one comes last, unless an earlier one would hide it: then it goes before that one.
// Closed rounds keep the strategy and seed that they closed with.
func (p *Proxy) Put(ctx context.Context, f Flow, conditions ...Precondition) (created bool, err error) {
	compiler := p.catalog.compiler()
	compiled, err := compiler.CompileNew(p.withStoredFiles(f))
	if err != nil {
		return false, &ConfigError{Err: err}
	}
	// While the compiled flow lives, package strategy shares its curves and tables with the one that the catalog compiles.
	defer runtime.KeepAlive(compiled)
	if compiled.Reply == Ack {
		if err := auditStore(ctx, p.store); err != nil {
			return false, err
		}
	}
	plan := func(current *snapshot) (edits, error) {
		if err := current.checkPreconditions(f.ID, conditions); err != nil {
			return nil, err
		}
		existing := current.byID[f.ID]
		created = existing == nil
		if limit := compiler.Limits.Flows; created && len(current.flows) >= limit {
			return nil, &ConfigError{Err: strict.Errorf("id", "there is no room for another flow: limits.flows is %d", limit)}
		}
		r, err := newRecord(ctx, compiled, existing)
		if err != nil {
			return nil, err
		}
		if created {
			r.Claim = rand.Text() // Otherwise the flow could have the ETag of a removed one.
		} else {
			r.Claim = existing.settings().record.Claim
		}
		return current.putEdits(r, compiled.Matcher)
	}
	err = p.changeCatalog(ctx, func() error { return p.catalog.update(ctx, plan) })
	return created, err
}

// changeCatalog calls change with the catalog locked, and returns once all replicas have had time to apply the result.
func (p *Proxy) changeCatalog(ctx context.Context, change func() error) error {
	if err := whyUnusable(p.store); err != nil {
		return err
	}
	p.catalog.mu.Lock()
	err := change()
	p.catalog.mu.Unlock()
	if err != nil {
		return err
	}
	_ = p.supervisor.reconcile(ctx) // The change stands, and the next heartbeat tries again.
	p.peers.announce(ctx)
	return nil
}

// Remove removes a flow that holds no messages. [Proxy.RemoveByForce] removes any.
func (p *Proxy) Remove(ctx context.Context, id string, conditions ...Precondition) error {
	f, err := p.catalog.findStored(ctx, id)
	if err != nil {
		return err
	}
	// A caller with an outdated view is told so first, and is not advised to force the removal.
	if err := p.catalog.snapshot().checkPreconditions(id, conditions); err != nil {
		return err
	}
	status, err := p.status(ctx, f, 0)
	if err != nil {
		return err
	}
	if status.Empty() && status.Error == "" {
		err := p.remove(ctx, id, status.Received, conditions)
		if receivedMore := errors.Is(err, shelf.ErrStale); !receivedMore {
			return err
		}
	}
	return fmt.Errorf("flow %s was not removed: %w; let them drain and purge the failed ones, or force it", id, ErrNotEmpty)
}

// RemoveByForce removes a flow and deletes its messages. Its held requests get 503.
func (p *Proxy) RemoveByForce(ctx context.Context, id string, conditions ...Precondition) error {
	if _, err := p.catalog.findStored(ctx, id); err != nil {
		return err
	}
	return p.remove(ctx, id, math.MaxInt64, conditions)
}

// remove removes a flow, unless it has received more than upTo messages or a condition fails.
func (p *Proxy) remove(ctx context.Context, id string, upTo uint64, conditions []Precondition) error {
	return p.changeCatalog(ctx, func() error {
		claim := func(current *snapshot) (edits, error) { return current.claimEdits(id, conditions) }
		if err := p.catalog.update(ctx, claim); err != nil {
			return err
		}
		return p.catalog.remove(ctx, removal{id, upTo})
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

// Commands lists them all.
var Commands = []Command{CloseRound, Pause, Resume, Flush}

// Do carries out a command, and returns once its effect is stored.
func (p *Proxy) Do(ctx context.Context, id string, command Command) error {
	if !slices.Contains(Commands, command) {
		return fmt.Errorf("command %q: %w", command, ErrNotFound)
	}
	_, _, err := p.command(ctx, id, request{Op: operation(command)})
	return err
}

// command finds a flow, and asks its dispatcher to carry out a request that needs the store.
func (p *Proxy) command(ctx context.Context, id string, r request) (*runningFlow, response, error) {
	f, err := p.catalog.findStored(ctx, id)
	if err != nil {
		return nil, response{}, err
	}
	answer, err := p.peers.callDispatcher(ctx, f, r)
	return f, answer, err
}
