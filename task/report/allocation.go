package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	phonereport "github.com/simdc/deviceflow/phones/report"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// brief writes a time to three figures or so.
func brief(d time.Duration) string {
	if d <= 0 {
		return "-"
	}
	return d.Round(max(time.Duration(math.Pow10(int(math.Log10(float64(d)))-2)), 1)).String()
}

func briefSeconds(s float64) string { return brief(time.Duration(s * float64(time.Second))) }

// AllocationTable shows the split of each grade.
func AllocationTable(a *runner.Allocation) dashboards.Table {
	table := dashboards.Table{Head: []string{"Grade", "Logical", "On phones", "Benchmark", "Time", "Slots", "α logical", "β phone", "λ start-up"}}
	for _, p := range a.Fleet {
		shown := func(key string, d time.Duration) string {
			if slices.Contains(p.Measured, key) {
				return "≈" + brief(d)
			}
			return brief(d)
		}
		table.Rows = append(table.Rows, []string{
			phonereport.Labelled(p.Grade, p.Simulated), text.Count(p.Logical), text.Count(p.Phones), text.Count(p.Benchmark), briefSeconds(p.Seconds), text.Count(p.Slots),
			shown("logical", time.Duration(p.Times.Logical)), shown("phone", time.Duration(p.Times.Phone)), shown("startup", time.Duration(p.Times.Startup)),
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

// AllocationComparison sets the allocation beside the fixed splits.
func AllocationComparison(a *runner.Allocation) dashboards.Table {
	table := dashboards.Table{Head: []string{"Split", "Seconds", "Ratio", ""}, Rows: [][]string{{allocationName(a), text.Decimal(a.Seconds, 3), "1.00×"}}}
	for _, f := range a.Fixed {
		row := []string{fmt.Sprintf("%.0f%% on phones", 100*f.OnPhones), "-", "-", f.Error}
		if f.Error == "" {
			row[1], row[2] = text.Decimal(f.Seconds, 3), text.Decimal(f.Seconds/a.Seconds, 2)+"×"
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// AllocationChart draws the comparison.
func AllocationChart(a *runner.Allocation) dashboards.Chart {
	chart := dashboards.Chart{Title: "Time to play a round", XLabel: "share of devices on phones", YLabel: "seconds"}
	times := dashboards.Series{Name: "seconds", Style: dashboards.Columns}
	for _, f := range a.Fixed {
		if f.Error == "" {
			times.X, times.Y = append(times.X, float64(len(chart.XNames))), append(times.Y, f.Seconds)
			chart.XNames = append(chart.XNames, fmt.Sprintf("%.0f%%", 100*f.OnPhones))
		}
	}
	times.X, times.Y = append(times.X, float64(len(chart.XNames))), append(times.Y, a.Seconds)
	chart.XNames, chart.Series = append(chart.XNames, allocationName(a)), []dashboards.Series{times}
	return chart
}
