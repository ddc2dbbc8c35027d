package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// headerWithin is how many lines may stand above a header.
const headerWithin = 50

// A Column is the names that one column may go by, the preferred first. Letter case, and spaces or
// dashes for underscores, do not matter.
type Column []string

// in returns the column's index in a header, or -1.
func (c Column) in(header []string) int {
	for _, name := range c {
		if i := slices.Index(header, normalizeName(name)); i >= 0 {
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

// normalizeName spells a column's name in lower case, with underscores for spaces and dashes.
func normalizeName(name string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " ")), "_")
}

// A header is the row that names a table's columns.
type header struct {
	names     []string
	separator rune
	// line is the row's number, from 1, and end is the offset of the line after it.
	line, end int
	// bareCR is set if the file's lines end in a bare carriage return.
	bareCR bool
}

// findHeader returns the first row of top that has all the needed columns.
func findHeader(top []byte, needed []Column) (header, error) {
	bareCR := !bytes.Contains(top, []byte("\n"))
	if bareCR {
		top = bytes.ReplaceAll(top, []byte("\r"), []byte("\n"))
	}
	var nearest header // the row that lacks the fewest columns, for the error
	var line, end int
	for text := range bytes.Lines(top) {
		line++
		end += len(text)
		if line > headerWithin {
			break
		}
		h := split(text)
		if len(h.names) == 0 {
			continue
		}
		h.line, h.end = line, end
		h.bareCR = bareCR
		lacks := h.missing(needed)
		if len(lacks) == 0 {
			return h, h.checkRepeats(needed)
		}
		if nearest.names == nil || len(lacks) < len(nearest.missing(needed)) {
			nearest = h
		}
	}
	if nearest.names == nil && len(bytes.Trim(top, " \t\r\n,;|")) > 0 {
		return nearest, fmt.Errorf("no header row is within the first %d lines; is this CSV?", headerWithin)
	}
	if nearest.names == nil {
		return nearest, errors.New("the file is empty")
	}
	return nearest, &NoHeaderError{Missing: nearest.missing(needed)[0], nearest: nearest}
}

// A NoHeaderError means that a file is not the table that was expected. Its text quotes the file.
type NoHeaderError struct {
	Missing Column
	nearest header
}

func (e *NoHeaderError) Error() string {
	return fmt.Sprintf("no header row has the column %v; line %d has %.200q",
		e.Missing, e.nearest.line, strings.Join(e.nearest.names, ", "))
}

// split reads a line as a header, with whichever separator gives the most cells.
func split(line []byte) (h header) {
	for _, separator := range ",;\t|" {
		if cells, err := newCSV(bytes.NewReader(line), separator).Read(); err == nil && len(cells) > len(h.names) {
			h.names, h.separator = cells, separator
		}
	}
	for i, name := range h.names {
		h.names[i] = normalizeName(name)
	}
	if len(trimEmpty(h.names)) == 0 {
		h.names = nil
	}
	return h
}

func (h header) missing(needed []Column) []Column {
	return slices.DeleteFunc(slices.Clone(needed), func(c Column) bool { return c.in(h.names) >= 0 })
}

func (h header) checkRepeats(needed []Column) error {
	for _, c := range needed {
		if i := c.in(h.names); slices.Contains(h.names[i+1:], h.names[i]) {
			return fmt.Errorf("line %d has two columns named %q", h.line, h.names[i])
		}
	}
	return nil
}
