package edge

import (
	"math"
	"strconv"

	"github.com/simdc/deviceflow/dashboards"
)

// Sheet has one row for each case, and a column for every figure, named by its path. With repeats,
// each figure is followed by its margin. What was not measured is left empty.
func (r *Results) Sheet() dashboards.Table {
	t := dashboards.Table{Head: []string{"scenario", "policy", "devices"}}
	column := map[string]int{} // by heading
	for _, c := range r.Results {
		row := c.caseCells()
		set := func(head string, x float64) {
			if column[head] == 0 {
				column[head] = len(t.Head)
				t.Head = append(t.Head, head)
			}
			row = append(row, make([]string, len(t.Head)-len(row))...)
			if !math.IsNaN(x) {
				row[column[head]] = strconv.FormatFloat(x, 'g', 10, 64)
			}
		}
		for _, e := range c.Estimates {
			set(e.Path(), e.Mean)
			if r.Repeats > 1 {
				set(e.Path()+"_ci95", e.Margin)
			}
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}
