package fog

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A tuple is a unit of data and work that travels along one edge.
type tuple struct {
	edge *edge
	// history lists the instances that the tuple descends from, the latest first.
	history *visit
	// passages lists the passages of loops that the tuple or its causes have begun.
	passages *passage
	// network is the time that the tuple and its causes have spent on links.
	network time.Duration
	// started is when the tuple began to execute.
	started time.Duration
	// node is where the tuple is, or the node that it is on its way to.
	node int32
	// origin is the node that made the tuple.
	origin int32
	// counted says that the tuple was made after the warm-up.
	counted bool
}

// A visit is an element of a tuple's history: one instance of a module. Tuples share visits, and never change them.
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

// A passage is one pass through a loop. All tuples that descend from the tuple that began it share it.
// The first of them to reach the loop's end by the loop's path finishes it.
type passage struct {
	loop  int
	began time.Duration
	done  bool
	// network and history are those of the first tuple when the passage began.
	network time.Duration
	history *visit
	earlier *passage
}

// followed reports whether a history has been through exactly these modules since the passage began.
func (l *passage) followed(modules []int, history *visit) bool {
	for _, module := range slices.Backward(modules) {
		if history == l.history || int(history.module) != module {
			return false
		}
		history = history.earlier
	}
	return history == l.history
}

// emit sends a tuple that inherits from t along an edge, if the edge's selectivity lets it. The tuple
// reaches the router of its node after wait. network is the part of wait that counts as time on a link.
func (w *world) emit(e *edge, t tuple, wait, network time.Duration) {
	if e.chance < 1 && w.selection.Float64() >= e.chance {
		return
	}
	t.edge = e
	t.counted = w.Now >= w.WarmUp
	for _, loop := range e.starts {
		t.passages = &passage{loop: loop, began: w.Now, network: t.network, history: t.history, earlier: t.passages}
	}
	t.network += network
	w.stats.create(&t)
	w.schedule(&t, w.Now+wait, arrivalEvent)
}

// schedule stores a copy of t, and schedules its next event. If that falls after the run, the tuple is
// counted as unfinished and not stored: behind a saturated link, most tuples are like that.
func (w *world) schedule(t *tuple, at time.Duration, kind engine.Kind) {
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

// endTuple counts a tuple's fate, and removes the tuple.
func (w *world) endTuple(id int32, f fate) {
	w.stats.count(w.tuples.At(id), f)
	w.tuples.Remove(id)
}

// route runs a tuple that has reached a node, or passes it on.
func (w *world) route(id int32) {
	t := w.tuples.At(id)
	if t.node == root && t.origin != root && w.Arrival != nil {
		w.Arrival(w.Now)
	}
	e := t.edge
	here := &w.nodes[t.node]
	if e.actuator != none {
		if latency := w.peripherals[here.kind].actuators[e.actuator]; latency != none {
			t.network += latency
			w.After(latency, actuatorEvent, id)
			return
		}
	} else if lane := *w.lane(t.node, e.to); lane != none {
		// A reply is only for the instance of the module that the tuple descends from.
		if asker := t.history.find(e.to); asker != none && asker != t.node {
			w.endTuple(id, discarded)
		} else {
			w.execute(id, lane)
		}
		return
	}
	switch {
	case !e.Down && t.node == root:
		w.endTuple(id, stranded)
	case !e.Down:
		w.tuples.Remove(id)
		w.transmit(*t, &w.machines[t.node].up, w.kindOf(t.node).Uplink.Bandwidth, t.node, here.parent)
	default:
		w.descend(id)
	}
}

// descend passes a tuple on to all the children of its node. With routed replies, it goes only to the child
// that leads to the instance that it answers.
func (w *world) descend(id int32) {
	t := *w.tuples.At(id)
	children := w.nodes[t.node].children
	if asker := t.history.find(t.edge.to); w.routed && asker != none {
		// Climb from the instance to its ancestor that is a child of this node.
		for asker != none && w.nodes[asker].parent != t.node {
			asker = w.nodes[asker].parent
		}
		if asker == none {
			w.endTuple(id, stranded)
			return
		}
		children = []int32{asker}
	}
	if len(children) == 0 {
		w.endTuple(id, discarded)
		return
	}
	w.tuples.Remove(id)
	for i, child := range children {
		if i > 0 { // CheckEach further copy counts as a new tuple.
			w.stats.create(&t)
		}
		w.transmit(t, &w.machines[t.node].down, w.kindOf(t.node).Downlink, child, child)
	}
}

// transmit sends a tuple to the node to, over the link between the node lower and its parent.
func (w *world) transmit(t tuple, by *engine.Transmitter, bandwidth engine.Bandwidth, lower, to int32) {
	size := float64(t.edge.Size)
	begins, ends := by.Send(w.Now, bandwidth.Time(size))
	latency, delivered := w.kindOf(lower).Uplink.DrawTransfer(w.links)
	if begins >= w.WarmUp && begins < w.Duration {
		w.stats.byteSeconds += size * engine.Seconds(latency)
		w.stats.bytes += size
	}
	if !delivered && begins < w.Duration {
		w.stats.count(&t, lost)
		return
	}
	t.node = to
	t.network += ends + latency - w.Now
	w.schedule(&t, ends+latency, arrivalEvent)
}

// execute starts a tuple's work in its module's lane.
func (w *world) execute(id, lane int32) {
	t := w.tuples.At(id)
	if w.countsSenders[t.edge.to] && !t.edge.Down {
		w.recordSender(t)
	}
	w.endPassages(t)
	t.started = w.Now
	m := &w.machines[t.node]
	m.Node.AddTraffic(float64(t.edge.Size))
	m.Start(int(lane), id, t.edge.Length, 1)
}

// finish ends a tuple whose work is done, and sends the tuples that it causes.
func (w *world) finish(id int32) {
	t := *w.tuples.At(id)
	w.endTuple(id, executed)
	if t.counted {
		w.stats.execution[t.edge.number].Add(w.Now - t.started)
	}
	if len(t.edge.effects) == 0 {
		return
	}
	t.origin = t.node
	t.history = &visit{module: int32(t.edge.to), node: t.node, earlier: t.history}
	for _, e := range t.edge.effects {
		w.emit(e, t, handOff, 0)
	}
}

// endPassages finishes and measures the passages whose last stop the tuple has just reached.
func (w *world) endPassages(t *tuple) {
	for l := t.passages; l != nil; l = l.earlier {
		if l.done || !slices.Contains(t.edge.ends, l.loop) || !l.followed(w.between[l.loop], t.history) {
			continue
		}
		l.done = true
		if l.began >= w.WarmUp {
			w.stats.delay[l.loop].Add(w.Now - l.began)
			w.stats.network[l.loop].Add(t.network - l.network)
		}
	}
}
