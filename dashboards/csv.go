package dashboards

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/simdc/deviceflow/internal/sheet"
)

// writeCSV writes a column for x and one for each series, with an empty cell where a series has no point.
func (c Chart) writeCSV(w io.Writer) error {
	records := [][]string{{sheet.AsText(cmp.Or(c.XLabel, "x"))}}
	rows := map[float64][][]string{} // by x; a series that repeats an x needs several rows
	names := axis{names: append([]string{}, c.XNames...)}
	for i, s := range c.Series {
		records[0] = append(records[0], sheet.AsText(cmp.Or(s.Name, c.YLabel, "y")))
		filled := map[float64]int{} // by x, the rows in which this series has a value
		for p := range s.points() {
			if filled[p.x] == len(rows[p.x]) {
				row := make([]string, 1+len(c.Series))
				row[0] = sheet.AsText(names.label(p.x))
				if row[0] == "" {
					row[0] = asNumber(p.x)
				}
				rows[p.x] = append(rows[p.x], row)
			}
			rows[p.x][filled[p.x]][1+i] = asNumber(p.y)
			filled[p.x]++
		}
	}
	for _, x := range slices.Sorted(maps.Keys(rows)) {
		records = append(records, rows[x]...)
	}
	return csv.NewWriter(w).WriteAll(records)
}

func asNumber(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
