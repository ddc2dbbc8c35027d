package journal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

// Read calls visit for each entry of the journal at path, which may be gzipped. It returns how many
// lines it passed over because a crash cut them short. Its errors are of type *sheet.Error.
func Read(path string, visit func(*Entry)) (torn int, err error) {
	torn, err = readAny(path, &parser{visit: visit, timestamps: units.TimestampParser{Zone: time.UTC}})
	if errors.Is(err, io.ErrUnexpectedEOF) { // A gzipped file ends within its last block.
		return max(torn, 1), nil
	}
	return torn, err
}

func readAny(path string, p *parser) (torn int, err error) {
	if isTable(path) {
		return readCSV(path, p)
	}
	text, err := sheet.OpenText(path)
	if err != nil {
		return 0, err
	}
	defer text.Close()
	values := make([]string, len(columns))
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, sheet.MaxRow)
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		switch {
		case gjson.ValidBytes(line):
			hasDevice := readFields(string(line), values)
			if err := p.parse(values, hasDevice); err != nil {
				return torn, &sheet.Error{File: path, Line: number, Err: err}
			}
		case beginsLikeAnEntry(line):
			torn++
		default:
			return torn, &sheet.Error{File: path, Line: number, Err: errors.New("this is not a line of a journal")}
		}
	}
	if err := lines.Err(); err != nil {
		return torn, &sheet.Error{File: path, Err: err}
	}
	return torn, nil
}

// beginsLikeAnEntry reports whether a line could be an entry that was cut short, however early.
func beginsLikeAnEntry(line []byte) bool {
	const start = `{"format":`
	return strings.HasPrefix(start, string(line[:min(len(line), len(start))]))
}

// readFields puts the values of a JSON object into the order of the columns, and reports whether it has the field `device`.
func readFields(object string, values []string) (hasDevice bool) {
	clear(values)
	next := 0 // the keys come in the columns' order, unless another program has rewritten the file
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		if next == len(columns) || columns[next].name != key.Str {
			next = slices.IndexFunc(columns, func(c column) bool { return c.name == key.Str })
		}
		if next >= 0 {
			values[next] = value.String()
			hasDevice = hasDevice || next == deviceColumn
		}
		next++
		return true
	})
	return hasDevice
}

func readCSV(path string, p *parser) (torn int, err error) {
	needed := make([]sheet.Column, len(requiredColumns))
	for i, c := range requiredColumns {
		needed[i] = sheet.Column{c.name}
	}
	r, err := sheet.Open(path, needed...)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	r.SkipTorn(len(requiredColumns) - 1) // The last of them, the error, may be empty.
	indexes := make([]int, len(columns))
	for i, c := range columns {
		indexes[i] = r.Index(sheet.Column{c.name})
	}
	values := make([]string, len(columns))
	for r.Next() {
		for i, index := range indexes {
			values[i] = r.Text(index)
		}
		if err := p.parse(values, indexes[deviceColumn] >= 0); err != nil {
			return r.Torn, r.Errorf(-1, "%w", err)
		}
	}
	return r.Torn, r.Err()
}

// A parser turns the lines of one journal into entries.
type parser struct {
	visit func(*Entry)
	// timestamps reads the times that a spreadsheet has rewritten. A journal is in UTC.
	timestamps units.TimestampParser
}

// parse reads values that are in the order of the columns, and calls visit with their entry. It returns the first error.
func (p *parser) parse(values []string, hasDevice bool) (first error) {
	check := func(i int, err error) {
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %.40q does not belong there in a journal", columns[i].name, values[i])
		}
	}
	number := func(i int) int {
		n, err := parseWhole(values[i])
		check(i, err)
		return int(n)
	}
	instant := func(i int) time.Time {
		t, err := time.Parse(time.RFC3339, values[i])
		if err != nil {
			t, err = p.timestamps.Parse(values[i])
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", columns[i].name, err)
		}
		return t
	}
	e := Entry{
		Format: number(0), Flow: values[1], Number: uint64(number(2)), Round: number(3),
		Received: instant(4), Due: instant(5), Sent: instant(6), Done: instant(7),
		Attempts: number(8), Fate: strings.ToLower(values[9]), Status: number(10), Error: values[11],
		Device: parseDevice(values[deviceColumn]), HasDeviceField: hasDevice, Code: values[codeColumn],
	}
	if e.Format > ResultsFormat {
		return fmt.Errorf("it has format %d, and this version reads up to %d", e.Format, ResultsFormat)
	}
	if e.Format == ResultsFormat {
		e.Step, e.Part, e.Test = values[stepColumn], strings.ToLower(values[partColumn]), values[testColumn]
		if values[waitedColumn] != "" {
			e.Waited = time.Duration(number(waitedColumn)) * time.Microsecond
		}
		if !e.BeginsVisit() && !e.EndsVisit() && e.Part != MiddlePart {
			check(partColumn, strconv.ErrSyntax)
		}
	}
	if first == nil {
		p.visit(&e)
	}
	return first
}

// parseWhole reads a whole number, also as tools such as pandas rewrite one: 200.0, 200,00 or 2E+02.
func parseWhole(text string) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err == nil {
		return n, nil
	}
	numbers := sheet.Numbers{Wary: true}
	if x, fault := numbers.Parse(text); fault == nil && numbers.Check() == nil && x == math.Trunc(x) && x >= 0 && x < 1<<53 {
		return uint64(x), nil
	}
	return 0, err
}
