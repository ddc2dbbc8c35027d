package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
)

// These limit what all the curves of one strategy may cost together.
const (
	maxWork     = 16 << 20 // cells sampled times the terms of their expression: a second or two at worst
	maxSegments = 1 << 17  // 4 MiB of tables
)

var errTooCostly = errors.New("the strategy's curves are too many or too intricate to compile; use fewer, or simpler expressions")

// curveCompiler holds what the curves of one strategy share.
type curveCompiler struct {
	*Strategy
	defaultLoss loss // for curves that give none
	work        int  // spent so far, of maxWork
	segments    int  // spent so far, of maxSegments
}

func (s *Strategy) compileCurves(defaultLoss loss) error {
	c := curveCompiler{Strategy: s, defaultLoss: defaultLoss}
	for i, curve := range s.spec.curves() {
		if err := c.add(curve); err != nil {
			if len(s.spec.Curves) == 0 { // the short form has no list to point into
				return err
			}
			return strict.At(fmt.Sprintf("curves[%d]", i), err)
		}
	}
	c.assignShares()
	return nil
}

// A shape is a curve before it has a window. Strategies share it.
type shape struct {
	spread

	name string
	// reading says how a trace's file was read.
	reading string
	mean    float64
	// length is how long a trace or stages last by themselves. It is zero for a formula.
	length time.Duration

	// work and segments are what a formula cost to compile, towards maxWork and maxSegments.
	work, segments int
}

// A spread says when, within a window, its messages leave.
type spread interface {
	// quantile returns the fraction of the window at which the given share of the area has passed.
	quantile(share float64) float64
}

// A formulaKey is all that decides what a formula compiles to.
type formulaKey struct {
	f      string
	domain formula.Interval
	cells  int // at most
}

var formulaShapes memo[formulaKey, shape]

// add compiles a curve into the strategy's next window.
func (c *curveCompiler) add(curve Curve) error {
	zone, err := loadZone(curve.TimeZone, c.spec.TimeZone)
	if err != nil {
		return err
	}
	shape, domain, err := c.shape(curve, zone)
	if err != nil {
		return err
	}
	w := window{shape: shape, over: cmp.Or(time.Duration(curve.Over), shape.length)}
	if w.start, err = startAfter(c.windows, curve.Start, zone); err != nil {
		return strict.At("start", err)
	}
	switch {
	case w.over <= 0:
		return strict.Errorf("over", "give the length of the window, such as 60s")
	case w.over > maxOffset-w.start.offset:
		return strict.Errorf("over", "the schedule would run for more than ten years")
	}
	if w.loss, err = c.compileLoss(curve.Dropout, curve.Discard, c.defaultLoss); err != nil {
		return err
	}
	if curve.Dropout != nil && len(curve.Domain) > 0 {
		w.loss.domain = domain
	}
	c.recorded += shape.mean * shape.length.Seconds()
	if shape.length == 0 {
		c.recorded = math.NaN()
	}
	c.windows = append(c.windows, w)
	return nil
}

// shape compiles a curve's formula, trace or stages. For a formula it also returns the domain.
func (c *curveCompiler) shape(curve Curve, zone *time.Location) (s *shape, domain formula.Interval, err error) {
	traced, staged := curve.Trace != nil, len(curve.Stages) > 0
	hasFormula := curve.F != "" || len(curve.Domain) > 0
	switch {
	case traced && staged, (traced || staged) && hasFormula:
		return nil, domain, errors.New("a curve has one shape: f with its domain, a trace, or stages")
	case traced:
		s, err = curve.Trace.compile(zone)
		return s, domain, strict.At("trace", err)
	case staged:
		s, err := stagesShape(curve.Stages)
		return &s, domain, strict.At("stages", err)
	}
	return c.formulaShape(curve)
}

func (c *curveCompiler) formulaShape(curve Curve) (s *shape, domain formula.Interval, err error) {
	f, err := formula.Compile(curve.F, c.maxFormula)
	if err != nil {
		return nil, domain, strict.At("f", err)
	}
	if domain, err = c.domain(curve.Domain, f); err != nil {
		return nil, domain, strict.At("domain", err)
	}
	limit := min((maxWork-c.work)/f.Terms(), maxCells)
	s, err = formulaShapes.get(formulaKey{curve.F, domain, limit}, func() (shape, error) {
		table, mean, cells, err := sampleCurve(f, domain, limit)
		return shape{spread: table, name: curve.F, mean: mean, work: cells * f.Terms(), segments: len(table)}, err
	})
	c.work += s.work
	c.segments += s.segments
	if err == nil && c.segments > maxSegments {
		err = errTooCostly
	}
	return s, domain, strict.At("f", err)
}

// domain evaluates the bounds of t. A constant curve needs none.
func (c *curveCompiler) domain(bounds []Bound, f *formula.Formula) (formula.Interval, error) {
	if len(bounds) == 0 && !f.UsesT() {
		return formula.Interval{Lo: 0, Hi: 1}, nil
	}
	var ends [2]float64
	if len(bounds) != len(ends) {
		return formula.Interval{}, errors.New("give the two values between which t runs, such as [0, 6*pi]")
	}
	for i, bound := range bounds {
		end, err := formula.Compile(string(bound), c.maxFormula)
		if err == nil && end.UsesT() {
			err = errors.New("a bound cannot use t")
		}
		if err != nil {
			return formula.Interval{}, strict.At(fmt.Sprintf("[%d]", i), err)
		}
		ends[i] = end.At(0)
	}
	if width := ends[1] - ends[0]; !(width > 0) || math.IsInf(width, 0) {
		return formula.Interval{}, fmt.Errorf("t must rise between finite bounds, not go from %g to %g", ends[0], ends[1])
	}
	return formula.Interval{Lo: ends[0], Hi: ends[1]}, nil
}

// assignShares gives each window its share of a round: its length times the mean of its f.
func (c *curveCompiler) assignShares() {
	var highest, total float64
	for _, w := range c.windows {
		highest = max(highest, w.shape.mean)
	}
	for k := range c.windows {
		w := &c.windows[k]
		w.from = total
		total += w.over.Seconds() * (w.shape.mean / highest) // scaled, as a mean may be near overflow
		w.to = total
	}
	for k := range c.windows {
		c.windows[k].from /= total
		c.windows[k].to /= total
	}
}
