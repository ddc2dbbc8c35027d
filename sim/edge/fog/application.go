package fog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// MaxEdges limits the modules, the edges and the loops of an application.
const MaxEdges = 1000

// An application has the checked modules, edges and loops. Modules, sensor types and actuator types
// are known by their indexes in the three lists of names.
type application struct {
	modules   engine.Names
	sensors   engine.Names
	actuators engine.Names
	// pins[module][kind] says that every node of that kind holds the module. A module without pins has nil.
	pins  [][]bool
	edges []edge
	// order has the edges sorted so that causes come before their effects.
	order []*edge
	loops []Loop
	// between has, for each loop, the modules between its first and its last stop.
	between [][]int
	// peripherals has an element for each kind of node.
	peripherals []peripherals
	// countsSenders is true for each module that has an upward periodic edge. Such an edge
	// sends one tuple for each instance that the module has heard from.
	countsSenders []bool
}

// An edge is a checked Edge.
type edge struct {
	Edge
	// number is the edge's index in application.edges.
	number int
	// from is the module at which the edge starts. If it is none, the edge starts at the type sensor.
	from, sensor int
	// to is the module at which the edge ends. If it is none, the edge ends at the type actuator.
	to, actuator int
	// chance is the selectivity.
	chance float64
	// effects are the edges on which a module may send when it finishes one of this edge's tuples.
	effects []*edge
	// starts and ends are the loops of which this edge is the first or the last step.
	starts, ends []int
}

// peripherals are the sensors and actuators of a kind of node.
type peripherals struct {
	sensors []sensor
	// actuators has, for each type, the latency of the node's first actuator of that type, or none.
	actuators []time.Duration
}

// A sensor is a Sensor with the edges that start at its type.
type sensor struct {
	Sensor
	edges []*edge
}

func compileApplication(s Spec, kinds []kind) (*application, error) {
	a := &application{loops: s.Loops, countsSenders: make([]bool, len(s.Modules))}
	switch {
	case len(s.Modules) == 0 || len(s.Edges) == 0:
		return nil, errors.New("give the application as modules and edges")
	case max(len(s.Modules), len(s.Edges), len(s.Loops)) > MaxEdges:
		return nil, fmt.Errorf("the application has more modules, edges or loops than the limit of %d", MaxEdges)
	}
	for _, k := range kinds { // A type may come more than once, so Declare's errors are ignored.
		for _, s := range k.Sensors {
			_ = a.sensors.Declare(s.Type)
		}
		for _, actuator := range k.Actuators {
			_ = a.actuators.Declare(actuator.Type)
		}
	}
	if err := engine.CheckEach("modules", s.Modules, func(m Module) error { return a.addModule(m, kinds) }); err != nil {
		return nil, err
	}
	if err := engine.CheckEach("edges", s.Edges, a.addEdge); err != nil {
		return nil, err
	}
	if err := a.checkTypes(); err != nil {
		return nil, err
	}
	if err := a.linkEdges(); err != nil {
		return nil, err
	}
	if err := a.sortEdges(); err != nil {
		return nil, err
	}
	if err := a.markLoops(); err != nil {
		return nil, err
	}
	for _, k := range kinds {
		a.peripherals = append(a.peripherals, a.peripheralsOf(k))
	}
	return a, nil
}

func (a *application) addModule(m Module, kinds []kind) error {
	_, isSensor := a.sensors.Find(m.Name)
	_, isActuator := a.actuators.Find(m.Name)
	if isSensor || isActuator {
		return fmt.Errorf("%.60q is also the type of a sensor or actuator, so an edge could mean either", m.Name)
	}
	if err := a.modules.Declare(m.Name); err != nil {
		return err
	}
	pins, err := matchKinds(kinds, m.Pin)
	a.pins = append(a.pins, pins)
	return strict.At("pin", err)
}

// findEndpoint looks a name up among the modules, and then among the given types. One of the two indexes is none.
func (a *application) findEndpoint(name string, types *engine.Names) (module, peripheral int, err error) {
	if i, ok := a.modules.Find(name); ok {
		return i, none, nil
	}
	if i, ok := types.Find(name); ok {
		return none, i, nil
	}
	_, err = engine.Choose(name, slices.Concat(a.modules.List, types.List)...)
	return none, none, err
}

