package runner

import (
	"context"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/task"
)

// An Allocation says where a round's devices are played.
type Allocation struct {
	// Seconds is how long playing them should take. It is absent if no split depended on it, and so nothing was timed.
	Seconds float64      `json:"seconds,omitempty"`
	Fleet   []Placement  `json:"fleet"`
	Fixed   []FixedSplit `json:"fixed,omitempty"`
}

// A Placement is one fleet entry's part of an allocation.
type Placement struct {
	Grade string `json:"grade"`
	// Logical, Phones and Benchmark count the devices on servers, on computing phones and on benchmark phones.
	Logical   int     `json:"logical"`
	Phones    int     `json:"phones"`
	Benchmark int     `json:"benchmark"`
	Seconds   float64 `json:"seconds,omitempty"`
	// Manual says that the task file gave the split.
	Manual bool `json:"manual,omitempty"`

	// Slots is how many logical devices are played at once.
	Slots int   `json:"slots"`
	Times Times `json:"times,omitzero"`
	// Measured has the keys of the Times that a trial gave.
	Measured []string `json:"measured,omitempty"`
	// Simulated says that the phones of that trial were simulated.
	Simulated bool `json:"simulated,omitempty"`
}

// Times are those that a split was made with. A distribution counts with its median.
type Times struct {
	Logical units.Duration `json:"logical,omitzero"`
	Phone   units.Duration `json:"phone,omitzero"`
	Startup units.Duration `json:"startup,omitzero"`
}

// A FixedSplit is what would come of putting the same share of every grade on computing phones.
type FixedSplit struct {
	OnPhones float64 `json:"on_phones"`
	Seconds  float64 `json:"seconds,omitempty"`
	// Error says why the split is not possible.
	Error string `json:"error,omitempty"`
}

// fixedShares are the shares on phones that the paper compares its split with.
var fixedShares = []float64{0, 0.25, 0.5, 0.75, 1}

// Allocate splits a task's devices, and plays no round. A trial measures the times that the task does not give.
// The trial uses this machine, even if the task names a cluster, and o.Phones.
func Allocate(ctx context.Context, t *task.Task, o Options) (*Allocation, error) {
	if o.Granted == nil && !slices.ContainsFunc(t.Fleet, func(e task.Entry) bool { return e.Bundles == nil }) {
		o.Granted = alloc.Amounts{} // Every entry names its bundles, so the task's cluster need not exist yet.
	}
	r := newRunner(t, o)
	defer r.close()
	if err := r.openScratch(); err != nil {
		return nil, err
	}
	var err error
	if r.model, err = r.definition.First(ctx); err != nil {
		return nil, err
	}
	r.result = &Result{}
	workers, err := r.newWorkers(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range workers {
		// More devices than this machine has cores for would take turns, and seem slower than on their own bundles.
		room := int(float64(runtime.GOMAXPROCS(0)) / t.BundleResources(w.PerDevice).CPU)
		w.concurrency = min(w.concurrency, max(room, 1))
		w.local = true
	}
	return r.allocate(ctx, workers, true)
}

// allocate splits the grades. If timed is set, it first measures the times that the task leaves out,
// and the allocation says how long each split takes.
func (r *Runner) allocate(ctx context.Context, workers []*gradeWorkers, timed bool) (*Allocation, error) {
	var grades []alloc.Grade
	for _, w := range workers {
		if timed {
			if err := w.measureTimes(ctx); err != nil {
				return nil, err
			}
		}
		grades = append(grades, w.Grade)
	}
	plan, err := task.BestSplit(grades)
	if err != nil {
		return nil, r.task.Locate(err)
	}

	a := &Allocation{}
	for i, split := range plan.Splits {
		placement := workers[i].placement(split)
		if timed {
			placement.Seconds = split.Time.Seconds()
		}
		a.Fleet = append(a.Fleet, placement)
	}
	if timed {
		a.Seconds = plan.Time.Seconds()
		a.Fixed = fixedSplits(grades)
	}
	return a, nil
}

func (w *gradeWorkers) placement(split alloc.Split) Placement {
	return Placement{
		Grade:     w.Name,
		Logical:   split.Logical,
		Phones:    split.Phones,
		Benchmark: split.Benchmark,
		Manual:    w.Logical != nil,
		Slots:     w.Slots(),
		Times: Times{
			Logical: units.Duration(w.Times.Logical),
			Phone:   units.Duration(w.Times.Phone),
			Startup: units.Duration(w.Times.Startup),
		},
		Measured:  w.measured,
		Simulated: w.simulated,
	}
}

func fixedSplits(grades []alloc.Grade) (splits []FixedSplit) {
	for _, share := range fixedShares {
		split := FixedSplit{OnPhones: share}
		if plan, err := alloc.Fixed(grades, share); err != nil {
			split.Error = err.Error()
		} else {
			split.Seconds = plan.Time.Seconds()
		}
		splits = append(splits, split)
	}
	return splits
}
