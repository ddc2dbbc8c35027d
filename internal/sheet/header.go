package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/units"
)

// headerWithin is how many lines may stand above a header.
const headerWithin = 50

// A Column is the names that one column may go by, the preferred first. Letter case, and spaces or
// dashes for underscores, do not matter.
type Column []string

// In returns the column's index among normalized names, or -1.
func (c Column) In(header []string) int {
	for _, name := range c {
		if i := slices.Index(header, NormalizeName(name)); i >= 0 {
			return i
		}
	}
	return -1
}

func (c Column) String() string {
	if len(c) == 1 {
		return fmt.Sprintf("%q", c[0])
	}
	return fmt.Sprintf("%q (or %s)", c[0], strings.Join(c[1:], ", "))
}

// NormalizeName spells a column's name in lower case, with underscores for spaces and dashes.
func NormalizeName(name string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " ")), "_")
}

// A header is the row that names a table's columns.
type header struct {
	// titles are the cells as they are written, and names are their normalized forms.
	titles, names []string
	separator     rune
	// line is the row's number, from 1, and end is the offset of the line after it.
	line, end int
}

// A line is one of the first lines of a file, which has something in it.
type line struct {
	text        []byte
	number, end int
}

// topLines returns the lines among which a header may be.
func topLines(top []byte) (lines []line) {
	var number, end int
	for text := range bytes.Lines(top) {
		number++
		end += len(text)
		if number > headerWithin {
			break
		}
		if len(bytes.Trim(text, " \t\r\n,;|")) > 0 {
			lines = append(lines, line{text, number, end})
		}
	}
	return lines
}

// split reads the line as a header with the given separator. It has no names if it is not CSV.
func (l line) split(separator rune) header {
	h := header{separator: separator, line: l.number, end: l.end}
	cells, err := newCSV(bytes.NewReader(l.text), separator).Read()
	if err != nil || len(trimEmpty(cells)) == 0 {
		return h
	}
	for _, cell := range cells {
		h.titles = append(h.titles, strings.TrimSpace(cell))
		h.names = append(h.names, NormalizeName(cell))
	}
	return h
}

// widest reads the line as a header, with whichever separator gives the most cells. Among equals, the first in the line wins.
func (l line) widest() (widest header) {
	for _, separator := range ",;\t|" {
		h := l.split(separator)
		isEarlier := len(h.names) > 1 && len(h.names) == len(widest.names) && len(h.titles[0]) < len(widest.titles[0])
		if len(h.names) > len(widest.names) || isEarlier {
			widest = h
		}
	}
	return widest
}

// findHeader returns the first row of top that has all the needed columns.
func findHeader(top []byte, needed []Column) (header, error) {
	var nearest header // the row that lacks the fewest columns, for the error
	for _, l := range topLines(top) {
		h := l.widest()
		if len(h.names) == 0 {
			continue
		}
		lacks := h.missing(needed)
		if len(lacks) == 0 {
			return h, h.checkRepeats(needed)
		}
		if nearest.names == nil || len(lacks) < len(nearest.missing(needed)) {
			nearest = h
		}
	}
	if nearest.names == nil {
		return nearest, errNoRows(top)
	}
	return nearest, &NoHeaderError{Missing: nearest.missing(needed)[0], nearest: nearest}
}

// errNoRows is the error about a file none of whose first lines is a row.
func errNoRows(top []byte) error {
	if len(bytes.Trim(top, " \t\r\n,;|")) > 0 {
		return fmt.Errorf("no header row is within the first %d lines; is this CSV?", headerWithin)
	}
	return errors.New("the file is empty")
}

// A NoHeaderError means that a file is not the table that was expected. Its text quotes the file.
type NoHeaderError struct {
	Missing Column
	nearest header
}

func (e *NoHeaderError) Error() string {
	row := strings.Join(e.nearest.titles, ", ")
	if slices.ContainsFunc(e.nearest.titles, isDatum) {
		return fmt.Sprintf("the file has no header: line %d has %.200q; add a first line that names the columns, among them %v",
			e.nearest.line, row, e.Missing)
	}
	return fmt.Sprintf("no header row has the column %v; line %d has %.200q", e.Missing, e.nearest.line, row)
}

// isDatum reports whether a cell is a number or a time, as a column's name seldom is. Names such as 95% and 5xx are not.
func isDatum(cell string) bool {
	_, unit := units.CutNumber(cell)
	return unit == "" && IsNumeric(cell) || IsTime(cell)
}

func (h header) missing(needed []Column) []Column {
	return slices.DeleteFunc(slices.Clone(needed), func(c Column) bool { return c.In(h.names) >= 0 })
}

func (h header) checkRepeats(needed []Column) error {
	for _, c := range needed {
		if i := c.In(h.names); slices.Contains(h.names[i+1:], h.names[i]) {
			return fmt.Errorf("line %d has two columns named %q", h.line, h.names[i])
		}
	}
	return nil
}
