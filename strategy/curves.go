package strategy

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/strict"
)

// What all the curves of one strategy may cost together.
const (
	maxWork     = 16 << 20 // cells surveyed times the terms of their expression: a second or two at worst
	maxSegments = 1 << 17  // 4 MiB of tables
)

var errTooCostly = errors.New("the strategy's curves are too many or too intricate to compile; use fewer, or simpler expressions")

// curveCompiler holds what the curves of one strategy share.
type curveCompiler struct {
	spec       Spec
	maxFormula int
	work       int // spent so far, of maxWork
	segments   int // spent so far, of maxSegments
	windows    []window
	means      []float64 // of each window's f
}

func compileCurves(spec Spec, maxFormula int) ([]window, error) {
	c := curveCompiler{spec: spec, maxFormula: maxFormula}
	for i, curve := range spec.Curves {
		if err := c.add(curve); err != nil {
			return nil, strict.At(fmt.Sprintf("curves[%d]", i), err)
		}
	}
	c.apportion()
	return c.windows, nil
}

func (c *curveCompiler) add(curve Curve) error {
	w, err := c.place(curve)
	if err != nil {
		return err
	}
	f, err := formula.Compile(curve.F, c.maxFormula)
	if err != nil {
		return strict.At("f", err)
	}
	domain, err := c.domain(curve.Domain, f)
	if err != nil {
		return strict.At("domain", err)
	}
	cells, err := survey(f, domain, (maxWork-c.work)/f.Terms())
	if err != nil {
		return strict.At("f", err)
	}
	var mean float64
	w.shape, mean = tabulate(cells)
	c.work += len(cells) * f.Terms()
	c.segments += len(w.shape)
	if c.segments > maxSegments {
		return strict.At("f", errTooCostly)
	}
	c.windows, c.means = append(c.windows, w), append(c.means, mean)
	return nil
}

// place compiles all of a curve but its shape.
func (c *curveCompiler) place(curve Curve) (w window, err error) {
	zone, err := loadZone(curve.TimeZone, c.spec.TimeZone)
	if err != nil {
		return w, err
	}
	if w.start, err = startAfter(c.windows, curve.Start, zone); err != nil {
		return w, strict.At("start", err)
	}
	w.over = time.Duration(curve.Over)
	switch {
	case w.over <= 0:
		return w, strict.Errorf("over", "give the length of the window, such as 60s")
	case w.over > maxOffset-w.start.offset:
		return w, strict.Errorf("over", "the schedule would run for more than ten years")
	}
	w.loss, err = compileLoss(curve.Dropout, curve.Discard, c.spec.dropout())
	return w, err
}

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

// apportion gives each window its share of a round: its length times the mean of its f.
func (c *curveCompiler) apportion() {
	var highest, total float64
	for _, mean := range c.means {
		highest = max(highest, mean)
	}
	for k := range c.windows {
		w := &c.windows[k]
		w.from = total
		total += w.over.Seconds() * (c.means[k] / highest) // scaled, as a mean may be near overflow
		w.to = total
	}
	for k := range c.windows {
		c.windows[k].from /= total
		c.windows[k].to /= total
	}
}
