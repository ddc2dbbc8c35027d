package flow

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow/cluster"
	"github.com/simdc/deviceflow/internal/parallel"
)

// The calls in this file read the catalog's snapshot and the dispatchers' memory. They queue behind no
// change, and they answer while the store is slow or away: see [dispatcher.Dispatcher.Status].

// Status describes a flow at one instant.
type Status struct {
	ID string `json:"id"`
	dispatcher.Status
	// Draining means that the flow has left the flow file, takes no requests, and goes once it is empty.
	Draining bool `json:"draining"`
	// Error says why the flow has stopped, if it has. Its counts are then unknown.
	Error string `json:"error,omitempty"`
	// ETag changes whenever Config does.
	ETag string `json:"etag"`
	// InFile says that a flow file or flags name the flow, so a restart or a reload undoes what the API has done to it.
	InFile bool `json:"in_file"`
	// Takes says in a phrase which requests the flow takes. Like the next three fields, it has the defaults filled in.
	Takes    string `json:"takes"`
	Each     Each   `json:"each"`
	Upstream URLs   `json:"upstream"`
	Reply    Reply  `json:"reply"`
	// Summary describes the strategy. It completes the sentence "messages leave …".
	Summary string `json:"summary"`
	// Config is the flow as it was given.
	Config Flow `json:"config"`
}

// Flows describes all flows, in the order in which they are matched.
func (p *Proxy) Flows(ctx context.Context) ([]Status, error) {
	all, _, err := p.FindFlows(ctx, "", 0, math.MaxInt)
	return all, err
}

// FindFlows is Flows for those whose ids contain some text, in any letter case. It returns up to limit of them,
// from the index from on, and how many there are in all.
func (p *Proxy) FindFlows(ctx context.Context, text string, from, limit int) (_ []Status, total int, _ error) {
	found := p.catalog.snapshot().flows
	if text != "" {
		wanted := strings.ToLower(text)
		lacksText := func(f *runningFlow) bool { return !strings.Contains(strings.ToLower(f.id), wanted) }
		found = slices.DeleteFunc(slices.Clone(found), lacksText)
	}
	page := found[min(from, len(found)):]
	page = page[:min(len(page), limit)]

	statuses := make([]Status, len(page))
	heldBytes := p.heldBytes(ctx, page)
	err := parallel.For(len(page), storeCalls, func(i int) (err error) {
		statuses[i], err = p.status(ctx, page[i], heldBytes[page[i].id])
		if errors.Is(err, ErrNotFound) {
			return nil // The flow has been removed meanwhile. Its empty status is left out below.
		}
		return err
	})
	return slices.DeleteFunc(statuses, func(s Status) bool { return s.ID == "" }), len(found), err
}

// Flow describes one flow.
func (p *Proxy) Flow(ctx context.Context, id string) (Status, error) {
	f, err := p.catalog.snapshot().find(id)
	if err != nil {
		return Status{}, err
	}
	heldBytes := p.heldBytes(ctx, []*runningFlow{f})
	return p.status(ctx, f, heldBytes[id])
}

// Timeline returns a flow's last five minutes, and what it plans for the next.
func (p *Proxy) Timeline(ctx context.Context, id string) (*dispatcher.Timeline, error) {
	f, err := p.catalog.snapshot().find(id)
	if err != nil {
		return nil, err
	}
	answer, err := p.peers.callDispatcher(ctx, f, request{Op: opTimeline})
	return answer.Timeline, err
}

// status describes a flow. The bodies of its held requests are on no shelf, so the caller gives their size.
func (p *Proxy) status(ctx context.Context, f *runningFlow, heldBytes int64) (Status, error) {
	answer, err := p.peers.callDispatcher(ctx, f, request{Op: opStatus})
	s := f.settings()
	status := Status{ID: f.id, Draining: s.record.Draining, ETag: s.etag, InFile: p.inFile(f), Summary: s.summary, Config: s.record.Flow}
	if !s.unreadable {
		status.Takes, status.Each = s.Matcher.String(), s.Each
		status.Upstream, status.Reply = s.Address.URLs(), s.Reply
	}
	if err == nil {
		status.Status = *answer.Status
		status.ShelvedBytes += heldBytes
		return status, nil
	}
	if stopped := f.damageErr(); stopped != nil {
		status.Error = stopped.Error()
		return status, nil
	}
	return Status{}, err
}

// inFile reports whether this replica's file names a flow, or the flow may have come from another running replica's.
func (p *Proxy) inFile(f *runningFlow) bool {
	r := f.settings().record
	return p.catalog.fileNames(f.id) || r.FromFile && !r.Draining && len(p.node.Others()) > 0
}

// heldBytes returns the size of the bodies that all replicas hold for some flows, by id. A replica that is slow
// to answer is left out, since its requests are about to be abandoned.
func (p *Proxy) heldBytes(ctx context.Context, flows []*runningFlow) map[string]int64 {
	sizes := heldBytesHere(flows)
	holds := func(f *runningFlow) bool { return f.settings().Reply == Hold }
	if !slices.ContainsFunc(flows, holds) || p.peers.outage() != nil {
		return sizes
	}
	ctx, cancel := context.WithTimeout(ctx, cluster.HeartbeatInterval)
	defer cancel()
	answers, _ := p.peers.callOthers(ctx, opHeld)
	for _, answer := range answers {
		for id, size := range answer.HeldBytes {
			sizes[id] += size
		}
	}
	return sizes
}

// heldBytesHere returns the size of the bodies that this replica holds for some flows, by id.
func heldBytesHere(flows []*runningFlow) map[string]int64 {
	sizes := map[string]int64{}
	for _, f := range flows {
		if size := f.held.Bytes(); size > 0 {
			sizes[f.id] = size
		}
	}
	return sizes
}
