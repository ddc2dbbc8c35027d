package task

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/ray"
)

// checkResources checks what the task says of where it runs.
func (t *Task) checkResources() (err error) {
	switch b := t.Bundle; {
	case b.CPU != 0 && !(b.CPU >= 0.001 && b.CPU <= 1e6):
		return strict.Errorf("bundle.cpu", "must be from 0.001 to 1,000,000 cores, not %v", b.CPU)
	case b.GPU != 0 && !(b.GPU >= 0.001 && b.GPU <= 1e6):
		return strict.Errorf("bundle.gpu", "must be 0, or from 0.001 to 1,000,000 cards, not %v", b.GPU)
	case b.Memory != 0 && b.Memory < 1e6:
		return strict.Errorf("bundle.memory", "must be 1MB or more, not %v; write its unit, as in 2GB", b.Memory)
	case t.Ray != "":
		_, err = ray.ParseCluster(t.Ray)
	}
	if err != nil {
		return strict.At("ray", err)
	}
	// Whether there is a split does not depend on how large a machine is.
	grades, err := t.grades(func(e Entry) int { return e.perDevice() })
	if err == nil {
		_, err = BestSplit(grades)
	}
	return err
}

func (e *Entry) perDevice() int { return max(e.BundlesPerDevice, 1) }

// Cluster is empty for this machine.
func (t *Task) Cluster() ray.Cluster {
	if t.Ray == "" {
		return ""
	}
	c, _ := ray.ParseCluster(t.Ray) // it has been checked
	return c
}

// BundleResources returns the resources of n bundles.
func (t *Task) BundleResources(n int) ray.Resources {
	b, times := t.Bundle, float64(n)
	return ray.Resources{CPU: times * cmp.Or(b.CPU, 1), Memory: times * float64(cmp.Or(b.Memory, 1e9)), GPU: times * b.GPU}
}

// grades returns the fleet as alloc takes it. An entry that names no bundles gets what fallback says.
func (t *Task) grades(fallback func(Entry) int) ([]alloc.Grade, error) {
	grades := make([]alloc.Grade, len(t.Fleet))
	for i, e := range t.Fleet {
		g := alloc.Grade{
			Name: e.Grade, Devices: fleet.Sampled(t.Sample, e.Devices),
			Benchmark: e.BenchmarkPhones, Bundles: *cmp.Or(e.Bundles, new(fallback(e))), PerDevice: e.perDevice(), Phones: e.Phones,
			Times: alloc.Times{Logical: time.Duration(e.Times.Logical), Phone: time.Duration(e.Times.Phone), Startup: time.Duration(e.Times.Startup)},
		}
		if e.Logical != nil {
			logical, err := e.Logical.Of(max(g.Devices-g.Benchmark, 0))
			if err != nil {
				return nil, strict.Errorf(EntryKey(i)+".logical", "must be a number of devices, such as 200, or a share, such as 75%%, not %.40q", *e.Logical)
			}
			g.Logical = &logical
		}
		grades[i] = g
	}
	return grades, nil
}

// A Demand is what a task takes while it runs.
type Demand struct {
	Need    alloc.Amounts
	Slack   alloc.Slack   // what entries without bundles take only because it is there
	Cluster alloc.Amounts // the capacity of its Ray cluster, if it has one

	Grades []alloc.Grade
}

