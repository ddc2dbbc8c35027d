package visit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/simdc/deviceflow/internal/profile"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/sim/load/template"
)

// nameColumn holds a device's name. Without it, devices go by their numbers.
var nameColumn = sheet.Column{"device", "device_id", "client", "client_id", "id"}

// A table has a row for each device. The zero table has no rows and no file.
type table struct {
	file    string
	columns []string
	// cells has the rows one after another, and lines has the line of each.
	cells []string
	lines []int
	// names is nil if the table has no column for them.
	names []string
	// idle says that the table gives no names, and that no template names a column. It may well lack its header.
	idle bool
}

// readTable reads a table. The columns that the templates in sources name tell its header from a title above it.
func readTable(file *File, sources []string) (t table, _ error) {
	var needed []sheet.Column
	for _, source := range sources {
		for _, name := range template.Columns(source) {
			needed = append(needed, sheet.Column{name})
		}
	}
	r, err := openTable(file, needed)
	if err != nil {
		return t, err
	}

	t = table{file: file.Name, columns: r.Header}
	named := r.Index(nameColumn)
	t.idle = named < 0 && len(needed) == 0
	firstLines := map[string]int{}
	for r.Next() {
		if len(t.lines) == profile.MaxRows {
			return t, r.Errorf(-1, "there are more rows than the limit of %d", profile.MaxRows)
		}
		t.lines = append(t.lines, r.Line())
		for column := range t.columns {
			t.cells = append(t.cells, r.Text(column))
		}
		if named < 0 {
			continue
		}
		switch name := r.Text(named); {
		case name == "":
			return t, r.Errorf(named, "is empty")
		case firstLines[name] > 0:
			return t, r.Errorf(named, "%.40q is on line %d already", name, firstLines[name])
		default:
			firstLines[name] = r.Line()
			t.names = append(t.names, name)
		}
	}
	if r.Err() == nil && len(t.lines) == 0 {
		return t, t.errorAt(0, "", errors.New("there are no rows under the header"))
	}
	return t, r.Err()
}

// openTable takes for the header the first row that has the needed columns. If there is none, it takes the first that has a
// column of names, or else the very first. A template that names a missing column is then refused, with its own line.
func openTable(file *File, needed []sheet.Column) (r *sheet.Reader, err error) {
	searches := [][]sheet.Column{needed, {nameColumn}, nil}
	if len(needed) == 0 {
		searches = searches[1:]
	}
	for _, columns := range searches {
		r, err = sheet.Read(file.Name, bytes.NewReader(file.Data), columns...)
		if _, noHeader := errors.AsType[*sheet.NoHeaderError](err); !noHeader {
			break
		}
	}
	return r, err
}

// checkFilled refuses an empty cell in some columns.
func (t *table) checkFilled(columns []int) error {
	for _, column := range columns {
		for row, line := range t.lines {
			if name := t.columns[column]; t.row(uint64(row))[column] == "" {
				return t.errorAt(line, name, fmt.Errorf(`is empty; if that is meant, write {{or .Data.%s ""}}`, name))
			}
		}
	}
	return nil
}

// checkJSON refuses a cell in some columns that is filled, and is no JSON value. A number such as 1,5 would be sent as a string.
func (t *table) checkJSON(columns []int) error {
	for _, column := range columns {
		for row, line := range t.lines {
			if cell, name := t.row(uint64(row))[column], t.columns[column]; cell != "" && !json.Valid([]byte(cell)) {
				const advice = `is no number or other JSON value, such as 1.5; for text, write "{{.Data.%s}}" with its quotes`
				return t.errorAt(line, name, fmt.Errorf(advice, name))
			}
		}
	}
	return nil
}

// row returns a device's cells, or nil if there is no table.
func (t *table) row(device uint64) []string {
	if t.cells == nil {
		return nil
	}
	return t.cells[device*uint64(len(t.columns)):][:len(t.columns)]
}

// lineOf returns the line of a device's row, or zero if there is no table.
func (t *table) lineOf(device uint64) int {
	if t.lines == nil {
		return 0
	}
	return t.lines[device]
}

// errorAt places an error at a line. It does not wrap the cause, whose own place would hide this one.
func (t *table) errorAt(line int, column string, cause error) error {
	return &sheet.Error{File: t.file, Line: line, Column: column, Err: fmt.Errorf("%s", cause)} //nolint:errorlint // see above
}
