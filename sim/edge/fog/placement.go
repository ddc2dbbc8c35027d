package fog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// A layout says which modules each node holds. A node has at most one instance of a module, which
// serves everything below it.
type layout struct {
	width  int     // modules
	places []place // by node, then module
}

type place struct {
	held, pinned bool
	demand       float64 // MIPS, as edge-ward placement reckons them
}

func (l *layout) at(n int32, module int) *place { return &l.places[int(n)*l.width+module] }

func (l *layout) demand(n int32) (sum float64) {
	for m := range l.width {
		sum += l.at(n, m).demand
	}
	return sum
}

// compilePlacement returns a function that lays the application out on a tree.
func (a *application) compilePlacement(p Placement, kinds []kind) (func(*tree) *layout, error) {
	pins, edgeWard := slices.Clone(a.pins), false
	if len(p.Modules) == 0 {
		i, err := engine.Choose(p.Name, "edge_ward", "cloud_only")
		if err != nil {
			return nil, fmt.Errorf("the placement %w; one of your own needs modules", err)
		}
		edgeWard = i == 0
	}
	for _, name := range slices.Sorted(maps.Keys(p.Modules)) {
		m, err := a.modules.Need(name)
		if err == nil {
			pins[m], err = match(kinds, p.Modules[name])
		}
		if err != nil {
			return nil, strict.At("modules."+name, err)
		}
	}
	return func(t *tree) *layout {
		l := &layout{width: len(pins), places: make([]place, len(t.nodes)*len(pins))}
		for m, pin := range pins {
			for n := range int32(len(t.nodes)) {
				if pin != nil && pin[t.nodes[n].kind] {
					*l.at(n, m) = place{held: true, pinned: true}
				}
			}
			if pin == nil && !edgeWard {
				l.at(root, m).held = true
			}
		}
		if edgeWard {
			placeEdgeWard(a, t, l)
		}
		return l
	}, nil
}

// census counts the instances of each module on each kind of node.
func (s *system) census() map[string]map[string]int {
	all := map[string]map[string]int{}
	for m, name := range s.modules.List {
		all[name] = map[string]int{}
		for n := range int32(len(s.nodes)) {
			if s.at(n, m).held {
				all[name][s.kindOf(n).Name]++
			}
		}
	}
	return all
}

// overbooked warns of each kind of node on which the placement had to put more than fits.
func (s *system) overbooked() (warnings []string) {
	warned := make([]bool, len(s.kinds))
	for n := range int32(len(s.nodes)) {
		if k, demand := s.kindOf(n), s.demand(n); !fits(demand, k) && !warned[s.nodes[n].kind] {
			warned[s.nodes[n].kind] = true
			warnings = append(warnings, fmt.Sprintf("%s is asked for %.0f MIPS and has %g, so its work will pile up", k.Name, demand, k.Capacity()))
		}
	}
	return warnings
}

func fits(demand float64, k *kind) bool { return demand <= k.Capacity()*(1+1e-9) }
