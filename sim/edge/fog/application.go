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

// An application is the checked modules, edges and loops.
type application struct {
	modules   engine.Names
	sensors   engine.Names // types
	actuators engine.Names // types
	pins      [][]bool     // by module, then kind of node; nil for a free module
	edges     []edge
	order     []*edge // causes before their effects
	loops     []Loop
	between   [][]int    // by loop: the modules between its first and last stop
	fitted    []fittings // by kind of node
	gathers   []bool     // by module: it has an upward periodic edge, so it counts its senders
}

type edge struct {
	Edge
	number           int
	from, to         int // modules, or none
	sensor, actuator int // types, or none
	chance           float64
	effects          []*edge // what finishing one of its tuples may send
	starts, ends     []int   // loops
}

// fittings are the sensors and actuators of a kind of node.
type fittings struct {
	sensors   []sensor
	actuators []time.Duration // the latency of the first of each type, or none
}

type sensor struct {
	Sensor
	edges []*edge
}

func compileApplication(s Spec, kinds []kind) (*application, error) {
	a := &application{loops: s.Loops, gathers: make([]bool, len(s.Modules))}
	switch {
	case len(s.Modules) == 0 || len(s.Edges) == 0:
		return nil, errors.New("give the application as modules and edges")
	case max(len(s.Modules), len(s.Edges), len(s.Loops)) > MaxEdges:
		return nil, fmt.Errorf("the application has more modules, edges or loops than the limit of %d", MaxEdges)
	}
	for _, k := range kinds { // a type may well come more than once
		for _, s := range k.Sensors {
			_ = a.sensors.Declare(s.Type)
		}
		for _, actuator := range k.Actuators {
			_ = a.actuators.Declare(actuator.Type)
		}
	}
	if err := engine.Each("modules", s.Modules, func(m Module) error { return a.addModule(m, kinds) }); err != nil {
		return nil, err
	}
	if err := engine.Each("edges", s.Edges, a.addEdge); err != nil {
		return nil, err
	}
	if err := cmp.Or(a.checkTypes(), a.linkEdges(), a.sortEdges(), a.markLoops()); err != nil {
		return nil, err
	}
	for _, k := range kinds {
		a.fitted = append(a.fitted, a.fit(k))
	}
	return a, nil
}

func (a *application) addModule(m Module, kinds []kind) error {
	_, isSensor := a.sensors.Find(m.Name)
	if _, isActuator := a.actuators.Find(m.Name); isSensor || isActuator {
		return fmt.Errorf("%.60q is also the type of a sensor or actuator, so an edge could mean either", m.Name)
	}
	pins, err := match(kinds, m.Pin)
	a.pins = append(a.pins, pins)
	return cmp.Or(a.modules.Declare(m.Name), strict.At("pin", err))
}

// end finds a module, or else a type among the given ones.
func (a *application) end(name string, types *engine.Names) (module, fitting int, err error) {
	if i, ok := a.modules.Find(name); ok {
		return i, none, nil
	}
	if i, ok := types.Find(name); ok {
		return none, i, nil
	}
	_, err = engine.Choose(name, slices.Concat(a.modules.List, types.List)...)
	return none, none, err
}

func (a *application) addEdge(spec Edge) error {
	e := edge{Edge: spec, number: len(a.edges), chance: float64(*cmp.Or(spec.Selectivity, new(engine.Share(1))))}
	var fromErr, toErr error
	e.from, e.sensor, fromErr = a.end(e.From, &a.sensors)
	e.to, e.actuator, toErr = a.end(e.To, &a.actuators)
	if err := cmp.Or(strict.At("from", fromErr), strict.At("to", toErr)); err != nil {
		return err
	}
	caused, periodic := len(e.Per) > 0, e.Every != 0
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
		a.gathers[e.from] = true
	}
	a.edges = append(a.edges, e)
	return cmp.Or(engine.NotNegative("length", e.Length), engine.NotNegative("size", float64(e.Size)),
		engine.Within("selectivity", engine.Share(e.chance), 0, 1), engine.Lasting("every", cmp.Or(e.Every, engine.MaxDuration), shortestInterval))
}

// checkTypes refuses sensors and actuators that the edges pass by: a misspelt type would otherwise
// take them out of the results without a word.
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
	if err := engine.Each("edges", a.edges, func(e edge) error { return strict.At("tuple", tuples.Declare(e.Tuple)) }); err != nil {
		return err
	}
	return engine.Each("edges", a.edges, func(e edge) error {
		return engine.Each("per", e.Per, func(name string) error {
			i, err := tuples.Need(name)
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

func (a *application) sortEdges() error {
	waiting := make([]int, len(a.edges))
	for i := range a.edges {
		if waiting[i] = len(a.edges[i].Per); waiting[i] == 0 {
			a.order = append(a.order, &a.edges[i])
		}
	}
	for i := 0; i < len(a.order); i++ {
		for _, effect := range a.order[i].effects {
			if waiting[effect.number]--; waiting[effect.number] == 0 {
				a.order = append(a.order, effect)
			}
		}
	}
	if i := slices.IndexFunc(waiting, func(n int) bool { return n > 0 }); i >= 0 {
		return strict.Errorf(fmt.Sprintf("edges[%d].per", i), "the causes of %s run in a circle", a.edges[i].Tuple)
	}
	return nil
}

func (a *application) fit(k kind) fittings {
	f := fittings{actuators: slices.Repeat([]time.Duration{none}, len(a.actuators.List))}
	for _, actuator := range slices.Backward(k.Actuators) {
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
