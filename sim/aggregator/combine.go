package aggregator

import (
	"context"
	"fmt"
	"io"
	"math/bits"
	"slices"

	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

// A combiner gathers checked updates, and makes the next model of them.
type combiner interface {
	add(m *Message, staleness int, weight float64) error
	// next returns the next version, and leaves nothing gathered. mass is the divisor of the updates' mean, and is not zero.
	// The model may be changed in place, unless it is shared.
	next(model *operator.Model, shared bool, mass float64) (*operator.Model, error)
	// save returns what the combiner keeps from one model to the next, or nil, and restore takes that back.
	save(files *tensor.Folder) (*tensor.File, error)
	restore(*tensor.File) error
}

func newCombiner(ctx context.Context, o Options) combiner {
	switch {
	case o.Program != nil:
		return &programCombiner{ctx: ctx, program: o.Program, files: o.Files}
	case o.Model.Dense():
		size := o.Model.Tensors.Layout.Len()
		return &denseCombiner{newStepper(o.Optimizer, size), make([]float64, size), o.Model.Tensors.Layout, o.Files}
	default:
		size := len(o.Model.Weights)
		return &sparseCombiner{newStepper(o.Optimizer, size), make([]float64, size), make([]uint64, size/64+1)}
	}
}

// A sparseCombiner sums updates that each have some of a list of weights.
type sparseCombiner struct {
	*stepper
	// sums has, for each weight, the sum of the waiting deltas, each times its update's weight.
	sums []float64
	// touched has a bit for each sum that is in use, so that a few updates to a wide model cost little.
	touched []uint64
}

func (c *sparseCombiner) add(m *Message, _ int, weight float64) error {
	for i, index := range m.Indices {
		c.sums[index] += weight * float64(m.Deltas[i])
		c.touched[index/64] |= 1 << (index % 64)
	}
	return nil
}

func (c *sparseCombiner) next(model *operator.Model, shared bool, mass float64) (*operator.Model, error) {
	if shared {
		model = &operator.Model{Version: model.Version, Weights: slices.Clone(model.Weights)}
	}
	model.Version++
	move := func(first, end int) {
		c.step(c.sums[first:end], first, mass)
		for i := first; i < end; i++ {
			model.Weights[i] = tensor.Saturate(float64(model.Weights[i]) + c.sums[i])
			c.sums[i] = 0
		}
	}
	if len(c.moments) > 0 { // Moments change even where no update has a delta.
		move(0, len(c.sums))
		return model, nil
	}
	for word, set := range c.touched {
		for ; set != 0; set &= set - 1 { // each pass takes the lowest bit that is set
			i := 64*word + bits.TrailingZeros64(set)
			move(i, i+1)
		}
	}
	clear(c.touched)
	return model, nil
}

// A denseCombiner sums updates that each have all of a model's tensors. The model itself stays on disk.
type denseCombiner struct {
	*stepper
	// sums has a sum for each value of the layout.
	sums   []float64
	layout tensor.Layout
	files  *tensor.Folder
}

func (c *denseCombiner) add(m *Message, _ int, weight float64) error {
	return m.Tensors.AddTo(c.sums, c.layout, weight)
}

func (c *denseCombiner) next(model *operator.Model, _ bool, mass float64) (*operator.Model, error) {
	defer clear(c.sums)
	steps := func(t tensor.Type, first, n int) []float64 {
		sums := c.sums[first:][:n]
		if t.IsFloat() {
			c.step(sums, first, mass)
			return sums
		}
		for i := range sums { // Whole numbers are counters, such as a batch norm's, and not parameters. They take the plain mean.
			sums[i] /= mass
		}
		return sums
	}
	return operator.NewDenseModel(c.files, model.Version+1, c.layout, func(w io.Writer) error {
		return model.Tensors.Read(func(r *tensor.Reader) error { return r.WriteMoved(w, steps) })
	})
}

// A programCombiner stores each update, and leaves the rest to the user's program.
type programCombiner struct {
	ctx     context.Context
	program *operator.ModelProgram
	files   *tensor.Folder
	state   *tensor.File

	// waiting describes the updates, and stored has their files.
	waiting []operator.StoredUpdate
	stored  []*tensor.File
}

func (c *programCombiner) add(m *Message, staleness int, weight float64) error {
	header, err := m.Encode(Safetensors)
	if err != nil {
		return err
	}
	file, err := c.files.CreateWith(header, m.Tensors.WriteValues)
	if err != nil {
		return err
	}
	c.stored = append(c.stored, file)
	c.waiting = append(c.waiting,
		operator.StoredUpdate{Device: m.Device, Samples: m.Samples, Staleness: staleness, Weight: weight, Path: file.Path})
	return nil
}

func (c *programCombiner) next(model *operator.Model, _ bool, mass float64) (_ *operator.Model, err error) {
	for i := range c.waiting {
		c.waiting[i].Weight /= mass
	}
	model, c.state, err = c.program.Aggregate(c.ctx, model, c.waiting, c.state)
	for _, file := range c.stored {
		file.Release()
	}
	c.waiting, c.stored = nil, nil
	if err != nil {
		return nil, fmt.Errorf("the program of cloud.aggregate.run: %w", err)
	}
	return model, nil
}

func (c *programCombiner) save(*tensor.Folder) (*tensor.File, error) { return c.state, nil }

func (c *programCombiner) restore(state *tensor.File) error {
	c.state = state
	return nil
}
