// Package dataset gives each device its rows: from a CSV file that is split by a column, or from a
// seeded generator. A row's features are hashed to indices of weights, and the first is always 0, the bias.
//
// It serves the deviceflow command, and its names may change in any release.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/operator"
)

// DefaultTestDevices is how many devices are held out, if that many are to spare.
const DefaultTestDevices = 1000

// A Spec is a dataset as a task file gives it. It has CSV or Synthetic.
type Spec struct {
	Synthetic *Synthetic `json:"synthetic,omitempty"`

	CSV      string   `json:"csv,omitempty"`
	Device   string   `json:"device,omitempty"`   // the column to split by; default: device_id
	Label    string   `json:"label,omitempty"`    // default: click
	Features []string `json:"features,omitempty"` // default: all other columns but id
	// MatchCase keeps apart cells that differ only in letter case.
	MatchCase bool `json:"match_case,omitempty"`

	TestDevices *int `json:"test_devices,omitempty"`
}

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
	// Test has the rows of the held-out devices, none of which is among those of Source.
	Test        operator.Rows
	TestDevices int
}

// Options say what a set is opened for.
type Options struct {
	Name      string // sets with different names get different devices from one seed
	Devices   int
	ModelSize int // at least 2
	Seed      int64
}

// Check says what is wrong with s, and reads no file.
func (s Spec) Check() error {
	switch {
	case (s.Synthetic == nil) == (s.CSV == ""):
		return errors.New("give one of synthetic, as in {synthetic: {rows_per_device: 20}}, " +
			"and csv, as in {csv: train.csv, device: device_id, label: click}")
	case s.TestDevices != nil && (*s.TestDevices < 0 || *s.TestDevices > 1e6):
		return strict.Errorf("test_devices", "must be from 0 to 1,000,000, not %d", *s.TestDevices)
	case s.Synthetic == nil:
		return nil
	case s.Device != "" || s.Label != "" || s.Features != nil || s.MatchCase:
		return errors.New("device, label, features and match_case are about columns, so they need csv")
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
	set := &Set{TestDevices: s.testDevices()}
	last := 1<<31 - 1 // held-out devices count down from here, so they are the same for any fleet
	if s.Synthetic != nil {
		set.Source = newGenerator(*s.Synthetic, o)
	} else {
		table, err := readTable(ctx, s, o)
		if err != nil {
			return nil, err
		}
		if s.TestDevices == nil {
			set.TestDevices = max(0, min(set.TestDevices, len(table.devices)-o.Devices))
		}
		if o.Devices+set.TestDevices > len(table.devices) {
			return nil, fmt.Errorf("%s has %d devices, and the task needs %d to train and %d to test",
				s.CSV, len(table.devices), o.Devices, set.TestDevices)
		}
		set.Source = table
		last = len(table.devices) - 1
	}
	set.Test = Gather(set, set.TestDevices, func(i int) int { return last - i })
	return set, nil
}

// Gather returns the rows of n devices as one.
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
