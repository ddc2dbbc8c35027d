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
	// moduleCount is the number of modules.
	moduleCount int
	// instances has a row for each node, with an element for each module.
	instances []instance
}

// An instance is one module on one node. It exists only if present is true.
type instance struct {
	present, pinned bool
	// demand is the MIPS that edge-ward placement expects the instance to need.
	demand float64
}

func (l *layout) at(n int32, module int) *instance { return &l.instances[int(n)*l.moduleCount+module] }

// demand returns the MIPS that are booked on a node.
func (l *layout) demand(n int32) (sum float64) {
	for m := range l.moduleCount {
		sum += l.at(n, m).demand
	}
	return sum
}

// compilePlacement returns a function that lays the application out on a tree.
func (a *application) compilePlacement(p Placement, kinds []kind) (func(*tree) *layout, error) {
	pins := slices.Clone(a.pins)
	edgeWard := false
	if len(p.Modules) == 0 {
		i, err := engine.Choose(p.Name, "edge_ward", "cloud_only")
		if err != nil {
			return nil, fmt.Errorf("the placement %w; one of your own needs modules", err)
		}
		edgeWard = i == 0
	}
	for _, name := range slices.Sorted(maps.Keys(p.Modules)) {
		m, err := a.modules.Lookup(name)
		if err == nil {
			pins[m], err = matchKinds(kinds, p.Modules[name])
		}
		if err != nil {
			return nil, strict.At("modules."+name, err)
		}
	}
	return func(t *tree) *layout {
		l := &layout{moduleCount: len(pins), instances: make([]instance, len(t.nodes)*len(pins))}
		for m, pin := range pins {
			for n := range int32(len(t.nodes)) {
				if pin != nil && pin[t.nodes[n].kind] {
					*l.at(n, m) = instance{present: true, pinned: true}
				}
			}
			if pin == nil && !edgeWard {
				l.at(root, m).present = true
			}
		}
		if edgeWard {
			placeEdgeWard(a, t, l)
		}
		return l
	}, nil
}

// countInstances counts the instances of each module on each kind of node.
func (s *system) countInstances() map[string]map[string]int {
	all := map[string]map[string]int{}
	for m, name := range s.modules.List {
		all[name] = map[string]int{}
		for n := range int32(len(s.nodes)) {
			if s.at(n, m).present {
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
		k := s.kindOf(n)
		demand := s.demand(n)
		if fits(demand, k) || warned[s.nodes[n].kind] {
			continue
		}
		warned[s.nodes[n].kind] = true
		warning := fmt.Sprintf("%s is asked for %.0f MIPS and has %g, so its work will pile up", k.Name, demand, k.Capacity())
		warnings = append(warnings, warning)
	}
	return warnings
}

// fits reports whether a node of the kind has the MIPS for a demand, allowing for rounding.
func fits(demand float64, k *kind) bool { return demand <= k.Capacity()*(1+1e-9) }
