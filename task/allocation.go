package task

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/phones/report"
	"github.com/simdc/deviceflow/sim/operator"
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

	Slots     int      `json:"slots"` // logical devices at once
	Times     Times    `json:"times,omitzero"`
	Measured  []string `json:"measured,omitempty"`  // the keys of Times that a trial gave
	Simulated bool     `json:"simulated,omitempty"` // the phones of that trial were
}

// A FixedSplit is what would come of putting the same share of every grade on computing phones.
type FixedSplit struct {
	OnPhones float64 `json:"on_phones"`
	Seconds  float64 `json:"seconds,omitempty"`
	Error    string  `json:"error,omitempty"` // why it is not possible
}

// fixedShares are those that the paper compares with.
var fixedShares = []float64{0, 0.25, 0.5, 0.75, 1}

// plan is [alloc.Best], with errors placed in the task file.
func plan(grades []alloc.Grade) (alloc.Plan, error) {
	p, err := alloc.Best(grades)
	if fault, ok := errors.AsType[*alloc.GradeError](err); ok {
		err = strict.At(entryKey(fault.Index), fault.Err)
	}
	return p, err
}

// Allocate splits a task's devices, and plays no round. What the task does not say of their times, a
// trial measures: on this machine, even if the task names a cluster, and on o.Phones.
func Allocate(ctx context.Context, t *Task, o Options) (*Allocation, error) {
	if o.Granted == nil && !slices.ContainsFunc(t.Fleet, func(e Entry) bool { return e.Bundles == nil }) {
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
		room := int(float64(runtime.GOMAXPROCS(0)) / t.bundles(c.PerDevice).CPU)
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
	p, err := plan(grades)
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

// brief writes a time to three figures or so.
func brief(d time.Duration) string {
	if d <= 0 {
		return "-"
	}
	return d.Round(max(time.Duration(math.Pow10(int(math.Log10(float64(d)))-2)), 1)).String()
}

func briefSeconds(s float64) string { return brief(time.Duration(s * float64(time.Second))) }

// Table shows the split of each grade.
func (a *Allocation) Table() dashboards.Table {
	table := dashboards.Table{Head: []string{"Grade", "Logical", "On phones", "Benchmark", "Time", "Slots", "α logical", "β phone", "λ start-up"}}
	for _, p := range a.Fleet {
		shown := func(key string, d time.Duration) string {
			if slices.Contains(p.Measured, key) {
				return "≈" + brief(d)
			}
			return brief(d)
		}
		table.Rows = append(table.Rows, []string{
			report.Labelled(p.Grade, p.Simulated), count(p.Logical), count(p.Phones), count(p.Benchmark), briefSeconds(p.Seconds), count(p.Slots),
			shown("logical", time.Duration(p.Times.Logical)), shown("phone", time.Duration(p.Times.Phone)), shown("startup", time.Duration(p.Times.Startup)),
		})
	}
	return table
}

func (a *Allocation) name() string {
	if slices.ContainsFunc(a.Fleet, func(p Placement) bool { return p.Manual }) {
		return "manual"
	}
	return "optimal"
}

// Comparison sets the allocation beside the fixed splits.
func (a *Allocation) Comparison() dashboards.Table {
	table := dashboards.Table{Head: []string{"Split", "Seconds", "Ratio", ""}, Rows: [][]string{{a.name(), figure(a.Seconds, 3), "1.00×"}}}
	for _, f := range a.Fixed {
		row := []string{fmt.Sprintf("%.0f%% on phones", 100*f.OnPhones), "-", "-", f.Error}
		if f.Error == "" {
			row[1], row[2] = figure(f.Seconds, 3), figure(f.Seconds/a.Seconds, 2)+"×"
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// Chart draws the comparison.
func (a *Allocation) Chart() dashboards.Chart {
	chart := dashboards.Chart{Title: "Time to play a round", XLabel: "share of devices on phones", YLabel: "seconds"}
	times := dashboards.Series{Name: "seconds", Style: dashboards.Columns}
	for _, f := range a.Fixed {
		if f.Error == "" {
			times.X, times.Y = append(times.X, float64(len(chart.XNames))), append(times.Y, f.Seconds)
			chart.XNames = append(chart.XNames, fmt.Sprintf("%.0f%%", 100*f.OnPhones))
		}
	}
	times.X, times.Y = append(times.X, float64(len(chart.XNames))), append(times.Y, a.Seconds)
	chart.XNames, chart.Series = append(chart.XNames, a.name()), []dashboards.Series{times}
	return chart
}
