package profile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/units"
)

const (
	// MaxRows limits a table.
	MaxRows = 1_000_000
	// maxName is the most bytes of a name. It leaves room for the number that a later deal adds.
	maxName = 1000
)

// A Table is the contents of a file of profiles.
type Table struct {
	// File is the name that the table was read under.
	File string
	Rows []Profile
	// Ignored names the columns that mean nothing to a profile.
	Ignored []string
	// Footer is the label of the last row, if that row may well be a summary or a note. It is read as a profile all the same.
	Footer string
}

// A column is one that a table may have. Its read function is called for each cell that is not empty.
type column struct {
	names sheet.Column
	read  func(p *Profile, text string) error
	// example is a cell with a unit. It is empty for the columns that hold text.
	example string
}

var columns = []column{
	{names: sheet.Column{"device", "device_id", "client", "client_id"}, read: func(p *Profile, text string) error {
		return readName(&p.Device, text)
	}},
	{names: sheet.Column{"name"}, read: func(p *Profile, text string) error {
		return readName(&p.Name, text)
	}},
	{names: sheet.Column{"up", "upload", "uplink"}, example: "10Mbit/s", read: func(p *Profile, text string) error {
		return p.Up.UnmarshalText([]byte(withDecimalPoint(text)))
	}},
	{names: sheet.Column{"down", "download", "downlink"}, example: "10Mbit/s", read: func(p *Profile, text string) error {
		return p.Down.UnmarshalText([]byte(withDecimalPoint(text)))
	}},
	{names: sheet.Column{"latency", "rtt"}, example: "60ms", read: func(p *Profile, text string) error {
		p.Latency = new(time.Duration)
		return readDuration(p.Latency, text)
	}},
	{names: sheet.Column{"compute"}, example: "5s", read: func(p *Profile, text string) error {
		return readDuration(&p.Compute, text)
	}},
	{names: sheet.Column{"dropout"}, example: "10%", read: func(p *Profile, text string) error {
		p.Dropout = new(float64)
		return readChance(p.Dropout, text)
	}},
}

// anyColumn has the names of all the columns.
var anyColumn = func() (names sheet.Column) {
	for _, c := range columns {
		names = append(names, c.names...)
	}
	return names
}()

