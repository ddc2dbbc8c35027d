package operator

import (
	"context"
	"math/bits"
	"slices"
)

// regression trains a logistic model by stochastic gradient descent, over a device's rows in their
// order. It copies only the weights that those rows use, so its work does not grow with the model.
type regression struct {
	rate          float64
	epochs, batch int

	// Each distinct feature of a device has a slot, numbered from 0. These buffers are reused for each device.

	// table is a hash table with open addressing. An entry is a feature's slot plus one, or 0 if it is free.
	table []uint32
	// slots is the rows' features, each replaced by its slot.
	slots []uint32
	// weights has the weight of each slot.
	weights []float64
	// steps has the error of each row in the present batch.
	steps []float64
}

func newRegression(t Training) *regression {
	r := &regression{}
	r.rate, r.epochs, r.batch = t.values()
	return r
}

func (r *regression) Apply(ctx context.Context, t *Turn) error {
	if t.Model == nil {
		return errNoModel
	}
	u := &t.Update
	u.Samples = t.Rows.Len()
	u.Indices = r.assignSlots(&t.Rows, u.Indices[:0])
	u.Deltas = u.Deltas[:0]
	r.weights = r.weights[:0]
	for _, feature := range u.Indices {
		if int64(feature) >= int64(len(t.Model.Weights)) {
			return outsideModel(feature, len(t.Model.Weights))
		}
		r.weights = append(r.weights, float64(t.Model.Weights[feature]))
	}
	rows := Rows{Width: t.Rows.Width, Features: r.slots, Labels: t.Rows.Labels}
	for epoch := range r.epochs {
		if epoch%64 == 63 && ctx.Err() != nil {
			return ctx.Err()
		}
		r.descend(&rows)
	}
	for slot, feature := range u.Indices {
		u.Deltas = append(u.Deltas, float32(r.weights[slot]-float64(t.Model.Weights[feature])))
	}
	return nil
}

// assignSlots gives each distinct feature a slot, and appends the features to used in that order.
func (r *regression) assignSlots(rows *Rows, used []uint32) []uint32 {
	// The table has 2^order entries, which is over twice the number of features.
	order := bits.Len(uint(len(rows.Features))) + 1
	r.table = slices.Grow(r.table[:0], 1<<order)[:1<<order]
	clear(r.table)
	r.slots = slices.Grow(r.slots[:0], len(rows.Features))[:len(rows.Features)]
	table, mask := r.table, uint32(len(r.table)-1)
	for i, feature := range rows.Features {
		at := feature * 0x9e3779b1 >> (32 - order) // Fibonacci hashing
		for table[at] != 0 && used[table[at]-1] != feature {
			at = (at + 1) & mask
		}
		if table[at] == 0 {
			used = append(used, feature)
			table[at] = uint32(len(used))
		}
		r.slots[i] = table[at] - 1
	}
	return used
}

// descend goes over the rows once. For each batch, it takes a step along the mean gradient.
func (r *regression) descend(rows *Rows) {
	weights := r.weights
	if r.batch == 1 { // a faster form of the loop below
		for i, label := range rows.Labels {
			row := rows.Row(i)
			add(weights, row, r.rate*(float64(label)-Sigmoid(sum(weights, row))))
		}
		return
	}
	for first := 0; first < rows.Len(); {
		n := min(r.batch, rows.Len()-first)
		r.steps = r.steps[:0]
		for i := first; i < first+n; i++ {
			r.steps = append(r.steps, float64(rows.Labels[i])-Sigmoid(sum(weights, rows.Row(i))))
		}
		for i, step := range r.steps {
			add(weights, rows.Row(first+i), step*(r.rate/float64(n)))
		}
		first += n
	}
}

// sum returns the sum of a row's weights. It keeps four totals, so that the processor need not finish one addition before the next.
func sum(weights []float64, row []uint32) float64 {
	var a, b, c, d float64
	for ; len(row) >= 4; row = row[4:] {
		a += weights[row[0]]
		b += weights[row[1]]
		c += weights[row[2]]
		d += weights[row[3]]
	}
	for _, slot := range row {
		a += weights[slot]
	}
	return a + b + (c + d)
}

func add(weights []float64, row []uint32, step float64) {
	for _, slot := range row {
		weights[slot] += step
	}
}

func (*regression) Close() {}
