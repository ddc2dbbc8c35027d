package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/units"
	phonereport "github.com/simdc/deviceflow/phones/report"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// briefTime writes a time to about three significant figures. It writes a dash for a time that is not known.
func briefTime[T time.Duration | units.Duration](t T) string {
	d := time.Duration(t)
	if d <= 0 {
		return "-"
	}
	magnitude := int(math.Log10(float64(d)))
	precision := time.Duration(math.Pow10(magnitude - 2))
	return d.Round(max(precision, 1)).String()
}

// AllocationTable shows the split of each grade.
func AllocationTable(a *runner.Allocation) dashboards.Table {
	table := dashboards.Table{
		Head: []string{"Grade", "Logical", "On phones", "Benchmark", "Time", "Slots", "Logical time", "Phone time", "Start-up"},
	}
	for _, p := range a.Fleet {
		markedTime := func(key string, d units.Duration) string {
			if slices.Contains(p.Measured, key) {
				return "≈" + briefTime(d)
			}
			return briefTime(d)
		}
		table.Rows = append(table.Rows, []string{
			phonereport.Labelled(p.Grade, p.Simulated),
			text.Count(p.Logical),
			text.Count(p.Phones),
			text.Count(p.Benchmark),
			briefTime(time.Duration(p.Seconds * float64(time.Second))),
			text.Count(p.Slots),
			markedTime("logical", p.Times.Logical),
			markedTime("phone", p.Times.Phone),
			markedTime("startup", p.Times.Startup),
		})
	}
	return table
}

func allocationName(a *runner.Allocation) string {
	if slices.ContainsFunc(a.Fleet, func(p runner.Placement) bool { return p.Manual }) {
		return "manual"
	}
	return "optimal"
}

// AllocationComparison sets the time of an allocation beside the times of the fixed splits.
func AllocationComparison(a *runner.Allocation) dashboards.Table {
	table := dashboards.Table{
		Head: []string{"Split", "Seconds", "Ratio", ""},
		Rows: [][]string{{allocationName(a), text.Decimal(a.Seconds, 3), "1.00×"}},
	}
	for _, f := range a.Fixed {
		name := fmt.Sprintf("%.0f%% on phones", 100*f.OnPhones)
		row := []string{name, "-", "-", f.Error}
		if f.Error == "" {
			row = []string{name, text.Decimal(f.Seconds, 3), text.Decimal(f.Seconds/a.Seconds, 2) + "×", ""}
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// AllocationChart draws the same comparison, without the splits that are not possible.
func AllocationChart(a *runner.Allocation) dashboards.Chart {
	chart := dashboards.Chart{Title: "Time to play a round", XLabel: "share of devices on phones", YLabel: "seconds"}
	columns := dashboards.Series{Name: "seconds", Style: dashboards.Columns}
	addColumn := func(name string, height float64) {
		addPoint(&columns, float64(len(chart.XNames)), height)
		chart.XNames = append(chart.XNames, name)
	}
	for _, f := range a.Fixed {
		if f.Error == "" {
			addColumn(fmt.Sprintf("%.0f%%", 100*f.OnPhones), f.Seconds)
		}
	}
	addColumn(allocationName(a), a.Seconds)
	chart.Series = []dashboards.Series{columns}
	return chart
}
