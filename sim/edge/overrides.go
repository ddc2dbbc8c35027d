package edge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simdc/deviceflow/sim/edge/engine"
	"github.com/simdc/deviceflow/sim/edge/fog"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// Overrides change a scenario for one call. Zero values change nothing.
type Overrides struct {
	Duration time.Duration
	Seed     *int64
	Repeats  int
	// Policies names policies or placements: the scenario's own, or built-in ones.
	Policies []string

	// These are only for offloading.
	Devices       []int
	Architectures []string
	AsPublished   bool

	// Counts is only for fog. It gives, by the name of a kind of node, how many such nodes each parent has.
	Counts map[string]int
}

// Override changes s. The result is checked when it runs.
func (s *Scenario) Override(o Overrides) error {
	if o.Duration != 0 {
		s.Duration = engine.Duration(o.Duration)
		s.Sample = 0 // The default step suits any duration.
	}
	s.Seed = cmp.Or(o.Seed, s.Seed)
	s.Repeats = cmp.Or(o.Repeats, s.Repeats)
	if s.Fog != nil {
		return o.applyToFog(s.Fog)
	}
	return o.applyToOffload(s.Offload)
}

func (o Overrides) applyToOffload(s *offload.Spec) error {
	if len(o.Counts) > 0 {
		return errors.New("counts are for the nodes of a fog scenario, and this one is of offloading")
	}
	if len(o.Devices) > 0 {
		s.Devices = o.Devices
	}
	s.AsPublished = s.AsPublished || o.AsPublished
	s.Architectures = pick(s.Architectures, o.Architectures, func(name *string) *string { return name })
	s.Policies = pick(s.Policies, o.Policies, func(p *offload.PolicySpec) *string { return &p.Name })
	return nil
}

func (o Overrides) applyToFog(s *fog.Spec) error {
	switch {
	case o.AsPublished:
		return errors.New("only EdgeCloudSim's model can run as published; a fog scenario always has the correct scheduler")
	case len(o.Devices) > 0 || len(o.Architectures) > 0:
		return errors.New("a fog scenario has no devices or architectures to choose: give the counts of its nodes")
	}
	var names []string
	for _, n := range s.Nodes {
		names = append(names, n.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Counts)) {
		i, err := engine.Choose(name, names...)
		if err != nil {
			return fmt.Errorf("the node %w", err)
		}
		s.Nodes[i].Count = []int{o.Counts[name]}
	}
	s.Placements = pick(s.Placements, o.Policies, func(p *fog.Placement) *string { return &p.Name })
	return nil
}

// pick returns the items with the given names, or all items if there are no names. For a name that no
// item has, it makes an item with only that name. nameOf points to an item's name.
func pick[T any](items []T, names []string, nameOf func(*T) *string) (picked []T) {
	if len(names) == 0 {
		return items
	}
	for _, name := range names {
		var item T
		*nameOf(&item) = name
		if i := slices.IndexFunc(items, func(known T) bool { return engine.SameName(*nameOf(&known), name) }); i >= 0 {
			item = items[i]
		}
		picked = append(picked, item)
	}
	return picked
}
