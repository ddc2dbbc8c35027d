package strategy

import (
	"math"
	"slices"
	"sort"
)

// tableTolerance is how far a table may stray from its cells, as a share of the area. With rounding to
// whole messages, it keeps a round of ten million within one message of the curve.
const tableTolerance = 2e-8

// table is a cumulative distribution over a window, in order of time. Stretches of zero density have
// no segment, so nothing can be due inside them.
type table []segment

// segment is a stretch over which the density is a straight line.
type segment struct {
	from, to float64 // fractions of the window
	share    float64 // of the whole area, that has passed at the segment's end
	tilt     float64 // from -1, a density that falls to zero, to 1, one that rises from zero
}

// quantile implements spread.
func (t table) quantile(share float64) float64 {
	i := sort.Search(len(t)-1, func(i int) bool { return t[i].share >= share })
	if i == 0 {
		return t[0].quantile(0, share)
	}
	return t[i].quantile(t[i-1].share, share)
}

// quantile is that of a spread, for a share that falls within this segment. before is the share that has passed at its start.
func (s segment) quantile(before, share float64) float64 {
	g := (share - before) / (s.share - before)
	if !(g > 0) {
		return s.from
	}
	// Solve passed(x, tilt) = g, in the form that keeps its precision as tilt nears zero.
	g = min(g, 1)
	b := 1 - s.tilt
	x := 2 * g / (b + math.Sqrt(max(b*b+4*s.tilt*g, 0)))
	return min(s.from+x*(s.to-s.from), s.to)
}

// passed returns the share of a segment's area that lies before the fraction x of its length.
func passed(x, tilt float64) float64 { return x + tilt*x*(x-1) }

// tabulate merges the cells, which cover a window in order, into few segments. It also returns their area.
func (w *workspace) tabulate() (table, float64) {
	var area float64
	w.shares = append(w.shares[:0], 0)
	for i := range w.cells {
		area += w.cells[i].area()
		w.shares = append(w.shares, area)
	}
	for i := range w.shares {
		w.shares[i] /= area
	}
	w.table = w.table[:0].extend(w.cells, w.shares)
	return slices.Clone(w.table), area
}

// extend appends one segment for the cells if one fits, and otherwise treats each half likewise.
func (t table) extend(cells []cell, shares []float64) table {
	if shares[0] == shares[len(cells)] {
		return t
	}
	if s, ok := fit(cells, shares); ok {
		return append(t, s)
	}
	half := len(cells) / 2
	return t.extend(cells[:half], shares[:half+1]).extend(cells[half:], shares[half:])
}

// fit returns the segment for a run of cells, and whether it is true to them. One cell always fits.
func fit(cells []cell, shares []float64) (segment, bool) {
	first, last := &cells[0], &cells[len(cells)-1]
	s := segment{from: first.from, to: last.to, share: shares[len(cells)]}
	if sum := last.right/2 + first.left/2; sum > 0 {
		s.tilt = (last.right/2 - first.left/2) / sum
	}
	if len(cells) == 1 {
		return s, true
	}
	for i := range cells {
		x := (cells[i].to - s.from) / (s.to - s.from)
		fitted := shares[0] + passed(x, s.tilt)*(s.share-shares[0])
		if cells[i].area() == 0 || math.Abs(fitted-shares[i+1]) > tableTolerance {
			return s, false
		}
	}
	return s, true
}
