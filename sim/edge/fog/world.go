package fog

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
)

// The kinds of event.
const (
	sensorEvent   engine.Kind = iota // a sensor emits; the id is the source
	periodicEvent                    // a periodic edge is due; the id is the source
	arrivalEvent                     // a tuple reaches a node; the id is the tuple
	actuatorEvent                    // a tuple reaches an actuator; the id is the tuple
	wakeEvent                        // a node may have finished tuples; the id is the node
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

// A world is the state of one run.
type world struct {
	*system
	*engine.Engine
	intervals, selection, links *rand.Rand

	machines []machine // by node
	// lanes is laid out like layout.instances. It has each instance's lane in its node's processor, or none.
	lanes   []int32
	groups  []*engine.Group // by kind of node
	sources []source
	tuples  engine.Slab[tuple]
	// finished is a buffer that is reused.
	finished []int32

	// senders is the set of instances that each instance has heard from.
	senders map[sender]bool
	// senderCounts counts those instances by their module. Its keys leave fromNode zero.
	senderCounts map[sender]int
	stats        stats
}

// A machine is a node's processor, and its transmitters towards its parent and its children.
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

// A sender is an instance that has sent an upward tuple, together with the instance that got the tuple.
type sender struct{ toNode, toModule, fromModule, fromNode int32 }

// run simulates the case once.
func (s *system) run(ctx context.Context, o engine.Options) (*engine.Record, error) {
	e := engine.New(o)
	w := &world{
		system:       s,
		Engine:       e,
		intervals:    e.Stream(0),
		selection:    e.Stream(1),
		links:        e.Stream(2),
		machines:     make([]machine, len(s.nodes)),
		lanes:        make([]int32, len(s.instances)),
		senders:      map[sender]bool{},
		senderCounts: map[sender]int{},
		stats: stats{
			execution: make([]engine.Mean, len(s.edges)),
			delay:     make([]engine.Mean, len(s.loops)),
			network:   make([]engine.Mean, len(s.loops)),
		},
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
	k := w.nodes[n].kind
	var lanes int32
	for m := range w.moduleCount {
		*w.lane(n, m) = none
		if w.at(n, m).present {
			*w.lane(n, m) = lanes
			lanes++
		}
	}
	w.machines[n].Processor = w.NewProcessor(w.groups[k].Add(w.kinds[k].design), w.kinds[k].CPU, int(lanes), wakeEvent, n)
	for i := range w.peripherals[k].sensors {
		s := &w.peripherals[k].sensors[i]
		w.At(time.Duration(w.start)+w.interval(s), sensorEvent, int32(len(w.sources)))
		w.sources = append(w.sources, source{node: n, sensor: s})
	}
	for _, e := range w.order {
		if e.Every > 0 && w.at(n, e.from).present {
			w.At(time.Duration(e.Every), periodicEvent, int32(len(w.sources)))
			w.sources = append(w.sources, source{node: n, edge: e})
		}
	}
}

func (w *world) lane(n int32, module int) *int32 { return &w.lanes[int(n)*w.moduleCount+module] }

// interval draws the time until a sensor next emits.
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
	case sensorEvent:
		s := w.sources[id]
		latency := time.Duration(s.sensor.Latency)
		for _, e := range s.sensor.edges {
			w.emit(e, tuple{node: s.node, origin: s.node}, latency, latency)
		}
		w.After(w.interval(s.sensor), sensorEvent, id)
	case periodicEvent:
		w.fire(w.sources[id])
		w.After(time.Duration(w.sources[id].edge.Every), periodicEvent, id)
	case arrivalEvent:
		w.route(id)
	case actuatorEvent:
		w.endPassages(w.tuples.At(id))
		w.endTuple(id, actuated)
	case wakeEvent:
		w.finished = w.machines[id].Wake(w.finished[:0])
		for _, done := range w.finished {
			w.finish(done)
		}
	}
}

// EndWarmUp implements engine.Model. It has nothing to do, since tuples and passages count by the time at which they began.
func (w *world) EndWarmUp() {}

// fire sends the tuples of a periodic edge. A downward edge sends one. An upward edge sends one for each
// instance that its module has heard from, counting only the sending module that has most instances.
func (w *world) fire(s source) {
	count := 1
	if !s.edge.Down {
		count = 0
		for from := none; from < w.moduleCount; from++ { // none stands for sensors.
			count = max(count, w.senderCounts[sender{toNode: s.node, toModule: int32(s.edge.from), fromModule: int32(from)}])
		}
	}
	history := &visit{module: int32(s.edge.from), node: s.node}
	for range count {
		w.emit(s.edge, tuple{node: s.node, origin: s.node, history: history}, handOff, 0)
	}
}

// recordSender records the sender of an upward tuple that is about to execute.
func (w *world) recordSender(t *tuple) {
	s := sender{toNode: t.node, toModule: int32(t.edge.to), fromModule: int32(t.edge.from), fromNode: t.origin}
	if !w.senders[s] {
		w.senders[s] = true
		s.fromNode = 0
		w.senderCounts[s]++
	}
}
