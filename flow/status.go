package flow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/dispatcher"
)

// Status describes a flow at one instant.
type Status struct {
	ID string `json:"id"`
	dispatcher.Status
	Draining bool   `json:"draining"`        // it has left the file, and takes no requests
	Error    string `json:"error,omitempty"` // why it has stopped; its counts are then unknown
	ETag     string `json:"etag"`            // changes with Config
	Summary  string `json:"summary"`         // completes "messages leave …"
	Config   Flow   `json:"config"`          // as it was given
}

// current returns the catalog, with all changes that other replicas have made so far.
func (p *Proxy) current(ctx context.Context) (*catalog, error) {
	p.changing.Lock()
	defer p.changing.Unlock()
	err := p.refresh(ctx)
	return p.catalog.Load(), err
}

func (p *Proxy) find(ctx context.Context, id string) (*flow, error) {
	c, err := p.current(ctx)
	if err != nil {
		return nil, err
	}
	if f := c.byID[id]; f != nil {
		return f, nil
	}
	return nil, fmt.Errorf("flow %q: %w", id, ErrNotFound)
}

// Flows describes all flows, in the order in which they are matched.
func (p *Proxy) Flows(ctx context.Context) ([]Status, error) {
	all, _, err := p.FindFlows(ctx, "", 0, math.MaxInt)
	return all, err
}

// FindFlows is Flows for up to limit of those whose ids contain some text, in any letter case, from the
// index from on. It also returns how many such flows there are.
func (p *Proxy) FindFlows(ctx context.Context, text string, from, limit int) (_ []Status, total int, _ error) {
	c, err := p.current(ctx)
	if err != nil {
		return nil, 0, err
	}
	found := c.flows
	if text = strings.ToLower(text); text != "" {
		found = slices.DeleteFunc(slices.Clone(found), func(f *flow) bool { return !strings.Contains(strings.ToLower(f.id), text) })
	}
	page := found[min(from, len(found)):]
	all := make([]Status, min(len(page), limit))
	held := p.heldBytes(ctx, page[:len(all)])
	err = inParallel(len(all), storeCalls, func(i int) (err error) {
		if all[i], err = p.status(ctx, page[i], held); errors.Is(err, ErrNotFound) {
			return nil // removed since
		}
		return err
	})
	return slices.DeleteFunc(all, func(s Status) bool { return s.ID == "" }), len(found), err
}

// Flow describes one flow.
func (p *Proxy) Flow(ctx context.Context, id string) (Status, error) {
	f, err := p.find(ctx, id)
	if err != nil {
		return Status{}, err
	}
	return p.status(ctx, f, p.heldBytes(ctx, []*flow{f}))
}

// status adds to the size of the flow's shelf that of its held bodies, which held gives.
func (p *Proxy) status(ctx context.Context, f *flow, held map[string]int64) (Status, error) {
	a, err := p.ask(ctx, f, question{Op: opStatus})
	s := f.settings.Load()
	status := Status{ID: f.id, Draining: s.record.Draining, ETag: s.etag, Summary: s.summary, Config: s.record.Flow}
	if stopped := f.stopped(); err != nil && stopped != nil {
		status.Error = stopped.Error()
		return status, nil
	}
	if err != nil {
		return Status{}, err
	}
	status.Status = *a.Status
	status.ShelvedBytes += held[f.id]
	return status, nil
}

// heldHere returns the size of the bodies that this replica holds, by flow.
func heldHere(flows []*flow) map[string]int64 {
	held := map[string]int64{}
	for _, f := range flows {
		if size := f.held.Bytes(); size > 0 {
			held[f.id] = size
		}
	}
	return held
}

// heldBytes returns the size of the bodies that all replicas hold for some flows. A replica that is slow
// to answer is left out, since its requests are about to be abandoned.
func (p *Proxy) heldBytes(ctx context.Context, flows []*flow) map[string]int64 {
	held := heldHere(flows)
	if !slices.ContainsFunc(flows, func(f *flow) bool { return f.settings.Load().Reply == Hold }) {
		return held
	}
	ctx, cancel := context.WithTimeout(ctx, beat)
	defer cancel()
	answers, _ := p.askOthers(ctx, question{Op: opHeld})
	for _, a := range answers {
		for id, size := range a.Held {
			held[id] += size
		}
	}
	return held
}

// Timeline returns a flow's last five minutes, and what it plans for the next.
func (p *Proxy) Timeline(ctx context.Context, id string) (*dispatcher.Timeline, error) {
	f, err := p.find(ctx, id)
	if err != nil {
		return nil, err
	}
	a, err := p.ask(ctx, f, question{Op: opTimeline})
	return a.Timeline, err
}
