package runner

import (
	"context"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task"
)

// An Allocation says where a round's devices are played.
type Allocation struct {
	// Seconds is how long that should take. It is absent if no split depended on it, and so nothing was timed.
	Seconds float64      `json:"seconds,omitempty"`
	Fleet   []Placement  `json:"fleet"`
	Fixed   []FixedSplit `json:"fixed,omitempty"`
}

// A Placement is one fleet entry's part of an allocation.
type Placement struct {
	Grade     string  `json:"grade"`
	Logical   int     `json:"logical"` // devices, as are the next two
	Phones    int     `json:"phones"`
	Benchmark int     `json:"benchmark"`
	Seconds   float64 `json:"seconds,omitempty"`
	Manual    bool    `json:"manual,omitempty"`

	Slots     int        `json:"slots"` // logical devices at once
	Times     task.Times `json:"times,omitzero"`
	Measured  []string   `json:"measured,omitempty"`  // the keys of Times that a trial gave
	Simulated bool       `json:"simulated,omitempty"` // the phones of that trial were
}

// A FixedSplit is what would come of putting the same share of every grade on computing phones.
type FixedSplit struct {
	OnPhones float64 `json:"on_phones"`
	Seconds  float64 `json:"seconds,omitempty"`
	Error    string  `json:"error,omitempty"` // why it is not possible
}

// fixedShares are those that the paper compares with.
var fixedShares = []float64{0, 0.25, 0.5, 0.75, 1}

// Allocate splits a task's devices, and plays no round. What the task does not say of their times, a
// trial measures: on this machine, even if the task names a cluster, and on o.Phones.
func Allocate(ctx context.Context, t *task.Task, o Options) (*Allocation, error) {
	if o.Granted == nil && !slices.ContainsFunc(t.Fleet, func(e task.Entry) bool { return e.Bundles == nil }) {
		o.Granted = alloc.Amounts{} // the task says all, so a cluster need not exist yet
	}
	r := newRunner(t, o)
	defer r.close()
	r.model, r.result = &operator.Model{Weights: make([]float32, t.ModelSize)}, &Result{}
	crews, err := r.newCrews(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range crews {
		// More than this machine has cores for would take turns, and seem slower than on their own bundles.
		room := int(float64(runtime.GOMAXPROCS(0)) / t.BundleResources(c.PerDevice).CPU)
		c.nearby, c.players = true, min(c.players, max(room, 1))
	}
	return r.allocate(ctx, crews, true)
}

// allocate splits the grades. If they are to be timed, it first measures what the task leaves out.
func (r *Runner) allocate(ctx context.Context, crews []*crew, timed bool) (*Allocation, error) {
	var grades []alloc.Grade
	for _, c := range crews {
		if timed {
			if err := c.time(ctx); err != nil {
				return nil, err
			}
		}
		grades = append(grades, c.Grade)
	}
	p, err := task.BestSplit(grades)
	if err != nil {
		return nil, r.task.Locate(err)
	}
	a := &Allocation{}
	for i, s := range p.Splits {
		c := crews[i]
		a.Fleet = append(a.Fleet, Placement{
			Grade: c.Name, Logical: s.Logical, Phones: s.Phones, Benchmark: s.Benchmark, Manual: c.Logical != nil,
			Slots: c.Slots(), Times: timesOf(c.Times), Measured: c.measured, Simulated: c.simulated,
		})
		if timed {
			a.Fleet[i].Seconds, a.Seconds = s.Time.Seconds(), p.Time.Seconds()
		}
	}
	if !timed {
		return a, nil
	}
	for _, share := range fixedShares {
		if fixed, err := alloc.Fixed(grades, share); err != nil {
			a.Fixed = append(a.Fixed, FixedSplit{OnPhones: share, Error: err.Error()})
		} else {
			a.Fixed = append(a.Fixed, FixedSplit{OnPhones: share, Seconds: fixed.Time.Seconds()})
		}
	}
	return a, nil
}

func timesOf(t alloc.Times) task.Times {
	return task.Times{Logical: units.Duration(t.Logical), Phone: units.Duration(t.Phone), Startup: units.Duration(t.Startup)}
}
