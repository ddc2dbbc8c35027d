package fog

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

type tuple struct {
	edge    *edge
	history *visit
	laps    *lap
	network time.Duration // spent on links, by it and by the tuples that caused it
	started time.Duration // its execution
	node    int32         // where it is, or is next to be
	origin  int32         // where it was made
	counted bool
}

// A visit is a module's instance that a tuple descends from. Tuples share visits, and never change them.
type visit struct {
	module, node int32
	earlier      *visit
}

// find returns the node of the latest instance of a module in a history, or none.
func (v *visit) find(module int) int32 {
	for ; v != nil; v = v.earlier {
		if int(v.module) == module {
			return v.node
		}
	}
	return none
}

// A lap is one passage of a loop. All tuples that descend from its first share it, and the first
// of them to reach the end by the loop's path finishes it.
type lap struct {
	loop           int
	began, network time.Duration
	done           bool
	history        *visit // of its first tuple
	earlier        *lap
}

// passed reports whether a history has been through just these modules since the lap began.
func (l *lap) passed(modules []int, history *visit) bool {
	for _, module := range slices.Backward(modules) {
		if history == l.history || int(history.module) != module {
			return false
		}
		history = history.earlier
	}
	return history == l.history
}

// emit sends a tuple that inherits from t, if the edge's selectivity lets it. It reaches the router
// of its node after wait, of which so much is time on a link.
func (w *world) emit(e *edge, t tuple, wait, network time.Duration) {
	if e.chance < 1 && w.selection.Float64() >= e.chance {
		return
	}
	t.edge, t.counted = e, w.Now >= w.WarmUp
	for _, loop := range e.starts {
		t.laps = &lap{loop: loop, began: w.Now, network: t.network, history: t.history, earlier: t.laps}
	}
	t.network += network
	w.stats.create(&t)
	w.launch(&t, w.Now+wait, arrives)
}

// launch stores a copy of t until an event. Behind a saturated link most would never see theirs.
func (w *world) launch(t *tuple, at time.Duration, kind engine.Kind) {
	if at >= w.Duration {
		w.stats.count(t, unfinished)
		return
	}
	id, stored := w.tuples.Add()
	*stored = *t
	w.At(at, kind, id)
	if w.tuples.Full() {
		w.Fail(engine.ErrBacklog)
	}
}

func (w *world) settle(id int32, f fate) {
	w.stats.count(w.tuples.At(id), f)
	w.tuples.Remove(id)
}

// route runs a tuple that has reached a node, or passes it on.
func (w *world) route(id int32) {
	t := w.tuples.At(id)
	if t.node == root && t.origin != root && w.Arrival != nil {
		w.Arrival(w.Now)
	}
	e, here := t.edge, &w.nodes[t.node]
	if e.actuator != none {
		if latency := w.fitted[here.kind].actuators[e.actuator]; latency != none {
			t.network += latency
			w.After(latency, actuates, id)
			return
		}
	} else if lane := *w.lane(t.node, e.to); lane != none {
		if asker := t.history.find(e.to); asker != none && asker != t.node {
			w.settle(id, discarded)
		} else {
			w.execute(id, lane)
		}
		return
	}
	switch {
	case !e.Down && t.node == root:
		w.settle(id, stranded)
	case !e.Down:
		w.tuples.Remove(id)
		w.transmit(*t, &w.machines[t.node].up, w.kindOf(t.node).Uplink.Bandwidth, t.node, here.parent)
	default:
		w.descend(id)
	}
}

func (w *world) descend(id int32) {
	t := *w.tuples.At(id)
	children := w.nodes[t.node].children
	if asker := t.history.find(t.edge.to); w.routed && asker != none {
		for asker != none && w.nodes[asker].parent != t.node {
			asker = w.nodes[asker].parent
		}
		if asker == none {
			w.settle(id, stranded)
			return
		}
		children = []int32{asker}
	}
	if len(children) == 0 {
		w.settle(id, discarded)
		return
	}
	w.tuples.Remove(id)
	for i, child := range children {
		if i > 0 {
			w.stats.create(&t)
		}
		w.transmit(t, &w.machines[t.node].down, w.kindOf(t.node).Downlink, child, child)
	}
}

// transmit sends a tuple over the link between the node lower and its parent.
func (w *world) transmit(t tuple, by *engine.Transmitter, bandwidth engine.Bandwidth, lower, to int32) {
	size := float64(t.edge.Size)
	begins, ends := by.Send(w.Now, bandwidth.Time(size))
	latency, gets := w.kindOf(lower).Uplink.Cross(w.links)
	if begins >= w.WarmUp && begins < w.Duration {
		w.stats.byteSeconds += size * engine.Seconds(latency)
		w.stats.bytes += size
	}
	if !gets && begins < w.Duration {
		w.stats.count(&t, lost)
		return
	}
	t.node, t.network = to, t.network+ends+latency-w.Now
	w.launch(&t, ends+latency, arrives)
}

func (w *world) execute(id, lane int32) {
	t := w.tuples.At(id)
	if w.gathers[t.edge.to] && !t.edge.Down {
		w.hear(t)
	}
	w.endLaps(t)
	t.started = w.Now
	m := &w.machines[t.node]
	m.Node.Carry(float64(t.edge.Size))
	m.Start(int(lane), id, t.edge.Length, 1)
}

func (w *world) finish(id int32) {
	t := *w.tuples.At(id)
	w.settle(id, executed)
	if t.counted {
		w.stats.execution[t.edge.number].Add(w.Now - t.started)
	}
	if len(t.edge.effects) == 0 {
		return
	}
	t.origin, t.history = t.node, &visit{int32(t.edge.to), t.node, t.history}
	for _, e := range t.edge.effects {
		w.emit(e, t, handOff, 0)
	}
}

func (w *world) endLaps(t *tuple) {
	for l := t.laps; l != nil; l = l.earlier {
		if !l.done && slices.Contains(t.edge.ends, l.loop) && l.passed(w.between[l.loop], t.history) {
			if l.done = true; l.began >= w.WarmUp {
				w.stats.delay[l.loop].Add(w.Now - l.began)
				w.stats.network[l.loop].Add(t.network - l.network)
			}
		}
	}
}
