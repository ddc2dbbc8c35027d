package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

// sampleRows is how many cells of a column tell what it holds.
const sampleRows = 200

// A content is what a cell holds.
type content int

const (
	nothing content = iota
	text
	number
	unixTime
	clock     // a time of day
	date      // alone, or at midnight
	timestamp // a date and a time of day
	contents  // the number of them
)

// missingCells are what programs write where they have no value.
var missingCells = []string{"", "-", "null", "undefined", "nan", "n/a", "na", "none", "no data", "#n/a"}

func isMissing(cell string) bool {
	if cell != "" && '0' <= cell[0] && cell[0] <= '9' {
		return false
	}
	return slices.Contains(missingCells, strings.ToLower(cell))
}

func contentOf(cell string) content {
	_, isClock := units.ParseClock(cell)
	switch {
	case isMissing(cell):
		return nothing
	case isClock:
		return clock
	case units.IsTimestamp(cell) && units.HasClock(cell):
		return timestamp
	case units.IsTimestamp(cell):
		return date
	case isUnixTime(cell):
		return unixTime
	case sheet.IsNumeric(strings.TrimLeft(cell, "'~≈<> ")): // A value with such a mark is refused, and not passed over.
		return number
	}
	var length units.Duration
	if length.UnmarshalText([]byte(cell)) == nil {
		return number
	}
	return text
}

func isUnixTime(cell string) bool {
	x, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return err == nil && sheet.UnixUnit(x) != 0
}

// A column is what the first rows show of one column.
type column struct {
	// cells counts those of each content, and filled all but the missing ones.
	cells  [contents]int
	filled int
	// first is the first cell that is not missing.
	first string
	// per is the length of time in a cell such as 10 req/s, or zero.
	per time.Duration
	// fractional is set if a cell is not a whole number.
	fractional bool
}

func (c *column) add(cell string) {
	content := contentOf(cell)
	if content == nothing {
		return
	}
	c.cells[content]++
	c.filled++
	if c.first == "" {
		c.first = strings.Clone(cell)
	}
	if content != number {
		return
	}
	digits, unit := units.CutNumber(cell)
	c.per = cmp.Or(perOf(unit), c.per)
	if mark := strings.LastIndexAny(digits, ".,"); mark >= 0 && unit == "" {
		decimals := digits[mark+1:]
		c.fractional = c.fractional || !sheet.MayBeGrouped(digits) && strings.Trim(decimals, "0") != ""
	}
}

// mostly reports whether at least half of the column's cells have one of the contents. So one slip hides no column.
func (c *column) mostly(contents ...content) bool {
	n := 0
	for _, content := range contents {
		n += c.cells[content]
	}
	return n > 0 && 2*n >= c.filled
}

// survey looks at the first rows that the filter keeps. If thorough, it reads on while a named column has shown nothing.
func survey(f File, t *table, keep filter, thorough bool) ([]column, error) {
	columns := make([]column, len(t.names))
	open := t.columns(func(int) bool { return true })
	rejected := make([]valueSet, len(t.names))
	kept := 0
	for len(open) > 0 && t.next() {
		if i := keep.rejects(t); i >= 0 {
			rejected[i].add(t.Text(i))
			continue
		}
		kept++
		for _, i := range open {
			columns[i].add(t.Text(i))
		}
		if kept >= sampleRows {
			open = slices.DeleteFunc(open, func(i int) bool { return !thorough || columns[i].filled > 0 || t.names[i] == "" })
		}
	}
	if err := t.finish(); err != nil || kept > 0 {
		return columns, err
	}
	for _, test := range slices.Backward(keep) {
		if seen := rejected[test.column]; len(seen) > 0 {
			return nil, f.fault(fmt.Errorf("there is no row where %s; %s has values such as %v. Choose rows with %s",
				keep.describe(t), t.list([]int{test.column}), seen, option("where", t.argument(test.column)+"=VALUE")))
		}
	}
	return nil, f.fault(errors.New("there are no rows under the header"))
}
