package fog

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// The kinds of event, and what their ids are.
const (
	senses   engine.Kind = iota // a source
	fires                       // a source
	arrives                     // a tuple, at a node
	actuates                    // a tuple, at an actuator
	wakes                       // a node
)

// handOff is how long a module's output takes to reach the router of its own node.
const handOff = 100 * time.Microsecond

// A system is one case, which its runs share and none changes.
type system struct {
	*tree
	*application
	*layout
	start  engine.Duration
	routed bool
}

// A world is one run.
type world struct {
	*system
	*engine.Engine
	intervals, selection, links *rand.Rand

	machines []machine // by node
	lanes    []int32   // by node, then module: its lane in the node's processor, or none
	groups   []*engine.Group
	sources  []source
	tuples   engine.Slab[tuple]
	finished []int32 // reused

	senders map[sender]bool
	crowds  map[sender]int // without the sending node
	stats   stats
}

type machine struct {
	engine.Processor
	up, down engine.Transmitter
}

// A source is a sensor, or a periodic edge on one instance of its module.
type source struct {
	node   int32
	sensor *sensor
	edge   *edge
}

// A sender is an instance that has sent an upward tuple to another.
type sender struct{ toNode, toModule, fromModule, fromNode int32 }

func (s *system) run(ctx context.Context, o engine.Options) (*engine.Record, error) {
	e := engine.New(o)
	w := &world{
		system: s, Engine: e, intervals: e.Stream(0), selection: e.Stream(1), links: e.Stream(2),
		machines: make([]machine, len(s.nodes)), lanes: make([]int32, len(s.places)),
		senders: map[sender]bool{}, crowds: map[sender]int{},
		stats: stats{execution: make([]engine.Mean, len(s.edges)), delay: make([]engine.Mean, len(s.loops)), network: make([]engine.Mean, len(s.loops))},
	}
	for _, k := range s.kinds {
		w.groups = append(w.groups, &engine.Group{Name: k.Name})
	}
	for n := range int32(len(s.nodes)) {
		w.build(n)
	}
	if err := e.Run(ctx, w, w.groups); err != nil {
		return nil, err
	}
	return w.record(), nil
}

// build makes a node's machine, and starts its sources.
func (w *world) build(n int32) {
	k, lanes := w.nodes[n].kind, int32(0)
	for m := range w.width {
		*w.lane(n, m) = none
		if w.at(n, m).held {
			*w.lane(n, m) = lanes
			lanes++
		}
	}
	w.machines[n].Processor = w.NewProcessor(w.groups[k].Add(w.kinds[k].design), w.kinds[k].CPU, int(lanes), wakes, n)
	for i := range w.fitted[k].sensors {
		s := &w.fitted[k].sensors[i]
		w.At(time.Duration(w.start)+w.interval(s), senses, int32(len(w.sources)))
		w.sources = append(w.sources, source{node: n, sensor: s})
	}
	for _, e := range w.order {
		if e.Every > 0 && w.at(n, e.from).held {
			w.At(time.Duration(e.Every), fires, int32(len(w.sources)))
			w.sources = append(w.sources, source{node: n, edge: e})
		}
	}
}

func (w *world) lane(n int32, module int) *int32 { return &w.lanes[int(n)*w.width+module] }

func (w *world) interval(s *sensor) time.Duration {
	interval := float64(s.Every)
	switch {
	case s.Deviation > 0:
		interval += w.intervals.NormFloat64() * float64(s.Deviation)
	case s.Jitter > 0:
		interval += (2*w.intervals.Float64() - 1) * float64(s.Jitter)
	}
	return max(time.Duration(interval), shortestInterval)
}

// Handle implements engine.Model.
func (w *world) Handle(kind engine.Kind, id int32) {
	switch kind {
	case senses:
		s := w.sources[id]
		latency := time.Duration(s.sensor.Latency)
		for _, e := range s.sensor.edges {
			w.emit(e, tuple{node: s.node, origin: s.node}, latency, latency)
		}
		w.After(w.interval(s.sensor), senses, id)
	case fires:
		w.fire(w.sources[id])
		w.After(time.Duration(w.sources[id].edge.Every), fires, id)
	case arrives:
		w.route(id)
	case actuates:
		w.endLaps(w.tuples.At(id))
		w.settle(id, actuated)
	case wakes:
		w.finished = w.machines[id].Wake(w.finished[:0])
		for _, done := range w.finished {
			w.finish(done)
		}
	}
}

// Warm implements engine.Model. Tuples and laps know by their age whether they count.
func (w *world) Warm() {}

// fire sends one tuple down, or one up for each instance below that this one has heard from.
func (w *world) fire(s source) {
	count := 1
	if !s.edge.Down {
		count = 0
		for from := none; from < w.width; from++ {
			count = max(count, w.crowds[sender{toNode: s.node, toModule: int32(s.edge.from), fromModule: int32(from)}])
		}
	}
	history := &visit{module: int32(s.edge.from), node: s.node}
	for range count {
		w.emit(s.edge, tuple{node: s.node, origin: s.node, history: history}, handOff, 0)
	}
}

func (w *world) hear(t *tuple) {
	s := sender{t.node, int32(t.edge.to), int32(t.edge.from), t.origin}
	if !w.senders[s] {
		w.senders[s] = true
		s.fromNode = 0
		w.crowds[s]++
	}
}
