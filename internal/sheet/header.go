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

func (c Column) in(header []string) int {
	for _, name := range c {
		if i := slices.Index(header, normal(name)); i >= 0 {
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

func normal(name string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(name), "-", " ")), "_")
}

type header struct {
	names     []string
	separator rune
	line, end int  // its number, from 1, and the offset of the line after it
	returns   bool // lines end in a bare carriage return
}

// findHeader returns the first row of top that has all the needed columns.
func findHeader(top []byte, needed []Column) (header, error) {
	returns := !bytes.Contains(top, []byte("\n"))
	if returns {
		top = bytes.ReplaceAll(top, []byte("\r"), []byte("\n"))
	}
	var nearest header
	var line, end int
	for text := range bytes.Lines(top) {
		if line, end = line+1, end+len(text); line > headerWithin {
			break
		}
		h := split(text)
		h.line, h.end, h.returns = line, end, returns
		switch lacks := h.missing(needed); {
		case len(h.names) == 0:
		case len(lacks) == 0:
			return h, h.checkRepeats(needed)
		case nearest.names == nil || len(lacks) < len(nearest.missing(needed)):
			nearest = h
		}
	}
	if nearest.names == nil && len(bytes.Trim(top, " \t\r\n,;|")) > 0 {
		return nearest, fmt.Errorf("no header row is within the first %d lines; is this CSV?", headerWithin)
	} else if nearest.names == nil {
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
	return fmt.Sprintf("no header row has the column %v; line %d has %.200q", e.Missing, e.nearest.line, strings.Join(e.nearest.names, ", "))
}

// split parts a line at whichever separator gives the most cells.
func split(line []byte) (h header) {
	for _, separator := range ",;\t|" {
		if cells, err := newCSV(bytes.NewReader(line), separator).Read(); err == nil && len(cells) > len(h.names) {
			h.names, h.separator = cells, separator
		}
	}
	for i, name := range h.names {
		h.names[i] = normal(name)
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
