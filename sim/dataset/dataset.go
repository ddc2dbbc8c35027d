// Package dataset gives each device its rows: from a table of clicks, from a seeded generator of clicks, or as row
// numbers from a table of labels. A table is split by a column that names devices, or its rows are dealt.
// A click's features are hashed to indices of weights, and the first is always 0, the bias.
//
// It serves the deviceflow command, and its names may change in any release.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/operator"
)

// DefaultTestDevices is how many devices are held out, if that many are to spare.
const DefaultTestDevices = 1000

// A Spec is a dataset as a task file gives it. It has one of Synthetic, CSV and Labels.
type Spec struct {
	Synthetic *Synthetic `json:"synthetic,omitempty"`

	CSV      string   `json:"csv,omitempty"`
	Device   string   `json:"device,omitempty"`   // the column to split by; default: device_id
	Label    string   `json:"label,omitempty"`    // default: click
	Features []string `json:"features,omitempty"` // default: all other columns but id
	// MatchCase keeps apart cells that differ only in letter case.
	MatchCase bool `json:"match_case,omitempty"`

	// Labels is a table with a label for each row of data that only the user's programs read.
	Labels string `json:"labels,omitempty"`

	// Dirichlet and Shards say how rows are dealt. Without either, they are dealt evenly.
	Dirichlet *float64 `json:"dirichlet,omitempty"`
	Shards    *int     `json:"shards,omitempty"` // for each device
	// Test is how many rows are held out before the deal: a share if it is below 1, and otherwise a number.
	Test *float64 `json:"test,omitempty"`

	TestDevices *int `json:"test_devices,omitempty"`
}

// File returns the path of the dataset's table. It is empty for synthetic data.
func (s Spec) File() string { return cmp.Or(s.CSV, s.Labels) }

// HasClicks reports whether the rows have features and labels, as the built-in regression needs.
func (s Spec) HasClicks() bool { return s.Synthetic != nil || s.CSV != "" }

// A Source has the rows of devices, which it numbers from 0. It is safe for concurrent use.
type Source interface {
	// Name is unique within the source.
	Name(device int) string
	// Rows replaces into with a copy of the device's rows, in into's own memory.
	Rows(device int, into *operator.Rows)
}

// A Set is a dataset, opened for a number of devices.
type Set struct {
	Source
	// Test has the held-out rows, none of which is among those of Source. TestDevices is zero if they belong to no device.
	Test        operator.Rows
	TestDevices int
	// Note is a sentence about a choice that the user did not make. It is usually empty.
	Note string
}

// Options say what a set is opened for.
type Options struct {
	Name      string // sets with different names get different devices from one seed
	Devices   int
	ModelSize int // at least 2
	Seed      int64
	// Path resolves the path of a table. It may be nil.
	Path func(string) string
}

// Empty is the source of devices that have no rows.
type Empty struct{}

// Name implements [Source].
func (Empty) Name(device int) string { return strconv.Itoa(device) }

// Rows implements [Source].
func (Empty) Rows(_ int, into *operator.Rows) { *into = operator.Rows{} }

// Check says what is wrong with s, and reads no file.
func (s Spec) Check() error {
	aboutClicks := s.Device != "" || s.Features != nil
	switch {
	case (s.Synthetic == nil) == (s.File() == ""), s.CSV != "" && s.Labels != "":
		return errors.New("give one of synthetic, as in {synthetic: {rows_per_device: 20}}, " +
			"csv, as in {csv: train.csv, device: device_id, label: click}, and labels, as in {labels: labels.csv}")
	case s.TestDevices != nil && (*s.TestDevices < 0 || *s.TestDevices > 1e6):
		return strict.Errorf("test_devices", "must be from 0 to 1,000,000, not %d", *s.TestDevices)
	case s.Labels != "" && aboutClicks:
		return errors.New("device and features are about a table of clicks, so they need csv")
	case s.Synthetic == nil:
		return s.checkDeal()
	case aboutClicks || s.Label != "" || s.MatchCase:
		return errors.New("device, label, features and match_case are about columns, so they need csv")
	case s.asksForDeal():
		return errors.New("dirichlet, shards and test deal the rows of a table, so they need csv or labels")
	}
	return strict.At("synthetic", s.Synthetic.check())
}

// HeldOutBytes returns the memory that a synthetic set's held-out rows take. For a CSV file it returns zero,
// since that is not known before the file is read.
func (s Spec) HeldOutBytes() int64 {
	if s.Synthetic == nil {
		return 0
	}
	rows := int64(s.testDevices()) * int64(s.Synthetic.rows())
	return rows * int64(4*syntheticWidth+1)
}

func (s Spec) testDevices() int {
	if s.TestDevices == nil {
		return DefaultTestDevices
	}
	return *s.TestDevices
}

// Open reads or prepares the data.
func (s Spec) Open(ctx context.Context, o Options) (*Set, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	path := s.File()
	if o.Path != nil {
		path = o.Path(path)
	}
	switch {
	case s.Labels != "":
		return s.openLabels(ctx, path, o)
	case s.CSV != "":
		return s.openClicks(ctx, path, o)
	default:
		// Held-out devices count down from the last number, so they are the same for any fleet.
		return holdOut(newGenerator(*s.Synthetic, o), s.testDevices(), math.MaxInt32), nil
	}
}

// holdOut returns a set whose held-out devices are the n that end with the device last.
func holdOut(source Source, n, last int) *Set {
	return &Set{Source: source, TestDevices: n, Test: Gather(source, n, func(i int) int { return last - i })}
}

// Gather returns the clicks of n devices as one set of rows.
func Gather(from Source, n int, device func(i int) int) (all operator.Rows) {
	// The parts are joined once at the end, which is much faster than growing one slice.
	features, labels := make([][]uint32, n), make([][]uint8, n)
	for i := range n {
		var one operator.Rows
		from.Rows(device(i), &one)
		all.Width = one.Width
		features[i], labels[i] = one.Features, one.Labels
	}
	all.Features, all.Labels = slices.Concat(features...), slices.Concat(labels...)
	return all
}

// A column hashes its values to features. The same value in another column is another feature.
type column struct {
	salt uint64
	span uint64 // the model's size, less the bias
}

func newColumn(name string, modelSize int) column {
	return column{xxhash.Sum64String(name), uint64(modelSize - 1)}
}

// feature returns the index of a value's weight, from 1 to span. It scales the hash's top 32 bits to that range.
func (c column) feature(value uint64) uint32 {
	hash := splitmix.At(c.salt, value) >> 32
	return 1 + uint32((hash*c.span)>>32)
}
