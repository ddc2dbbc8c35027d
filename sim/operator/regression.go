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

	table   []uint32  // open addressing: a feature's slot, plus one
	slots   []uint32  // the rows, with slots for features
	weights []float64 // by slot
	steps   []float64 // of the batch's rows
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
	u.Samples, u.Indices, u.Deltas = t.Rows.Len(), r.gather(&t.Rows, u.Indices[:0]), u.Deltas[:0]
	r.weights = r.weights[:0]
	for _, feature := range u.Indices {
		if int64(feature) >= int64(len(t.Model.Weights)) {
			return outside(feature, len(t.Model.Weights))
		}
		r.weights = append(r.weights, float64(t.Model.Weights[feature]))
	}
	rows := Rows{t.Rows.Width, r.slots, t.Rows.Labels}
	for epoch := range r.epochs {
		if epoch%64 == 63 && ctx.Err() != nil {
			return ctx.Err()
		}
		for first := 0; first < rows.Len(); first += r.batch {
			r.descend(&rows, first, first+min(r.batch, rows.Len()-first))
		}
	}
	for slot, feature := range u.Indices {
		u.Deltas = append(u.Deltas, float32(r.weights[slot]-float64(t.Model.Weights[feature])))
	}
	return nil
}

// gather gives each distinct feature a slot, and appends the features to used in that order.
func (r *regression) gather(rows *Rows, used []uint32) []uint32 {
	order := bits.Len(uint(len(rows.Features))) + 1
	r.table = slices.Grow(r.table[:0], 1<<order)[:1<<order]
	clear(r.table)
	r.slots = slices.Grow(r.slots[:0], len(rows.Features))[:len(rows.Features)]
	table, mask := r.table, uint32(len(r.table)-1)
	for i, feature := range rows.Features {
		at := feature * 0x9e3779b1 >> (32 - order)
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

// descend takes one step along the mean gradient of the rows from first to end.
func (r *regression) descend(rows *Rows, first, end int) {
	weights, rate := r.weights, r.rate/float64(end-first)
	r.steps = r.steps[:0]
	for i := first; i < end; i++ {
		logit := 0.0
		for _, slot := range rows.Row(i) {
			logit += weights[slot]
		}
		r.steps = append(r.steps, rate*(float64(rows.Labels[i])-Sigmoid(logit)))
	}
	for i, step := range r.steps {
		for _, slot := range rows.Row(first + i) {
			weights[slot] += step
		}
	}
}

func (*regression) Close() {}
