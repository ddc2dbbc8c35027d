package strategy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/simdc/deviceflow/internal/formula"
)

const (
	// gridCells puts a sample in every feature that is a ten-thousandth of the domain wide.
	gridCells = 1 << 13
	maxCells  = 1 << 16
	// finest is the narrowest cell, as a fraction of the domain.
	finest = 0x1p-50
	// cellTolerance is how far a cell may be from straight, as a share of the curve's area.
	cellTolerance = 2e-10
	// roughTolerance is the same for all the cells together, once there are maxCells of them.
	roughTolerance = 1e-3
	// noise is how far below zero rounding may take f, as a share of its peak.
	noise = 1e-12
	// looseness is the share of the peak by which bounds may overshoot and be merely loose.
	looseness = 0.01
)

// cell is a stretch of a curve. Positions are fractions of the window, from 0 to 1.
type cell struct {
	from, to            float64
	left, middle, right float64 // the density at its ends and centre
	unseen              float64 // how far the density may stray beyond those three; NaN if unknown
}

// area applies Simpson's rule.
func (c *cell) area() float64 { return (c.to - c.from) * (c.left/6 + c.middle/1.5 + c.right/6) }

// bend measures, as an area, how far the density is from a straight line.
func (c *cell) bend() float64 {
	return (c.to - c.from) * math.Abs((c.left-c.middle)+(c.right-c.middle))
}

// curveSampler cuts f into cells within which it is as good as straight. Samples show where it bends or
// jumps; interval arithmetic shows where it may do something between the samples.
type curveSampler struct {
	f      *formula.Formula
	domain formula.Interval
	*workspace

	// peak is the highest sample so far. low is the most negative, and lowAt is its t.
	peak       float64
	low, lowAt float64
	// nonFinite describes the first sample that was NaN or infinite.
	nonFinite error
}

