package dataset

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/sim/operator"
)

var labelColumn = sheet.Column{"label", "labels", "class", "target", "y"}

// rowNumbers is the [Source] of a table of labels. It has each device's row numbers, counted from 0.
type rowNumbers [][]uint32

func (rowNumbers) Name(device int) string { return strconv.Itoa(device) }

func (n rowNumbers) Rows(device int, into *operator.Rows) {
	*into = operator.Rows{Numbers: append(into.Numbers[:0], n[device]...)}
}

// openLabels reads a table of labels, and deals its row numbers.
func (s Spec) openLabels(ctx context.Context, path string, o Options) (*Set, error) {
	classes, emptyLine, err := s.readClasses(ctx, path)
	if err != nil {
		return nil, err
	}
	const noTestRows = 0
	hands, test, err := s.deal(ctx, classes, noTestRows, o)
	if err != nil {
		return nil, err
	}
	set := &Set{Source: rowNumbers(hands), Test: operator.Rows{Numbers: test}}
	if emptyLine > 0 {
		set.Note = fmt.Sprintf("%s:%d is empty, and is not counted as a row; if it is an example's, give it a label, "+
			"or the later row numbers will miss their examples", s.Labels, emptyLine)
	}
	return set, nil
}

// readClasses returns the class of each row. Classes are numbered in the order in which their labels first appear.
// In a table of one column, a missing label looks like an empty line. So it also returns the first such line before a row, or 0.
func (s Spec) readClasses(ctx context.Context, path string) (classes []uint32, emptyLine int, _ error) {
	column := labelColumn
	if s.Label != "" {
		column = sheet.Column{s.Label}
	}
	file, err := sheet.Open(path, column)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()

	at := file.Index(column)
	numbers := map[string]uint32{}
	for before := file.Line(); file.Next(); before = file.Line() {
		if emptyLine == 0 && len(file.Header) == 1 && file.Line() > before+1 {
			emptyLine = before + 1
		}
		label := fold(file.Text(at), s.MatchCase)
		switch {
		case ctx.Err() != nil:
			return nil, 0, ctx.Err()
		case label == "":
			return nil, 0, file.Errorf(at, "the cell is empty, and should have the row's label")
		case len(classes) == maxRows:
			return nil, 0, file.Errorf(-1, "a dataset has at most %d rows", maxRows)
		}
		class, known := numbers[label]
		if !known {
			class = uint32(len(numbers))
			numbers[strings.Clone(label)] = class
		}
		classes = append(classes, class)
	}
	return classes, emptyLine, file.Err()
}
