package fog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge/engine"
)

// Cases checks the spec, places the modules, and returns the sweep.
func (s Spec) Cases() ([]engine.Case, error) {
	if len(s.Placements) == 0 {
		s.Placements = []Placement{{Name: "edge_ward"}}
	}
	kinds, err := compileKinds(s.Nodes)
	if err != nil {
		return nil, err
	}
	app, err := compileApplication(s, kinds)
	if err != nil {
		return nil, err
	}
	replies, err := engine.Choose(cmp.Or(s.Replies, "flooded"), "flooded", "routed")
	if err != nil {
		return nil, strict.At("replies", err)
	}
	routed := replies == 1
	if err := engine.CheckDuration("start", s.Start, 0); err != nil {
		return nil, err
	}
	trees, err := buildTrees(kinds, len(app.modules.List), len(s.Placements))
	if err != nil {
		return nil, strict.At("nodes", err)
	}
	var cases []engine.Case
	var names engine.Names
	err = engine.CheckEach("placements", s.Placements, func(p Placement) error {
		if err := names.Declare(p.Name); err != nil {
			return err
		}
		layOut, err := app.compilePlacement(p, kinds)
		if err != nil {
			return err
		}
		for _, t := range trees {
			sys := &system{tree: t, application: app, layout: layOut(t), start: s.Start, routed: routed}
			cases = append(cases, engine.Case{
				Scenario:  t.shape(),
				Policy:    p.Name,
				Devices:   t.leaves,
				Placement: sys.countInstances(),
				Warnings:  sys.overbooked(),
				Run:       sys.run,
			})
		}
		return nil
	})
	return cases, err
}

// MaxPlaces limits nodes × modules, summed over a sweep.
const MaxPlaces = 20_000_000

// buildTrees makes a tree for each combination of counts.
func buildTrees(kinds []kind, modules, placements int) (trees []*tree, err error) {
	combinations := 1
	for _, k := range kinds {
		combinations *= len(k.Count)
		if combinations*placements > engine.MaxCases {
			return nil, fmt.Errorf("the counts make more cases than the limit of %d", engine.MaxCases)
		}
	}
	room := MaxPlaces / modules / placements // the nodes that the remaining trees may have
	for combination := range combinations {
		// The combination's number has a digit for each kind, which picks one of that kind's counts.
		counts := make([]int, len(kinds))
		rest := combination
		for i, k := range slices.Backward(kinds) {
			counts[i] = k.Count[rest%len(k.Count)]
			rest /= len(k.Count)
		}
		t, ok := buildTree(kinds, counts, room)
		if !ok {
			return nil, fmt.Errorf("nodes × modules × placements, over the whole sweep, is over the limit of %d", MaxPlaces)
		}
		trees = append(trees, t)
		room -= len(t.nodes)
	}
	return trees, nil
}

// shape names a tree by the counts that the scenario gives, as in 2×4.
func (t *tree) shape() string {
	var counts []string
	for i, k := range t.kinds {
		if k.counted {
			counts = append(counts, strconv.Itoa(t.counts[i]))
		}
	}
	if len(counts) == 0 {
		return fmt.Sprint(len(t.nodes), " nodes")
	}
	return strings.Join(counts, "×")
}