// Demand works out what the task takes of a machine with so much capacity, or of its Ray cluster.
func (t *Task) Demand(ctx context.Context, machine alloc.Amounts) (Demand, error) {
	if t.Ray == "" {
		return t.DemandWithin(machine)
	}
	nodes, err := t.Cluster().Nodes(ctx)
	if err != nil {
		return Demand{}, err
	}
	for i, e := range t.Fleet {
		if err := t.BundleResources(e.perDevice()).Check(); err != nil && (e.Bundles == nil || e.Slots() > 0) {
			return Demand{}, t.Locate(strict.At(EntryKey(i), err))
		}
		worker := t.Cluster().Amounts(t.BundleResources(e.perDevice()))
		fits := func(node ray.Resources) bool { return t.Cluster().Amounts(node).Covers(worker) }
		if (e.Bundles == nil || e.Slots() > 0) && !slices.ContainsFunc(nodes, fits) {
			return Demand{}, t.Locate(strict.Errorf(EntryKey(i), "none of the %d nodes of %s is large enough for one device, which needs %v",
				len(nodes), t.Cluster(), t.BundleResources(e.perDevice())))
		}
	}
	capacity := t.Cluster().Amounts(nodes...)
	d, err := t.DemandWithin(capacity)
	d.Cluster = capacity
	onCluster := maps.Clone(d.Need)
	maps.DeleteFunc(onCluster, func(r alloc.Resource, _ int64) bool { return r.Kind == alloc.Phones })
	if short := capacity.Lacks(onCluster); short != nil {
		return d, t.Locate(strict.Errorf("fleet", "could never fit, even alone: %w", short))
	}
	return d, err
}

// DemandWithin gives the entries that name no bundles what there is, but no more than their devices can use.
// A run calls it again with what it was granted, and then stays within that.
func (t *Task) DemandWithin(capacity alloc.Amounts) (Demand, error) {
	grades, err := t.grades(func(Entry) int { return 0 })
	d := Demand{Need: alloc.Amounts{}, Grades: grades}
	if err != nil {
		return d, t.Locate(err)
	}
	bundle, named := t.Cluster().Amounts(t.BundleResources(1)), 0
	var open []*alloc.Grade
	for i, e := range t.Fleet {
		if named += grades[i].Bundles; e.Bundles == nil {
			open = append(open, &grades[i])
		}
		d.Need.Add(alloc.Amounts{alloc.PhonesOf(e.Grade): int64(e.Phones + e.BenchmarkPhones)}, 1)
	}
	share := takeTurns
	if t.Ray != "" {
		share = divide
	}
	least := share(open, named, 0)
	total := share(open, named, capacity.Holds(bundle))
	if d.Need.Add(bundle, total); total > least {
		d.Slack = alloc.Slack{Bundle: bundle, Count: total - least}
	}
	return d, nil
}

// useful is how many bundles would play all of a grade's devices at once.
func useful(g *alloc.Grade) int { return g.Devices * g.PerDevice }

// give gives a grade the whole slots that are in so many bundles and of use to it, and at least one.
func give(g *alloc.Grade, bundles int) {
	g.Bundles = max(min(bundles, useful(g))/g.PerDevice, 1) * g.PerDevice
}

// takeTurns gives each open grade all of a machine that holds so many bundles, since they can share its cores.
// It returns what the task takes, with the bundles that other grades have named.
func takeTurns(open []*alloc.Grade, named, holds int) (total int) {
	total = named
	for _, g := range open {
		give(g, holds)
		total = max(total, g.Bundles)
	}
	return total
}

// divide is takeTurns for a cluster, where each job keeps its own bundles.
func divide(open []*alloc.Grade, named, holds int) (total int) {
	slices.SortStableFunc(open, func(a, b *alloc.Grade) int { return cmp.Compare(useful(a), useful(b)) })
	kept := 0 // one slot for each grade that is still to come
	for _, g := range open {
		kept += g.PerDevice
	}
	total = named
	for i, g := range open {
		kept -= g.PerDevice
		give(g, min((holds-total)/(len(open)-i), holds-total-kept))
		total += g.Bundles
	}
	return total
}

// BestSplit is [alloc.Best], with errors placed in the task file.
func BestSplit(grades []alloc.Grade) (alloc.Plan, error) {
	p, err := alloc.Best(grades)
	if fault, ok := errors.AsType[*alloc.GradeError](err); ok {
		err = strict.At(EntryKey(fault.Index), fault.Err)
	}
	return p, err
}
