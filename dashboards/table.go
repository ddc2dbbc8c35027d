package dashboards

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/simdc/deviceflow/internal/sheet"
)

// A Table is rows of text under a head. Columns of figures are aligned to the right.
type Table struct {
	Title string
	Head  []string
	Rows  [][]string

	// Grid says that the first column names the rows, and that all others hold figures, whatever their text.
	// A page keeps the names in view while the figures scroll.
	Grid bool
	// Flagged are the figures that a page marks as bad news.
	Flagged map[Cell]bool
}

// A Cell is a place in a table's Rows, counted from 0.
type Cell struct{ Row, Column int }

// Add adds a row, with each value as fmt prints it.
func (t *Table) Add(values ...any) {
	row := make([]string, len(values))
	for i, value := range values {
		row[i] = fmt.Sprint(value)
	}
	t.Rows = append(t.Rows, row)
}

// figure matches a number with or without a unit, and the usual ways to show that there is no number.
var figure = regexp.MustCompile(`^([-+≈<>] ?)?\d[\d,.]*(e[-+]?\d+)?( ?± ?[\d,.]+)? ?[%×\pL/]{0,6}$|^[-–—]?$`)

// figureColumns reports, for each column, whether it holds only figures.
func (t Table) figureColumns() []bool {
	figures := slices.Repeat([]bool{true}, len(t.Head))
	if t.Grid && len(figures) > 0 {
		figures[0] = false
		return figures
	}
	for _, row := range t.Rows {
		for i, cell := range row[:min(len(row), len(figures))] {
			figures[i] = figures[i] && figure.MatchString(cell)
		}
	}
	return figures
}

// convertCells returns the head and the rows, cut or padded to the head's width, with every cell passed through convert.
func (t Table) convertCells(convert func(string) string) [][]string {
	var rows [][]string
	for _, row := range slices.Concat([][]string{t.Head}, t.Rows) {
		cells := make([]string, len(t.Head))
		for i := range min(len(row), len(cells)) {
			cells[i] = convert(row[i])
		}
		rows = append(rows, cells)
	}
	return rows
}

// Terminal lays the table out in columns. The text ends in a newline.
func (t Table) Terminal() string {
	rows := t.convertCells(plain)
	figures := t.figureColumns()
	widths := make([]int, len(t.Head))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	if t.Title != "" {
		text.WriteString(plain(t.Title) + "\n")
	}
	for _, row := range rows {
		for i, cell := range row {
			gap := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell))
			if figures[i] {
				row[i] = gap + cell
			} else {
				row[i] = cell + gap
			}
		}
		text.WriteString(strings.TrimRight(strings.Join(row, "  "), " ") + "\n")
	}
	return text.String()
}

// WriteCSV writes the head and the rows.
func (t Table) WriteCSV(w io.Writer) error {
	return csv.NewWriter(w).WriteAll(t.convertCells(sheet.AsText))
}
