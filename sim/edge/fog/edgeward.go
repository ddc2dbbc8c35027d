package fog

import (
	"slices"
	"time"
)

// An edgeWard puts each module as near the leaves as its demand for CPU allows. It walks the path from each
// leaf to the root, and places a module once everything that must lie below that module has been placed.
//
// iFogSim's version loses track of the load that it moves, and so overbooks nodes or loses modules.
// Here a moved module takes all its demand with it, and the root takes what fits nowhere.
type edgeWard struct {
	*application
	*tree
	*layout
	// visited is true for each node whose sensors' load an earlier walk has booked.
	visited []bool

	// The fields below describe the current walk, from its leaf up to the node that it has reached.

	// rates has the tuples a second on each edge.
	rates []float64
	// placed is true for each module that has its node on this path.
	placed []bool
	// hasSensor and hasActuator are true for each type that the path has.
	hasSensor, hasActuator []bool
}

// placeEdgeWard adds the modules that have no pins to a layout.
func placeEdgeWard(a *application, t *tree, l *layout) {
	p := &edgeWard{
		application: a,
		tree:        t,
		layout:      l,
		visited:     make([]bool, len(t.nodes)),
		rates:       make([]float64, len(a.edges)),
		placed:      make([]bool, l.moduleCount),
		hasSensor:   make([]bool, len(a.sensors.List)),
		hasActuator: make([]bool, len(a.actuators.List)),
	}
	// A module that needs something which a path lacks is never placed on that path. The root takes such a
	// module if the path has work for it, or if it is nowhere else. That happens only after all the walks,
	// because an instance on the root would draw the later paths to the root as well.
	unplacedDemand := make([]float64, l.moduleCount)
	placedAnywhere := make([]bool, l.moduleCount)
	for leaf := range int32(len(t.nodes)) {
		if len(t.nodes[leaf].children) > 0 {
			continue
		}
		p.walk(leaf)
		for m, placed := range p.placed {
			if placed {
				placedAnywhere[m] = true
			} else {
				unplacedDemand[m] += p.need(m)
			}
		}
	}
	for m, pin := range a.pins {
		if pin == nil && (unplacedDemand[m] > 0 || !placedAnywhere[m]) {
			l.at(root, m).present = true
			l.at(root, m).demand += unplacedDemand[m]
		}
	}
}

// walk goes from a leaf to the root, and places each module on the first node that can take it.
func (p *edgeWard) walk(leaf int32) {
	clear(p.rates)
	clear(p.placed)
	clear(p.hasSensor)
	clear(p.hasActuator)
	for n := leaf; n != none; n = p.nodes[n].parent {
		p.visit(n)
		m := 0
		for m < p.moduleCount {
			if !p.placed[m] && p.ready(m) && p.tryPlace(m, n) {
				p.placed[m] = true
				m = 0 // Start again, since an earlier module may be ready now.
			} else {
				m++
			}
		}
	}
}

// visit adds a node's sensors and actuators to the path, and works out the rates that follow from them.
func (p *edgeWard) visit(n int32) {
	attached := p.peripherals[p.nodes[n].kind]
	for i, latency := range attached.actuators {
		if latency != none {
			p.hasActuator[i] = true
		}
	}
	for _, s := range attached.sensors {
		for _, e := range s.edges {
			p.hasSensor[e.sensor] = true
			if !p.visited[n] {
				p.rates[e.number] += e.chance / time.Duration(s.Every).Seconds()
			}
		}
	}
	p.visited[n] = true

	// The rates of all other edges are computed afresh: first the periodic edges, and then the effects in order.
	for _, e := range p.order {
		if e.Every > 0 {
			p.rates[e.number] = e.chance / time.Duration(e.Every).Seconds()
		} else if e.sensor == none {
			p.rates[e.number] = 0
		}
	}
	for _, e := range p.order {
		for _, effect := range e.effects {
			p.rates[effect.number] += p.rates[e.number] * effect.chance
		}
	}
}

// need returns the MIPS that this path asks of a module.
func (p *edgeWard) need(module int) (mips float64) {
	for _, e := range p.order {
		if e.to == module {
			mips += p.rates[e.number] * e.Length
		}
	}
	return mips
}

// ready reports whether everything that must lie below a module is on the path so far.
func (p *edgeWard) ready(module int) bool {
	return !slices.ContainsFunc(p.order, func(e *edge) bool { return p.waitsFor(module, e) })
}

// waitsFor reports whether an edge joins a module to something that must lie below it, and that the path still lacks.
func (p *edgeWard) waitsFor(module int, e *edge) bool {
	switch {
	case e.from == e.to:
		return false
	case e.to == module && e.sensor != none:
		return !p.hasSensor[e.sensor]
	case e.to == module && !e.Down:
		return !p.placed[e.from]
	case e.from == module && e.actuator != none:
		return !p.hasActuator[e.actuator]
	case e.from == module && e.Down:
		return !p.placed[e.to]
	default:
		return false
	}
}

// tryPlace books a module's need on a node. It returns false to leave the module for a node further up:
// if one of those already has an instance, or if this node has no room for a new instance.
func (p *edgeWard) tryPlace(module int, n int32) bool {
	here := p.at(n, module)
	need := p.need(module)
	if !here.present {
		for above := p.nodes[n].parent; above != none; above = p.nodes[above].parent {
			if p.at(above, module).present {
				return false
			}
		}
		if n != root && !fits(p.demand(n)+need, p.kindOf(n)) {
			return false
		}
	}
	here.present = true
	here.demand += need
	p.moveUp(module, n)
	return true
}

// moveUp moves a module up from an overbooked node, until a node has room. The modules that it
// feeds go along, since upward tuples could not reach them from above. If any of them is pinned, all stay.
func (p *edgeWard) moveUp(module int, n int32) {
	for n != root && !fits(p.demand(n), p.kindOf(n)) {
		moving := []int{module}
		for i := 0; i < len(moving); i++ {
			if p.at(n, moving[i]).pinned {
				return
			}
			for _, e := range p.order {
				feedsHere := e.from == moving[i] && !e.Down && p.at(n, e.to).present
				if feedsHere && !slices.Contains(moving, e.to) {
					moving = append(moving, e.to)
				}
			}
		}
		parent := p.nodes[n].parent
		for _, m := range moving {
			from, to := p.at(n, m), p.at(parent, m)
			to.present = true
			to.demand += from.demand
			*from = instance{}
		}
		n = parent
	}
}