// addEdge checks an edge, and finds its two ends.
func (a *application) addEdge(spec Edge) error {
	e := edge{Edge: spec, number: len(a.edges), chance: 1}
	if spec.Selectivity != nil {
		e.chance = float64(*spec.Selectivity)
	}
	var err error
	if e.from, e.sensor, err = a.findEndpoint(e.From, &a.sensors); err != nil {
		return strict.At("from", err)
	}
	if e.to, e.actuator, err = a.findEndpoint(e.To, &a.actuators); err != nil {
		return strict.At("to", err)
	}
	caused := len(e.Per) > 0
	periodic := e.Every != 0
	switch {
	case e.sensor != none && (caused || periodic):
		return errors.New("an edge from a sensor takes neither per nor every: the sensor sets its pace")
	case e.sensor != none:
		e.Tuple = cmp.Or(e.Tuple, e.From)
	case caused == periodic:
		return errors.New("give either per, the tuples that cause this one, or every, its period")
	}
	e.Down = e.Down || e.actuator != none
	if periodic && !e.Down {
		a.countsSenders[e.from] = true
	}
	a.edges = append(a.edges, e)
	return strict.FirstError(
		engine.CheckNotNegative("length", e.Length),
		engine.CheckNotNegative("size", float64(e.Size)),
		engine.CheckRange("selectivity", engine.Share(e.chance), 0, 1),
		engine.CheckDuration("every", cmp.Or(e.Every, engine.MaxDuration), shortestInterval),
	)
}

// checkTypes refuses sensors and actuators that no edge uses. A misspelt type would otherwise
// silently take them out of the results.
func (a *application) checkTypes() error {
	for i, name := range a.sensors.List {
		if !slices.ContainsFunc(a.edges, func(e edge) bool { return e.sensor == i }) {
			return strict.Errorf("edges", "none starts at the sensors of type %.60q: add one, or mend or remove those sensors", name)
		}
	}
	actuating := slices.ContainsFunc(a.edges, func(e edge) bool { return e.actuator != none })
	for i, name := range a.actuators.List {
		if actuating && !slices.ContainsFunc(a.edges, func(e edge) bool { return e.actuator == i }) {
			return strict.Errorf("edges", "none ends at the actuators of type %.60q: add one, or mend or remove those actuators", name)
		}
	}
	return nil
}

// linkEdges gives each edge its effects.
func (a *application) linkEdges() error {
	var tuples engine.Names
	if err := engine.CheckEach("edges", a.edges, func(e edge) error { return strict.At("tuple", tuples.Declare(e.Tuple)) }); err != nil {
		return err
	}
	return engine.CheckEach("edges", a.edges, func(e edge) error {
		return engine.CheckEach("per", e.Per, func(name string) error {
			i, err := tuples.Lookup(name)
			if err != nil {
				return fmt.Errorf("the tuple %w", err)
			}
			cause := &a.edges[i]
			if cause.to != e.from {
				return fmt.Errorf("%s goes to %s, so it cannot make %s send anything", cause.Tuple, cause.To, e.From)
			}
			cause.effects = append(cause.effects, &a.edges[e.number])
			return nil
		})
	})
}

// sortEdges sets a.order by a topological sort, and refuses causes that form a cycle.
func (a *application) sortEdges() error {
	waiting := make([]int, len(a.edges)) // for each edge, its causes that are not in a.order yet
	for i := range a.edges {
		waiting[i] = len(a.edges[i].Per)
		if waiting[i] == 0 {
			a.order = append(a.order, &a.edges[i])
		}
	}
	for i := 0; i < len(a.order); i++ {
		for _, effect := range a.order[i].effects {
			waiting[effect.number]--
			if waiting[effect.number] == 0 {
				a.order = append(a.order, effect)
			}
		}
	}
	if i := slices.IndexFunc(waiting, func(n int) bool { return n > 0 }); i >= 0 {
		return strict.Errorf(fmt.Sprintf("edges[%d].per", i), "the causes of %s run in a circle", a.edges[i].Tuple)
	}
	return nil
}

func (a *application) peripheralsOf(k kind) peripherals {
	f := peripherals{actuators: slices.Repeat([]time.Duration{none}, len(a.actuators.List))}
	for _, actuator := range slices.Backward(k.Actuators) { // Going backwards lets the first of each type win.
		i, _ := a.actuators.Find(actuator.Type)
		f.actuators[i] = time.Duration(actuator.Latency)
	}
	for _, spec := range k.Sensors {
		s := sensor{Sensor: spec}
		i, _ := a.sensors.Find(s.Type)
		for _, e := range a.order {
			if e.sensor == i {
				s.edges = append(s.edges, e)
			}
		}
		f.sensors = append(f.sensors, s)
	}
	return f
}
