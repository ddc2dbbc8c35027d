package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/ray"
)

// A bundle has these resources, unless the task says otherwise.
const (
	defaultBundleCPU    = 1
	defaultBundleMemory = 1e9 // bytes
)

// Cluster returns the task's Ray cluster. It is empty if the task runs on this machine.
func (t *Task) Cluster() ray.Cluster {
	if t.Ray == "" {
		return ""
	}
	cluster, _ := ray.ParseCluster(t.Ray) // Check has parsed it before.
	return cluster
}

// BundleResources returns the resources of n of the task's bundles.
func (t *Task) BundleResources(n int) ray.Resources {
	cpu := cmp.Or(t.Bundle.CPU, defaultBundleCPU)
	memory := cmp.Or(t.Bundle.Memory, defaultBundleMemory)
	return ray.Resources{CPU: float64(n) * cpu, Memory: float64(n) * float64(memory), GPU: float64(n) * t.Bundle.GPU}
}

// grades returns the devices of one round as package alloc takes them. An entry that names no bundles has none yet.
func (t *Task) grades() ([]alloc.Grade, error) {
	grades := make([]alloc.Grade, len(t.Fleet))
	for i, e := range t.Fleet {
		g := alloc.Grade{
			Name:      e.Grade,
			Devices:   t.MostSelected(e),
			Benchmark: e.BenchmarkPhones,
			Bundles:   e.namedBundles(),
			PerDevice: e.bundlesPerDevice(),
			Phones:    e.Phones,
			Times: alloc.Times{
				Logical: e.Times.Logical.Median(),
				Phone:   time.Duration(e.Times.Phone),
				Startup: time.Duration(e.Times.Startup),
			},
		}
		if e.Logical != nil {
			logical, err := e.Logical.Of(max(g.Devices-g.Benchmark, 0))
			if err != nil {
				return nil, strict.Errorf(EntryKey(i)+".logical",
					"must be a number of devices, such as 200, or a share, such as 75%%, not %.40q", *e.Logical)
			}
			g.Logical = &logical
		}
		grades[i] = g
	}
	return grades, nil
}

// flexibleGrades picks the grades whose entries name no bundles. Such a grade takes what there is.
func (t *Task) flexibleGrades(grades []alloc.Grade) (flexible []*alloc.Grade) {
	for i, e := range t.Fleet {
		if e.Bundles == nil {
			flexible = append(flexible, &grades[i])
		}
	}
	return flexible
}

// BestSplit is [alloc.Best] for the grades of a task's fleet. Its error names the fleet entry that is at fault.
func BestSplit(grades []alloc.Grade) (alloc.Plan, error) {
	plan, err := alloc.Best(grades)
	if fault, ok := errors.AsType[*alloc.GradeError](err); ok {
		err = strict.At(EntryKey(fault.Index), fault.Err)
	}
	return plan, err
}

// A Demand is what a task takes while it runs.
type Demand struct {
	Need alloc.Amounts
	// Slack is the part of Need that entries without bundles take only because it is there.
	Slack alloc.Slack
	// Cluster is the capacity of the task's Ray cluster, if it has one.
	Cluster alloc.Amounts
	// Grades has a grade for each fleet entry, with the bundles that it gets.
	Grades []alloc.Grade
}

// Demand works out what the task takes of a machine with the given capacity, or of the task's Ray cluster.
func (t *Task) Demand(ctx context.Context, machine alloc.Amounts) (Demand, error) {
	if t.Ray == "" {
		return t.DemandWithin(machine)
	}
	nodes, err := t.Cluster().Nodes(ctx)
	if err != nil {
		return Demand{}, err
	}
	for i, e := range t.Fleet {
		if err := t.checkDeviceFits(e, nodes); err != nil {
			return Demand{}, t.Locate(strict.At(EntryKey(i), err))
		}
	}

	capacity := t.Cluster().Amounts(nodes...)
	d, err := t.DemandWithin(capacity)
	if err != nil {
		return d, err
	}
	d.Cluster = capacity
	onCluster := maps.Clone(d.Need)
	maps.DeleteFunc(onCluster, func(r alloc.Resource, _ int64) bool { return r.Kind == alloc.Phones })
	if err := capacity.Lacks(onCluster); err != nil {
		return d, t.Locate(strict.Errorf("fleet", "could never fit, even alone: %w", err))
	}
	return d, nil
}

