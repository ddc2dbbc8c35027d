package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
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

// defaultTestShare is the share of a dealt table of clicks that is held out.
const defaultTestShare = 0.2

// A table is a CSV file of clicks in memory. The rows of each device form a linked list.
type table struct {
	width int
	// blocks has the features of blockRows rows each, in the file's order.
	blocks [][]uint32
	labels []uint8
	// next has, for each row, the next row of the same device, or -1.
	next    []int32
	devices []tableDevice
	// dealt says that no column splits the rows, so that the table has no devices until they are dealt.
	dealt bool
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
func fold(text string, matchCase bool) string {
	if isLowerASCII(text) {
		return text
	}
	text = norm.NFC.String(text)
	if matchCase {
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

// openClicks reads a table of clicks, and splits it by its device column or deals its rows.
func (s Spec) openClicks(ctx context.Context, path string, o Options) (*Set, error) {
	t, err := readTable(ctx, path, s, o)
	if err != nil {
		return nil, err
	}
	if t.dealt {
		return s.dealClicks(ctx, t, o)
	}
	test := s.testDevices()
	if s.TestDevices == nil {
		test = max(0, min(test, len(t.devices)-o.Devices))
	}
	if o.Devices+test > len(t.devices) {
		return nil, fmt.Errorf("%s has %d devices, and the task needs %d to train and %d to test", path, len(t.devices), o.Devices, test)
	}
	return holdOut(t, test, len(t.devices)-1), nil
}

func (s Spec) dealClicks(ctx context.Context, t *table, o Options) (*Set, error) {
	classes := make([]uint32, len(t.labels))
	for row, label := range t.labels {
		classes[row] = uint32(label)
	}
	hands, test, err := s.deal(ctx, classes, defaultTestShare, o)
	if err != nil {
		return nil, err
	}
	for _, rows := range hands {
		t.addDevice(rows)
	}
	set := &Set{Source: t}
	if len(test) > 0 {
		t.addDevice(test)
		t.Rows(len(hands), &set.Test)
	}
	if !s.asksForDeal() {
		set.Note = s.CSV + " has no column device_id, so its rows are dealt evenly; to split them by another column, name it as `device`"
	}
	return set, nil
}

// addDevice adds a device that has some rows, and its number for a name.
func (t *table) addDevice(rows []uint32) {
	for i, row := range rows[1:] {
		t.next[rows[i]] = int32(row)
	}
	t.devices = append(t.devices, tableDevice{name: strconv.Itoa(len(t.devices)), first: int32(rows[0])})
}

func readTable(ctx context.Context, path string, s Spec, o Options) (*table, error) {
	device := sheet.Column{cmp.Or(s.Device, "device_id")}
	needed := []sheet.Column{{cmp.Or(s.Label, "click")}}
	for _, name := range s.Features {
		needed = append(needed, sheet.Column{name})
	}
	required := needed
	if s.Device != "" || s.TestDevices != nil {
		required = slices.Concat([]sheet.Column{device}, needed)
	}
	file, err := sheet.Open(path, required...)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	l, err := findLayout(file, device, needed, o.ModelSize)
	if err != nil {
		return nil, &sheet.Error{File: path, Err: err}
	}

	l.matchCase = s.MatchCase

	t := &table{width: 1 + len(l.features), dealt: l.device < 0 || s.asksForDeal()} // The width includes the bias.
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

// findLayout finds the device's column, if there is one, and the needed ones: the label and any features that the user named.
func findLayout(file *sheet.Reader, device sheet.Column, needed []sheet.Column, modelSize int) (layout, error) {
	l := layout{device: file.Index(device), label: file.Index(needed[0])}
	for _, named := range needed[1:] {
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
	row := int32(len(t.labels))
	if row == maxRows {
		return file.Errorf(-1, "a dataset has at most %d rows", maxRows)
	}
	if !t.dealt {
		if err := t.assign(row, file, l, numbers); err != nil {
			return err
		}
	}
	t.labels, t.next = append(t.labels, label), append(t.next, -1)

	if row%blockRows == 0 {
		t.blocks = append(t.blocks, make([]uint32, blockRows*t.width))
	}
	features := t.features(row)[1:] // the first is the bias
	for i, at := range l.features {
		features[i] = l.columns[i].feature(xxhash.Sum64String(fold(file.Text(at), l.matchCase)))
	}
	return nil
}

// assign gives the file's present row to the device that it names.
func (t *table) assign(row int32, file *sheet.Reader, l *layout, numbers map[string]int) error {
	name := file.Text(l.device)
	key := fold(name, l.matchCase)
	number, known := numbers[key]
	switch {
	case name == "" || len(name) > 256:
		return file.Errorf(l.device, "must name the row's device, in 1 to 256 bytes")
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
	return 0, file.Errorf(column, "a label is 0 or 1, true or false, or yes or no, not %.40q; other labels need `labels` in place of `csv`",
		file.Text(column))
}