// ReadTable reads the contents of a file. Its error is a [*sheet.Error].
func ReadTable(file string, data []byte) (*Table, error) {
	r, err := sheet.Read(file, bytes.NewReader(data), anyColumn)
	if _, noHeader := errors.AsType[*sheet.NoHeaderError](err); noHeader {
		err = &sheet.Error{File: file, Err: errors.New("no header row has any of the columns device, name, up, down, latency, " +
			"compute and dropout; units belong in the cells")}
	}
	if err != nil {
		return nil, err
	}

	t := &Table{File: file}
	indexes, err := t.findColumns(r)
	if err != nil {
		return nil, err
	}
	devices, names := firstLines{}, firstLines{}
	for r.Next() {
		if len(t.Rows) == MaxRows {
			return nil, r.Errorf(-1, "there are more rows than the limit of %d", MaxRows)
		}
		if err := checkIsProfile(r); err != nil {
			return nil, err
		}
		p, err := readRow(r, indexes)
		if err != nil {
			return nil, err
		}
		if err := devices.add(r, "device", p.Device); err != nil {
			return nil, err
		}
		if err := names.add(r, "name", p.Name); err != nil {
			return nil, err
		}
		t.Rows = append(t.Rows, p)
		t.noteUnnamedColumns(r)
		t.Footer = footerLabel(r)
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	if len(t.Rows) == 0 {
		return nil, &sheet.Error{File: file, Err: errors.New("there are no rows under the header")}
	}
	return t, t.checkNames(devices, names)
}

// laterDeal fits the name that a row has when it is dealt again, and captures the row's own.
var laterDeal = regexp.MustCompile(`^(.+)#(?:[2-9]|[1-9]\d+)$`)

// checkNames refuses a name that another row's device would have too. The two would count as one in journals and draws.
func (t *Table) checkNames(devices, names firstLines) error {
	if len(names) == 0 {
		return nil
	}
	for _, p := range t.Rows {
		if parts := laterDeal.FindStringSubmatch(p.Name); parts != nil && names[parts[1]] > 0 {
			err := fmt.Errorf("the name %.40q is kept for a later deal of the row on line %d", p.Name, names[parts[1]])
			return &sheet.Error{File: t.File, Line: names[p.Name], Err: err}
		}
		if line, taken := names[p.Device]; taken && p.Name == "" {
			err := fmt.Errorf("the name %.40q is the id of the device on line %d", p.Device, devices[p.Device])
			return &sheet.Error{File: t.File, Line: line, Err: err}
		}
	}
	return nil
}

// noteUnnamedColumns adds to t.Ignored the columns in which the present row has a cell, and the header has none.
func (t *Table) noteUnnamedColumns(r *sheet.Reader) {
	for at, header := range r.Header {
		if header != "" || r.Text(at) == "" {
			continue
		}
		if name := fmt.Sprint("column ", at+1); !slices.Contains(t.Ignored, name) {
			t.Ignored = append(t.Ignored, name)
		}
	}
}

// findColumns returns where each of columns stands, or -1. It notes the other columns in t.Ignored.
func (t *Table) findColumns(r *sheet.Reader) ([]int, error) {
	indexes := make([]int, len(columns))
	for i, c := range columns {
		indexes[i] = r.Index(c.names)
	}
	for at, header := range r.Header {
		if header == "" || slices.Contains(indexes, at) {
			continue
		}
		firstWord := header[:strings.IndexAny(header+"_", "_([")]
		for i, c := range columns {
			if slices.Contains(c.names, header) {
				return nil, r.Errorf(at, "the column %s says this already", r.Header[indexes[i]])
			}
			if indexes[i] < 0 && c.example != "" && slices.Contains(c.names, firstWord) {
				return nil, r.Errorf(at, "call this column %s, and give each cell its unit, as in %s", c.names[0], c.example)
			}
		}
		t.Ignored = append(t.Ignored, header)
	}
	return indexes, nil
}

func readRow(r *sheet.Reader, indexes []int) (p Profile, _ error) {
	for i, c := range columns {
		text := r.Text(indexes[i])
		if text == "" {
			continue
		}
		if c.example != "" && r.MayGroupByPoints() && pointThousands.MatchString(text) {
			return p, r.Errorf(indexes[i], "%.40q has two readings; leave out a thousands separator, or write a decimal comma", text)
		}
		if err := c.read(&p, text); err != nil {
			return p, r.Errorf(indexes[i], "%w", err)
		}
	}
	return p, nil
}

// firstLines has the line of each value that a column has had so far.
type firstLines map[string]int

func (f firstLines) add(r *sheet.Reader, what, value string) error {
	if value == "" {
		return nil
	}
	if first, repeated := f[value]; repeated {
		return r.Errorf(-1, "the %s %.40q is on line %d already", what, value, first)
	}
	f[value] = r.Line()
	return nil
}

func readName(into *string, text string) error {
	*into = strings.Clone(strings.TrimSpace(sheet.Plain(text))) // or it would keep the whole row in memory
	if len(*into) > maxName {
		return fmt.Errorf("the cell is over %d bytes", maxName)
	}
	return nil
}

func readDuration(into *time.Duration, text string) error {
	if err := (*units.Duration)(into).UnmarshalText([]byte(withDecimalPoint(text))); err != nil {
		return err
	}
	if *into < 0 {
		return fmt.Errorf("%v is negative", *into)
	}
	return nil
}

func readChance(into *float64, text string) (err error) {
	number, isPercent := strings.CutSuffix(withDecimalPoint(text), "%")
	*into, err = strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		*into /= 100
	}
	if err != nil || !(*into >= 0 && *into <= 1) {
		return fmt.Errorf("%.40q is not a chance from 0 to 1, or from 0%% to 100%%", text)
	}
	return nil
}

// These fit the start of 1,234ms and of 1.234ms, whose mark could be a decimal one or a thousands separator.
var (
	commaThousands = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}(\D|$)`)
	pointThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}(\D|$)`)
)

// withDecimalPoint rewrites a decimal comma. It leaves an ambiguous comma, so that the cell is refused.
func withDecimalPoint(text string) string {
	if strings.ContainsFunc(text, unicode.IsSpace) {
		text = strings.Join(strings.Fields(text), " ") // spreadsheets put a no-break space before a unit
	}
	if !strings.Contains(text, ",") || commaThousands.MatchString(text) {
		return text
	}
	return strings.Replace(text, ",", ".", 1)
}