// checkDeviceFits refuses an entry whose logical devices no node of a Ray cluster could play.
func (t *Task) checkDeviceFits(e Entry, nodes []ray.Resources) error {
	if e.Bundles != nil && e.Slots() <= 0 {
		return nil // The entry plays only on phones.
	}
	device := t.BundleResources(e.bundlesPerDevice())
	if err := device.Check(); err != nil {
		return err
	}
	cluster := t.Cluster()
	for _, node := range nodes {
		if cluster.Amounts(node).Covers(cluster.Amounts(device)) {
			return nil
		}
	}
	return fmt.Errorf("none of the %d nodes of %s is large enough for one device, which needs %v", len(nodes), cluster, device)
}

// DemandWithin works out what the task takes of a capacity, and asks no cluster. The entries that name no bundles
// get what there is, but no more than their devices can use.
//
// A run calls DemandWithin again with what it was granted, and then stays within that.
func (t *Task) DemandWithin(capacity alloc.Amounts) (Demand, error) {
	grades, err := t.grades()
	if err != nil {
		return Demand{}, t.Locate(err)
	}
	d := Demand{Need: alloc.Amounts{}, Grades: grades}
	named := 0
	for _, e := range t.Fleet {
		named += e.namedBundles()
		d.Need.Add(alloc.Amounts{alloc.PhonesOf(e.Grade): int64(e.Phones + e.BenchmarkPhones)}, 1)
	}

	share := shareMachine
	if t.Ray != "" {
		share = shareCluster
	}
	flexible := t.flexibleGrades(grades)
	bundle := t.Cluster().Amounts(t.BundleResources(1))
	least := share(flexible, named, 0)
	total := share(flexible, named, capacity.Holds(bundle)) // This call is last, so the grades keep its bundles.
	d.Need.Add(bundle, total)
	if total > least {
		d.Slack = alloc.Slack{Bundle: bundle, Count: total - least}
	}
	return d, nil
}

// usefulBundles returns how many bundles would play all of a grade's devices at once.
func usefulBundles(g *alloc.Grade) int { return g.Devices * g.PerDevice }

// offerBundles gives a grade as many whole slots as the offered bundles make and it can use, but at least one slot.
func offerBundles(g *alloc.Grade, offered int) {
	slots := min(offered, usefulBundles(g)) / g.PerDevice
	g.Bundles = max(slots, 1) * g.PerDevice
}

// shareMachine offers all of a machine's available bundles to each flexible grade, since the grades can take turns
// on its cores. It returns the number of bundles that the task takes, given that other grades have named some.
func shareMachine(flexible []*alloc.Grade, named, available int) (total int) {
	total = named
	for _, g := range flexible {
		offerBundles(g, available)
		total = max(total, g.Bundles)
	}
	return total
}

// shareCluster is like shareMachine, but divides the bundles, since each Ray job keeps its own.
// Small grades go first, so that larger ones get what they leave.
func shareCluster(flexible []*alloc.Grade, named, available int) (total int) {
	slices.SortStableFunc(flexible, func(a, b *alloc.Grade) int { return cmp.Compare(usefulBundles(a), usefulBundles(b)) })
	reserved := 0 // These bundles make one slot for each grade that is still to come.
	for _, g := range flexible {
		reserved += g.PerDevice
	}
	total = named
	for i, g := range flexible {
		reserved -= g.PerDevice
		left := available - total
		equalShare := left / (len(flexible) - i)
		offerBundles(g, min(equalShare, left-reserved))
		total += g.Bundles
	}
	return total
}
