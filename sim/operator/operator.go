// Package operator is what a device computes: the contract that all operators keep, the built-in
// ones, and the line protocol by which any program becomes one.
//
// Phones run this package too, so it builds on little.
//
// It serves the deviceflow command, and its names may change in any release.
package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/simdc/deviceflow/sim/tensor"
)

// An Operator plays one device after another. It is not safe for concurrent use.
type Operator interface {
	// Apply reads t and changes it. An error fails that device only.
	Apply(ctx context.Context, t *Turn) error
	// Close frees all that the operator holds, its process included.
	Close()
}

// A Turn is one device in one round, as it passes from operator to operator.
type Turn struct {
	Round  int // counted from 1
	Device string
	Grade  string
	Seed   uint32 // differs by task seed, round and device
	Model  *Model // shared, so never changed; nil if the cloud has none

	// Operators may replace these. The memory of Rows and Update is the turn's own, and is used again.
	Rows   Rows
	Update Update
	Data   json.RawMessage // anything else, for the next operator and then the cloud; never changed in place
	// Tensors is the path of the update to a dense model. The program that wrote it writes over it in its next turn.
	Tensors string
	// State is what the device is to keep from now on, or nil if that stays as it was.
	State *tensor.File
	// Foreign is set if a program has shown that it does not train logistic regression on the device's own features.
	Foreign bool
}

// Clear forgets the update and the data of the previous device, and keeps their memory.
func (t *Turn) Clear() {
	t.Update = Update{Indices: t.Update.Indices[:0], Deltas: t.Update.Deltas[:0]}
	t.Data = nil
	t.Tensors = ""
	t.State = nil
	t.Foreign = false
}

// Rows are a device's examples. Each has a label of 0 or 1, and Width features, which are indices of weights.
// If only programs know the examples, Rows has their Numbers and nothing else.
type Rows struct {
	Width    int
	Features []uint32 // row after row
	Labels   []uint8
	Numbers  []uint32 // counted from 0
}

// Len returns the number of rows.
func (r *Rows) Len() int { return max(len(r.Labels), len(r.Numbers)) }

// Row returns the features of row i.
func (r *Rows) Row(i int) []uint32 { return r.Features[i*r.Width:][:r.Width] }

// An Update says how training moved some of the model's weights.
type Update struct {
	Samples int      `json:"samples"` // the update's weight in the average
	Indices []uint32 `json:"indices"`
	Deltas  Floats   `json:"deltas"`
}

// Check says why u cannot be added to a model of size weights.
func (u *Update) Check(size int) error {
	switch {
	case u.Samples < 0 || u.Samples > math.MaxInt32 || u.Samples == 0 && len(u.Indices) > 0:
		return fmt.Errorf("samples must be from 1 to %d, not %d", math.MaxInt32, u.Samples)
	case len(u.Indices) != len(u.Deltas):
		return fmt.Errorf("there are %d indices and %d deltas", len(u.Indices), len(u.Deltas))
	}
	for i, index := range u.Indices {
		if int64(index) >= int64(size) {
			return outsideModel(index, size)
		}
		if delta := u.Deltas[i]; delta-delta != 0 { // true only of NaN and infinity
			return fmt.Errorf("the delta of weight %d is %v", index, delta)
		}
	}
	return nil
}

func outsideModel(index uint32, size int) error {
	return fmt.Errorf("index %d is outside the model, which has %d weights", index, size)
}

// A Chain is operators that run in order. A Chain is itself an Operator.
type Chain []Operator

// Apply implements [Operator].
func (c Chain) Apply(ctx context.Context, t *Turn) error {
	for i, op := range c {
		if err := op.Apply(ctx, t); err != nil {
			if len(c) == 1 {
				return err
			}
			return fmt.Errorf("operator %d: %w", i+1, err)
		}
	}
	return nil
}

// Close implements [Operator].
func (c Chain) Close() {
	for _, op := range c {
		op.Close()
	}
}

var errNoModel = errors.New("there is no model to train: the cloud service gave none")
