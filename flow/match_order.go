package flow

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/simdc/deviceflow/flow/config"
	"github.com/simdc/deviceflow/sorter/match"
)

// A matchOrder lists flows in the order in which they are tried. The first that fits a request takes it, so a flow
// is hidden if earlier ones take all its requests. The functions here keep every flow from being hidden.
type matchOrder []matchEntry

// A matchEntry is a flow in a matchOrder.
type matchEntry struct {
	record record
	// matcher is nil if the flow takes no requests.
	matcher *match.Matcher
}

func (s *settings) matchEntry() matchEntry {
	if s.record.Draining {
		return matchEntry{record: s.record}
	}
	return matchEntry{record: s.record, matcher: s.Matcher}
}

// drain makes the flow take no more requests. The supervisor removes it once it is empty.
func (e *matchEntry) drain() {
	e.record.Draining = true
	e.matcher = nil
}

func (o matchOrder) matchers() []*match.Matcher {
	matchers := make([]*match.Matcher, len(o))
	for i, e := range o {
		matchers[i] = e.matcher
	}
	return matchers
}

// firstHider returns the index of the first flow that would hide m by itself, or len(o) if none would.
func (o matchOrder) firstHider(m *match.Matcher) int {
	for i, e := range o {
		if e.matcher != nil && e.matcher.Hides(m) {
			return i
		}
	}
	return len(o)
}

// checkVisible checks that the flow at index i is not hidden, and that it hides no later flow.
func (o matchOrder) checkVisible(i int) error {
	ids := make([]string, len(o))
	for j, e := range o {
		ids[j] = e.record.Flow.ID
	}
	return config.CheckVisible(ids, o.matchers(), i)
}

// renumber gives each flow its index as its position, and returns the edits that store all of them.
func (o matchOrder) renumber() edits {
	e := edits{}
	for i := range o {
		r := &o[i].record
		r.Position = i
		e[r.Flow.ID] = r
	}
	return e
}

// putEdits returns the edits that add or change one flow. The flow keeps its place, or comes last if it is new.
// If a flow before that place would hide it, it goes just before that flow instead.
func (s *snapshot) putEdits(r record, m *match.Matcher) (edits, error) {
	others := make(matchOrder, 0, len(s.flows)+1)
	at := -1
	address := r.upstream()
	for _, f := range s.flows {
		settings := f.settings()
		if f.id == r.Flow.ID {
			at = len(others)
			r.Position = settings.record.Position
		} else if !settings.unreadable {
			others = append(others, settings.matchEntry())
		}
		if f.id != r.Flow.ID && settings.takesRequests() {
			if err := config.CheckOneBroker(address, settings.Address); err != nil {
				return nil, &ConfigError{Err: err}
			}
		}
	}
	if isNew := at < 0; isNew {
		at = len(others)
	}
	at = others[:at].firstHider(m)
	r.Position = others.positionAt(at, r.Position)

	order := slices.Insert(others, at, matchEntry{record: r, matcher: m})
	if err := order.checkVisible(at); err != nil {
		return nil, &ConfigError{Err: err}
	}
	// Later flows move back only as far as they must, so that few records are written.
	e := edits{r.Flow.ID: &order[at].record}
	for i := at + 1; i < len(order); i++ {
		previous, moved := &order[i-1].record, &order[i].record
		if moved.Position > previous.Position {
			break
		}
		moved.Position = previous.Position + 1
		e[moved.Flow.ID] = moved
	}
	return e, nil
}

// positionAt returns the position for a flow that is inserted at index i. It is the one nearest to preferred that
// comes after the flow before. It may equal that of the flow after, which must then move back.
func (o matchOrder) positionAt(i, preferred int) int {
	position := preferred
	if i < len(o) {
		position = min(position, o[i].record.Position)
	}
	if i > 0 {
		position = max(position, o[i-1].record.Position+1)
	}
	return position
}

// maxMoves is how often unhide may move one flow. A need for more means that no order suits all the flows.
const maxMoves = 4

// unhide moves flows from the API until no flow is hidden, and drains those for which it finds no place.
// The flows of the flow file keep their order.
func (o matchOrder) unhide(log *slog.Logger) (matchOrder, error) {
	moves := map[string]int{}
	for {
		matchers := o.matchers()
		hidden := match.FirstHidden(matchers)
		if hidden < 0 {
			return o, nil
		}
		// A hidden flow from the API moves before its hider. If the hidden flow is the file's, a hider moves behind it.
		from, to := hidden, match.HiddenBy(matchers[:hidden], matchers[hidden])
		if o[hidden].record.FromFile {
			from, to = o.lastHiderFromAPI(hidden), hidden
		}
		if from < 0 {
			return nil, &ConfigError{Err: fmt.Errorf("flow %s: %w", o[hidden].record.Flow.ID, o.checkVisible(hidden))}
		}

		moved := o[from]
		id := moved.record.Flow.ID
		moves[id]++
		if moves[id] > maxMoves {
			log.Warn("other flows now take all the requests of one that was set through the API, so it drains and is then removed",
				"flow", id)
			moved.drain()
			to = len(o) - 1
		}
		o = slices.Delete(o, from, from+1)
		o = slices.Insert(o, to, moved)
	}
}

// lastHiderFromAPI returns the index of the last flow from the API that helps to hide the flow at index i, or -1.
func (o matchOrder) lastHiderFromAPI(i int) int {
	for j, e := range slices.Backward(o[:i]) {
		if !e.record.FromFile && e.matcher != nil && e.matcher.HidesSome(o[i].matcher) {
			return j
		}
	}
	return -1
}