// A workspace is the half megabyte of scratch memory that sampling a curve needs. The finished table keeps none of it.
type workspace struct {
	cells  []cell    // in no order, until sampling ends
	shares []float64 // of the area, passed at the start of each cell and at the end of the last
	table  table
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// sampleCurve returns f's table and mean, and how many cells it took, or says why f is no density.
// It uses at most limit cells.
func sampleCurve(f *formula.Formula, domain formula.Interval, limit int) (_ table, mean float64, cells int, _ error) {
	grid := gridCells
	if !f.UsesT() {
		grid = 1
	}
	if limit <= grid {
		return nil, 0, 0, errTooCostly
	}
	s := curveSampler{f: f, domain: domain, workspace: workspaces.Get().(*workspace)}
	defer workspaces.Put(s.workspace)
	s.cells = slices.Grow(s.cells[:0], grid)[:grid]
	left := s.density(s.t(0))
	for i := range s.cells {
		from, to := float64(i)/float64(grid), float64(i+1)/float64(grid)
		s.cells[i] = s.cell(from, to, left, s.density(s.t(to)))
		left = s.cells[i].right
	}
	s.bound(s.cells)
	s.findSingularities()
	if err := s.fault(); err != nil {
		return nil, 0, 0, err
	}
	if err := s.refine(limit); err != nil {
		return nil, 0, 0, err
	}
	if len(s.cells) > grid {
		slices.SortFunc(s.cells, func(a, b cell) int { return cmp.Compare(a.from, b.from) })
	}
	t, mean := s.tabulate()
	return t, mean, len(s.cells), nil
}

// t returns the value of t at a fraction of the window.
func (s *curveSampler) t(position float64) float64 {
	if position == 1 {
		return s.domain.Hi
	}
	return s.domain.Lo + position*(s.domain.Hi-s.domain.Lo)
}

// density returns f(t), or 0 where f is at fault, and records the sample for the method fault.
func (s *curveSampler) density(t float64) float64 {
	switch y := s.f.At(t); {
	case math.IsNaN(y):
		s.recordNonFinite("not a number", t)
	case math.IsInf(y, 0):
		s.recordNonFinite("infinite", t)
	case y < s.low:
		s.low, s.lowAt = y, t
	case y > 0:
		s.peak = max(s.peak, y)
		return y
	}
	return 0
}

func (s *curveSampler) recordNonFinite(how string, t float64) {
	if s.nonFinite == nil {
		s.nonFinite = fmt.Errorf("the curve is %s at t = %.9g", how, t)
	}
}

// fault returns an error if the samples so far show that f is not finite, or is negative.
func (s *curveSampler) fault() error {
	if s.nonFinite == nil && s.low < -noise*s.peak {
		return fmt.Errorf("the curve is negative at t = %.9g, where it is %.3g; raise it, or cut it off with max(0, …)", s.lowAt, s.low)
	}
	return s.nonFinite
}

func (s *curveSampler) cell(from, to, left, right float64) cell {
	return cell{from: from, to: to, left: left, middle: s.density(s.t((from + to) / 2)), right: right}
}

// bound sets unseen for a run of cells. Where f is nearly level over the whole run, no cell can
// hide anything, which saves most of the interval arithmetic.
func (s *curveSampler) bound(cells []cell) {
	c := &cells[0]
	bounds := s.f.Over(formula.Interval{Lo: s.t(c.from), Hi: s.t(cells[len(cells)-1].to)})
	if len(cells) == 1 {
		above := bounds.Hi - max(c.left, c.middle, c.right)
		below := min(c.left, c.middle, c.right) - max(bounds.Lo, 0)
		c.unseen = max(above, below)
		return
	}
	nearlyLevel := bounds.Hi-bounds.Lo < 0.99*looseness*s.peak // with room for rounding
	if nearlyLevel {
		return
	}
	for part := range slices.Chunk(cells, max(len(cells)/4, 1)) {
		s.bound(part)
	}
}

// refine halves the doubtful cells, pass after pass, until none is left or there are limit cells.
func (s *curveSampler) refine(limit int) error {
	for {
		var area, bend float64
		for i := range s.cells {
			area += s.cells[i].area()
			bend += s.cells[i].bend()
		}
		before := len(s.cells)
		for i := 0; i < before && len(s.cells) < limit; i++ {
			if s.needsSplit(&s.cells[i], cellTolerance*area, limit) {
				s.split(i)
			}
		}
		if err := s.fault(); err != nil {
			return err
		}
		switch {
		case len(s.cells) > before:
			continue
		case len(s.cells) == limit && limit < maxCells:
			return errTooCostly
		case area == 0:
			return fmt.Errorf("the curve is zero from t = %.9g to %.9g, so nothing would be sent; "+
				"to pause, leave a gap between windows", s.domain.Lo, s.domain.Hi)
		case !(bend <= roughTolerance*area):
			return fmt.Errorf("the curve changes too fast to follow between t = %.9g and %.9g; narrow the domain", s.domain.Lo, s.domain.Hi)
		}
		return nil
	}
}

// needsSplit reports whether a cell may be wrong by more area than tolerance, and is wide enough to halve.
func (s *curveSampler) needsSplit(c *cell, tolerance float64, limit int) bool {
	if c.to-c.from <= finest {
		return false
	}
	// Bounds can be loose everywhere, so they may spend only half of the cells.
	return c.bend() > tolerance || len(s.cells) < limit/2 && s.mayHide(c, tolerance)
}

// mayHide reports whether the bounds leave room between a cell's samples for more area than tolerance.
func (s *curveSampler) mayHide(c *cell, tolerance float64) bool {
	return math.IsNaN(c.unseen) || c.unseen > looseness*s.peak && c.unseen*(c.to-c.from) > tolerance
}

// split halves cell i. The second half goes to the end of the cells.
func (s *curveSampler) split(i int) {
	c := s.cells[i]
	centre := (c.from + c.to) / 2
	s.cells[i] = s.cell(c.from, centre, c.left, c.middle)
	s.cells = append(s.cells, s.cell(centre, c.to, c.middle, c.right))
	s.bound(s.cells[i : i+1])
	s.bound(s.cells[len(s.cells)-1:])
}
