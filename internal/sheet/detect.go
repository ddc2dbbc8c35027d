package sheet

import (
	"io"
	"slices"
)

// Detect is Read for a table of times and numbers whose columns may have any names, or none. Its header is the first
// row that has a name for which isKey is true or, failing that, the row above the first that has a number or a time.
// If there is no such row, all of Header is empty. A file without any number or time is said to lack the column wanted.
func Detect(name string, from io.Reader, isKey func(name string) bool, wanted Column) (*Reader, error) {
	text, err := Decode(name, from)
	if err != nil {
		return nil, err
	}
	return read(name, text, func(top []byte) (header, error) {
		lines := topLines(top)
		if h, ok := headerByName(lines, isKey); ok {
			return h, nil
		}
		if h, ok := headerByShape(lines); ok {
			return h, nil
		}
		return findHeader(top, []Column{wanted})
	})
}

func headerByName(lines []line, isKey func(string) bool) (header, bool) {
	belowData := false
	for _, l := range lines {
		h := l.widest()
		hasData := slices.ContainsFunc(h.titles, isDatum)
		// A series may be named 200, but a title such as "Date, 2027-03-14" is no header, and nor is a row among the data.
		isData := slices.ContainsFunc(h.titles, IsTime) || hasData && belowData
		if !isData && slices.ContainsFunc(h.names, isKey) {
			return h, true
		}
		belowData = belowData || hasData && !slices.ContainsFunc(h.names, isKey)
	}
	return header{}, false
}

func headerByShape(lines []line) (header, bool) {
	for i, l := range lines {
		row, ok := l.asData()
		if !ok {
			continue
		}
		if i > 0 {
			above := lines[i-1].widest()
			width := len(above.names)
			fits := width > 0 && width == len(l.split(above.separator).names)
			// A title is one cell, though a spreadsheet may pad it with empty ones.
			isTitle := len(trimEmpty(above.names)) == 1 && len(trimEmpty(row.names)) > 1
			if fits && !isTitle {
				return above, true
			}
		}
		unnamed := make([]string, len(row.names))
		return header{titles: unnamed, names: unnamed, separator: row.separator, line: l.number - 1, end: l.end - len(l.text)}, true
	}
	return header{}, false
}

// asData splits a line that has a number or a time. The comma is tried last, since it may be a decimal mark.
func (l line) asData() (header, bool) {
	for _, separator := range "\t;|," {
		row := l.split(separator)
		if (len(row.titles) > 1 || separator == ',') && slices.ContainsFunc(row.titles, isDatum) {
			return row, true
		}
	}
	return header{}, false
}
