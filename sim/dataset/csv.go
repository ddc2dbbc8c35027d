package dataset

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/unicode/norm"

	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/sim/operator"
)

// blockRows is how many rows are allocated at once, so that a growing table is never copied.
const blockRows = 1 << 12

// A table is a CSV file in memory. The rows of each device form a linked list.
type table struct {
	width int
	// blocks has the features of blockRows rows each, in the file's order.
	blocks [][]uint32
	labels []uint8
	// next has, for each row, the next row of the same device, or -1.
	next    []int32
	devices []tableDevice
}

// A tableDevice is one device of a table.
type tableDevice struct {
	name string
	// rank orders the devices in a seeded shuffle, which the order of the file's rows does not affect.
	rank uint64
	// first and last are the ends of the device's list of rows.
	first, last int32
}

// features returns the memory for a row's features.
func (t *table) features(row int32) []uint32 {
	return t.blocks[row/blockRows][int(row%blockRows)*t.width:][:t.width]
}

func (t *table) Name(device int) string { return t.devices[device].name }

func (t *table) Rows(device int, into *operator.Rows) {
	*into = operator.Rows{Width: t.width, Features: into.Features[:0], Labels: into.Labels[:0]}
	for row := t.devices[device].first; row >= 0; row = t.next[row] {
		into.Features = append(into.Features, t.features(row)...)
		into.Labels = append(into.Labels, t.labels[row])
	}
}

// A layout says which of a file's columns has what.
type layout struct {
	device, label int
	features      []int
	// columns has the hasher of each of the features.
	columns   []column
	matchCase bool
}

// fold returns one spelling for all texts that count as the same: in Unicode's composed form and,
// unless case matters, in lower case.
func (l *layout) fold(text string) string {
	if isLowerASCII(text) {
		return text
	}
	text = norm.NFC.String(text)
	if l.matchCase {
		return text
	}
	return strings.ToLower(text)
}

// isLowerASCII reports whether text is ASCII without capital letters, as nearly all cells are.
func isLowerASCII(text string) bool {
	for i := range len(text) {
		if c := text[i]; c >= utf8.RuneSelf || 'A' <= c && c <= 'Z' {
			return false
		}
	}
	return true
}

func readTable(ctx context.Context, s Spec, o Options) (*table, error) {
	needed := []sheet.Column{{cmp.Or(s.Device, "device_id")}, {cmp.Or(s.Label, "click")}}
	for _, name := range s.Features {
		needed = append(needed, sheet.Column{name})
	}
	file, err := sheet.Open(s.CSV, needed...)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	l, err := findLayout(file, needed, o.ModelSize)
	if err != nil {
		return nil, &sheet.Error{File: s.CSV, Err: err}
	}

	l.matchCase = s.MatchCase

	t := &table{width: 1 + len(l.features)} // with the bias
	numbers := map[string]int{}
	for file.Next() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := t.add(file, &l, numbers); err != nil {
			return nil, err
		}
	}
	for i, d := range t.devices {
		t.devices[i].rank = splitmix.At(uint64(o.Seed), xxhash.Sum64String(d.name))
	}
	slices.SortFunc(t.devices, func(a, b tableDevice) int { return cmp.Compare(a.rank, b.rank) })
	return t, file.Err()
}

// findLayout finds the needed columns, which are the device, the label and any features that the user named.
func findLayout(file *sheet.Reader, needed []sheet.Column, modelSize int) (layout, error) {
	l := layout{device: file.Index(needed[0]), label: file.Index(needed[1])}
	for _, named := range needed[2:] {
		l.features = append(l.features, file.Index(named))
	}
	if len(l.features) == 0 { // the default is all other columns but id
		for i, name := range file.Header {
			if i != l.device && i != l.label && name != "id" && name != "" {
				l.features = append(l.features, i)
			}
		}
	}
	if l.device == l.label || slices.Contains(l.features, l.label) {
		return l, errors.New("the label's column cannot also be the device's, or a feature")
	}
	slices.SortFunc(l.features, func(a, b int) int { return cmp.Compare(file.Header[a], file.Header[b]) })
	l.features = slices.Compact(l.features)
	for _, i := range l.features {
		l.columns = append(l.columns, newColumn(file.Header[i], modelSize))
	}
	return l, nil
}

// add takes the file's present row. numbers has each device's index in t.devices, by its folded name.
func (t *table) add(file *sheet.Reader, l *layout, numbers map[string]int) error {
	label, err := readLabel(file, l.label)
	if err != nil {
		return err
	}
	name, row := file.Text(l.device), int32(len(t.labels))
	key := l.fold(name)
	number, known := numbers[key]
	switch {
	case name == "" || len(name) > 256:
		return file.Errorf(l.device, "must name the row's device, in 1 to 256 bytes")
	case row == 1<<31-1:
		return file.Errorf(-1, "a dataset has at most %d rows", row)
	case known && name != t.devices[number].name && norm.NFC.String(name) != t.devices[number].name:
		return file.Errorf(l.device, "%q and %q differ only in letter case; spell them alike, or set match_case if they are two devices",
			name, t.devices[number].name)
	case known:
		device := &t.devices[number]
		t.next[device.last] = row
		device.last = row
	default:
		name = strings.Clone(norm.NFC.String(name))
		if key == name {
			key = name // the copy, so that the map does not keep the whole row in memory
		}
		numbers[key] = len(t.devices)
		t.devices = append(t.devices, tableDevice{name: name, first: row, last: row})
	}
	t.labels, t.next = append(t.labels, label), append(t.next, -1)

	if row%blockRows == 0 {
		t.blocks = append(t.blocks, make([]uint32, blockRows*t.width))
	}
	features := t.features(row)[1:] // the first is the bias
	for i, at := range l.features {
		features[i] = l.columns[i].feature(xxhash.Sum64String(l.fold(file.Text(at))))
	}
	return nil
}

func readLabel(file *sheet.Reader, column int) (uint8, error) {
	switch strings.ToLower(file.Text(column)) {
	case "0", "false", "no":
		return 0, nil
	case "1", "true", "yes":
		return 1, nil
	}
	if n, err := file.Number(column); err == nil && (n == 0 || n == 1) {
		return uint8(n), nil
	}
	return 0, file.Errorf(column, "a label is 0 or 1, true or false, or yes or no, not %.40q", file.Text(column))
}
