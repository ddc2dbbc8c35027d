package fog

import (
	"slices"
	"time"
)

// An edgeWard puts each module as near the leaves as its demand for CPU allows. It walks from each
// leaf to the root, and settles a module once all that must lie below it has been settled.
//
// iFogSim's own loses track of the load that it moves, and so overbooks nodes or loses modules.
// Here a moved module takes all its demand with it, and the root takes what fits nowhere.
type edgeWard struct {
	*application
	*tree
	*layout
	counted []bool // by node: its sensors' load has been booked by an earlier walk

	// Of the present walk:
	rates               []float64 // tuples a second, by edge
	settled             []bool    // by module
	sensing, actuatable []bool    // by type
}

func placeEdgeWard(a *application, t *tree, l *layout) {
	p := &edgeWard{
		application: a, tree: t, layout: l, counted: make([]bool, len(t.nodes)),
		rates: make([]float64, len(a.edges)), settled: make([]bool, l.width),
		sensing: make([]bool, len(a.sensors.List)), actuatable: make([]bool, len(a.actuators.List)),
	}
	// A module that waits for something which a path lacks is never ready there. If it has work
	// from that path, or is nowhere else, the root takes it; but only at the end, or it would draw
	// later paths to the root as well.
	left, placed := make([]float64, l.width), make([]bool, l.width)
	for leaf := range int32(len(t.nodes)) {
		if len(t.nodes[leaf].children) > 0 {
			continue
		}
		p.walk(leaf)
		for m, settled := range p.settled {
			if placed[m] = placed[m] || settled; !settled {
				left[m] += p.need(m)
			}
		}
	}
	for m, pin := range a.pins {
		if pin == nil && (left[m] > 0 || !placed[m]) {
			l.at(root, m).held = true
			l.at(root, m).demand += left[m]
		}
	}
}

func (p *edgeWard) walk(leaf int32) {
	clear(p.rates)
	clear(p.settled)
	clear(p.sensing)
	clear(p.actuatable)
	for n := leaf; n != none; n = p.nodes[n].parent {
		p.reach(n)
		for m := 0; m < p.width; m++ {
			if !p.settled[m] && p.ready(m) && p.settle(m, n) {
				p.settled[m], m = true, -1 // which may have made an earlier one ready
			}
		}
	}
}

// reach takes in a node's sensors and actuators, and works out the rates that follow from them.
func (p *edgeWard) reach(n int32) {
	f := p.fitted[p.nodes[n].kind]
	for i, latency := range f.actuators {
		p.actuatable[i] = p.actuatable[i] || latency != none
	}
	for _, s := range f.sensors {
		for _, e := range s.edges {
			if p.sensing[e.sensor] = true; !p.counted[n] {
				p.rates[e.number] += e.chance / time.Duration(s.Every).Seconds()
			}
		}
	}
	p.counted[n] = true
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

func (p *edgeWard) ready(module int) bool {
	return !slices.ContainsFunc(p.order, func(e *edge) bool {
		switch {
		case e.from == e.to:
			return false
		case e.to == module && e.sensor != none:
			return !p.sensing[e.sensor]
		case e.to == module && !e.Down:
			return !p.settled[e.from]
		case e.from == module && e.actuator != none:
			return !p.actuatable[e.actuator]
		default:
			return e.from == module && e.Down && !p.settled[e.to]
		}
	})
}

// settle books a module's need on a node, or leaves it for one further up.
func (p *edgeWard) settle(module int, n int32) bool {
	here, need := p.at(n, module), p.need(module)
	if !here.held {
		for above := p.nodes[n].parent; above != none; above = p.nodes[above].parent {
			if p.at(above, module).held {
				return false
			}
		}
		if n != root && !fits(p.demand(n)+need, p.kindOf(n)) {
			return false
		}
	}
	here.held, here.demand = true, here.demand+need
	p.shift(module, n)
	return true
}

// shift moves a module up from a node that has no room for it, until one has. The modules that it
// feeds go along, since upward tuples could not reach them from above.
func (p *edgeWard) shift(module int, n int32) {
	for ; n != root && !fits(p.demand(n), p.kindOf(n)); n = p.nodes[n].parent {
		moving := []int{module}
		for i := 0; i < len(moving); i++ {
			if p.at(n, moving[i]).pinned {
				return
			}
			for _, e := range p.order {
				if e.from == moving[i] && !e.Down && p.at(n, e.to).held && !slices.Contains(moving, e.to) {
					moving = append(moving, e.to)
				}
			}
		}
		for _, m := range moving {
			from, to := p.at(n, m), p.at(p.nodes[n].parent, m)
			to.held, to.demand = true, to.demand+from.demand
			*from = place{}
		}
	}
}
