package operator

import "slices"

// isForeign reports whether an answer shows that the weights mean something else to the program than to logistic regression on
// the dataset's features. That is so if it moves a weight which none of the device's rows uses, or gives the rows such a feature.
func (p *program) isForeign(answer *line, t *Turn) bool {
	if t.Model == nil || t.Model.Dense() || answer.Update == nil && answer.Features == nil {
		return false
	}
	size := len(t.Model.Weights)
	if len(p.features) <= size/64 {
		p.features = make([]uint64, size/64+1)
	}
	used := slices.DeleteFunc(slices.Clone(t.Rows.Features), func(feature uint32) bool { return int64(feature) >= int64(size) })
	for _, feature := range used {
		p.features[feature/64] |= 1 << (feature % 64)
	}
	defer func() {
		for _, feature := range used {
			p.features[feature/64] = 0
		}
	}()
	isUnused := func(index uint32) bool {
		return int64(index) >= int64(size) || p.features[index/64]&(1<<(index%64)) == 0
	}

	if slices.ContainsFunc(answer.Features, func(row []uint32) bool { return slices.ContainsFunc(row, isUnused) }) {
		return true
	}
	if u := answer.Update; u != nil {
		for i, index := range u.Indices[:min(len(u.Indices), len(u.Deltas))] {
			if u.Deltas[i] != 0 && isUnused(index) {
				return true
			}
		}
	}
	return false
}
