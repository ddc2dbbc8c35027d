package dashboards

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// writeCSV writes a column for x and one for each series, with an empty cell where a series has no point.
func (c Chart) writeCSV(w io.Writer) error {
	records := [][]string{{asText(cmp.Or(c.XLabel, "x"))}}
	rows := map[float64][][]string{} // by x; several when a series repeats an x
	for i, s := range c.Series {
		records[0] = append(records[0], asText(cmp.Or(s.Name, c.YLabel, "y")))
		filled := map[float64]int{}
		for p := range s.points() {
			if filled[p.x] == len(rows[p.x]) {
				row := make([]string, 1+len(c.Series))
				row[0] = asNumber(p.x)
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

// asText stops a spreadsheet from taking text for a formula.
func asText(text string) string {
	text = strings.TrimSpace(plain(text))
	if strings.IndexAny(text, "=+-@") == 0 {
		return "'" + text
	}
	return text
}
