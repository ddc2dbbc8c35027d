package flow

import (
	"context"
	"fmt"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter"
)

// The first flow that fits a request takes it. The functions here choose the order of matching, so that
// every flow has some requests of its own.

// A placed is a flow at its place in the order of matching.
type placed struct {
	record  record
	matcher *sorter.Matcher // nil if the flow takes no requests
}

func (s *settings) placed() placed {
	if s.record.Draining {
		return placed{record: s.record}
	}
	return placed{s.record, s.matcher}
}

func matchersOf(flows []placed) (matchers []*sorter.Matcher) {
	for _, f := range flows {
		matchers = append(matchers, f.matcher)
	}
	return matchers
}

// firstHider returns the index of the first flow that would hide m, or len(flows).
func firstHider(flows []placed, m *sorter.Matcher) int {
	i := slices.IndexFunc(flows, func(f placed) bool { return f.matcher != nil && f.matcher.Hides(m) })
	if i < 0 {
		return len(flows)
	}
	return i
}

// putEdits returns the edits that add or change a flow. It keeps its place, or comes last if it is new,
// unless a flow before it would hide it: then it goes just before that one.
func (c *catalog) putEdits(r record, m *sorter.Matcher) (edits, error) {
	var others []placed
	at := -1
	for _, f := range c.flows {
		switch s := f.settings.Load(); {
		case f.id == r.Flow.ID:
			at, r.Order = len(others), s.record.Order
		case !s.unreadable:
			others = append(others, s.placed())
		}
	}
	if at < 0 {
		at = len(others)
	}
	at = firstHider(others[:at], m)
	if at > 0 {
		r.Order = max(r.Order, others[at-1].record.Order+1)
	}
	if at < len(others) && (at == 0 || others[at].record.Order > others[at-1].record.Order) {
		r.Order = min(r.Order, others[at].record.Order)
	}

	all := slices.Insert(others, at, placed{r, m})
	if err := checkVisible(all, at); err != nil {
		return nil, &ConfigError{err}
	}
	e := edits{r.Flow.ID: &all[at].record}
	for i := at + 1; i < len(all) && all[i].record.Order <= all[i-1].record.Order; i++ {
		all[i].record.Order = all[i-1].record.Order + 1
		e[all[i].record.Flow.ID] = &all[i].record
	}
	return e, nil
}

// checkVisible checks that flows[i] is not hidden, and that it hides no later flow.
func checkVisible(flows []placed, i int) error {
	matchers := matchersOf(flows)
	if last := sorter.HiddenBy(matchers[:i], matchers[i]); last >= 0 {
		if !matchers[last].Hides(matchers[i]) {
			return strict.Errorf("match", "flow %s and others before it take all these requests between them", flows[last].record.Flow.ID)
		}
		return strict.Errorf("match", "flow %s comes first and takes all these requests (%v); put the narrower flow first",
			flows[last].record.Flow.ID, matchers[last])
	}
	for j := i + 1; j < len(flows); j++ {
		if matchers[j] != nil && matchers[i].HidesSome(matchers[j]) && sorter.HiddenBy(matchers[:j], matchers[j]) >= 0 {
			return strict.Errorf("match", "this would leave no requests for flow %s (%v); change that flow, or narrow this one",
				flows[j].record.Flow.ID, matchers[j])
		}
	}
	return nil
}

// fileEdits returns the records with which a file wins. The flows of an earlier file drain. Those from
// the API stay, each before the flows of the file that it came before, or that would hide it.
func (p *Proxy) fileEdits(ctx context.Context, c *catalog, shared *compiler, file []*compiled) (edits, error) {
	filed, indexes := make([]placed, len(file)), map[string]int{}
	for i, f := range file {
		r, err := c.byID[f.ID].nextRecord(ctx, f)
		if err != nil {
			return nil, err
		}
		r.FromFile = true
		filed[i], indexes[f.ID] = placed{r, f.matcher}, i
	}

	before := make([][]placed, len(file)+1) // the others, by the index of the file's flow that they precede
	next := len(file)
	for _, f := range slices.Backward(c.flows) {
		s := f.settings.Load()
		if i, named := indexes[f.id]; named {
			next = min(next, i)
		} else if !s.unreadable {
			other, at := s.keptBeside(filed, next)
			if other.matcher != nil {
				shared.inherit(&other.record)
			}
			before[at] = append(before[at], other)
		}
	}
	var all []placed
	for i, others := range before {
		slices.Reverse(others)
		all = append(append(all, others...), filed[i:min(i+1, len(filed))]...)
	}

	if err := p.drainHidden(all); err != nil {
		return nil, err
	}
	e := edits{}
	for i := range all {
		all[i].record.Order = i
		e[all[i].record.Flow.ID] = &all[i].record
	}
	return e, nil
}

// keptBeside returns a flow that a file does not name, and the index of the file's flow that it is to
// precede. That is the index given, unless one of the two would hide the other.
func (s *settings) keptBeside(filed []placed, at int) (placed, int) {
	other := s.placed()
	if other.record.FromFile {
		other.record.Draining, other.matcher = true, nil
	}
	if other.matcher == nil {
		return other, len(filed)
	}
	at = firstHider(filed[:at], other.matcher)
	for i := at; i < len(filed); i++ {
		if other.matcher.HidesSome(filed[i].matcher) {
			at = i + 1
		}
	}
	return other, at
}

// drainHidden drains the flows from the API whose every request the file gives to another flow.
func (p *Proxy) drainHidden(all []placed) error {
	for {
		i := sorter.FirstHidden(matchersOf(all))
		if i < 0 {
			return nil
		}
		hidden := &all[i]
		if hidden.record.FromFile {
			return &ConfigError{fmt.Errorf("flow %s: %w", hidden.record.Flow.ID, checkVisible(all, i))}
		}
		p.log.Warn("other flows now take all the requests of one that was set through the API, so it drains and is then removed",
			"flow", hidden.record.Flow.ID)
		hidden.record.Draining, hidden.matcher = true, nil
	}
}

// inherit gives a flow that has no upstream of its own the shared one, if that has the same scheme.
func (c *compiler) inherit(r *record) {
	f := &r.Flow
	stood, _ := upstream.Parse(r.Upstream...)
	if len(f.Upstream) > 0 || c.upstream.Scheme != stood.Scheme {
		return
	}
	if address, err := c.address(nil, f.UpstreamHost, f.UpstreamTLS); err == nil {
		r.setUpstream(address)
	}
}

// inheritEdits returns the edits with which the flows from the API follow the shared upstream.
func (c *catalog) inheritEdits(shared *compiler) edits {
	e := edits{}
	for _, f := range c.flows {
		if s := f.settings.Load(); !s.unreadable && !s.record.FromFile && !s.record.Draining {
			r := s.record
			shared.inherit(&r)
			if !slices.Equal(r.Upstream, s.record.Upstream) || r.UpstreamHost != s.record.UpstreamHost || r.UpstreamTLS != s.record.UpstreamTLS {
				e[f.id] = &r
			}
		}
	}
	return e
}
