package flow

import (
	"context"
	"errors"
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
				p.inherit(shared, &other.record)
			}
			before[at] = append(before[at], other)
		}
	}
	var all []placed
	for i, others := range before {
		slices.Reverse(others)
		all = append(append(all, others...), filed[i:min(i+1, len(filed))]...)
	}

	all, err := p.uncover(all)
	if err != nil {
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
// precede. That is the index given, unless an earlier flow of the file would hide it.
func (s *settings) keptBeside(filed []placed, at int) (placed, int) {
	other := s.placed()
	if other.record.FromFile {
		other.record.Draining, other.matcher = true, nil
	}
	if other.matcher == nil {
		return other, len(filed)
	}
	return other, firstHider(filed[:at], other.matcher)
}

// maxMoves is how often a flow from the API may move to make way. More means that no order suits them all.
const maxMoves = 4

// uncover moves flows from the API until no flow is hidden. It drains those for which there is no place.
func (p *Proxy) uncover(all []placed) ([]placed, error) {
	moves := map[string]int{}
	for {
		matchers := matchersOf(all)
		hidden := sorter.FirstHidden(matchers)
		if hidden < 0 {
			return all, nil
		}
		from, to := hidden, sorter.HiddenBy(matchers[:hidden], matchers[hidden])
		if all[hidden].record.FromFile {
			if from, to = lastAPIHider(all, hidden), hidden; from < 0 {
				return nil, &ConfigError{fmt.Errorf("flow %s: %w", all[hidden].record.Flow.ID, checkVisible(all, hidden))}
			}
		}
		moved := all[from]
		if moves[moved.record.Flow.ID]++; moves[moved.record.Flow.ID] > maxMoves {
			p.log.Warn("other flows now take all the requests of one that was set through the API, so it drains and is then removed",
				"flow", moved.record.Flow.ID)
			moved.record.Draining, moved.matcher, to = true, nil, len(all)-1
		}
		all = slices.Insert(slices.Delete(all, from, from+1), to, moved)
	}
}

// lastAPIHider returns the index of the last flow from the API that takes part in hiding all[i], or -1.
func lastAPIHider(all []placed, i int) int {
	for j, f := range slices.Backward(all[:i]) {
		if !f.record.FromFile && f.matcher != nil && f.matcher.HidesSome(all[i].matcher) {
			return j
		}
	}
	return -1
}

// inherit gives a flow that has no upstream of its own the shared one, if there is one.
func (p *Proxy) inherit(shared *compiler, r *record) {
	f := &r.Flow
	if len(f.Upstream) > 0 || shared.upstream.Hosts == "" {
		return
	}
	address, err := shared.address(nil, f.UpstreamHost, f.UpstreamTLS)
	if stood, _ := upstream.Parse(r.Upstream...); err == nil && address.GRPC() != stood.GRPC() {
		err = errors.New("one is for gRPC and the other is not")
	}
	if err != nil {
		p.log.Warn("a flow that was set through the API keeps its old upstream, because the new one does not suit it", "flow", f.ID, "cause", err)
		return
	}
	r.setUpstream(address)
}

// inheritEdits returns the edits with which the flows from the API follow the shared upstream.
func (p *Proxy) inheritEdits(c *catalog, shared *compiler) edits {
	e := edits{}
	for _, f := range c.flows {
		if s := f.settings.Load(); !s.unreadable && !s.record.FromFile && !s.record.Draining {
			r := s.record
			p.inherit(shared, &r)
			if !slices.Equal(r.Upstream, s.record.Upstream) || r.UpstreamHost != s.record.UpstreamHost || r.UpstreamTLS != s.record.UpstreamTLS {
				e[f.id] = &r
			}
		}
	}
	return e
}
