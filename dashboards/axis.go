package dashboards

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// An axis is a range that starts and ends on a multiple of a round step.
type axis struct {
	from, step float64
	steps      int
	// names, if not nil, label the values 0, 1, 2 and so on, in place of numbers.
	names []string
}

// newAxis covers lo to hi in at most maxSteps steps. A maxSteps below two counts as two.
func newAxis(lo, hi float64, maxSteps int) axis {
	if hi-lo <= math.Abs(lo)*1e-12 {
		hi = lo + max(1, math.Abs(lo)*1e-6)
	}
	const slack = 1e-9 // Rounding must not add a step.
	maxSteps = max(maxSteps, 2)
	// Try round steps from the smallest that could do, until one covers the range.
	smallest := math.Pow(10, math.Floor(math.Log10((hi-lo)/float64(maxSteps))))
	for power := smallest; power > 0 && finite(power); power *= 10 {
		for _, multiple := range []float64{1, 2, 2.5, 5} {
			step := multiple * power
			first := math.Floor(lo/step + slack)
			last := math.Ceil(hi/step - slack)
			if last-first <= float64(maxSteps) && step != 2.5 { // Counts should not be marked in halves.
				return axis{from: first * step, step: step, steps: int(last - first)}
			}
		}
	}
	return axis{from: lo, step: hi - lo, steps: 1}
}

// at returns the value of tick i; at(steps) is the end of the axis.
func (a axis) at(i int) float64 { return a.from + float64(i)*a.step }

func (a axis) end() float64 { return a.at(a.steps) }

// label writes a tick's value without the noise that arithmetic leaves in it.
func (a axis) label(value float64) string {
	if a.names != nil {
		if i := int(value); float64(i) == value && i >= 0 && i < len(a.names) {
			return plain(a.names[i])
		}
		return ""
	}
	if a.step < 1e-6 || a.step > 1e12 {
		return fmt.Sprintf("%.4g", value)
	}
	const scale = 1e8
	return humanize.Commaf(math.Round(value*scale) / scale)
}

// bounds returns the corners of the box around all the series, and whether every x is a whole number.
func (c Chart) bounds() (lo, hi point, wholeX bool) {
	lo = point{math.Inf(1), math.Inf(1)}
	hi = point{math.Inf(-1), math.Inf(-1)}
	wholeX = true
	for _, s := range c.Series {
		path := s.outline()
		for _, bar := range s.errorBars() {
			path = append(path, bar[:]...)
		}
		for _, p := range path {
			wholeX = wholeX && p.x == math.Trunc(p.x)
			lo = point{min(lo.x, p.x), min(lo.y, p.y)}
			hi = point{max(hi.x, p.x), max(hi.y, p.y)}
		}
	}
	return lo, hi, wholeX
}

// axes returns axes that hold every series, with at most the given numbers of steps.
func (c Chart) axes(xSteps, ySteps int) (x, y axis) {
	lo, hi, wholeX := c.bounds()
	if !c.Zoom || lo.y >= hi.y {
		lo.y, hi.y = min(lo.y, 0), max(hi.y, 0)
	}
	y = newAxis(lo.y, hi.y, ySteps)
	switch names := len(c.XNames); {
	case names > 0 && (lo.x < 0 || names == 1): // Columns need room on both sides.
		return axis{from: -0.5, step: 0.5, steps: 2 * names, names: c.XNames}, y
	case names > 0:
		return axis{step: 1, steps: names - 1, names: c.XNames}, y
	case lo.x > hi.x: // There are no points.
		lo.x, hi.x = 0, 1
	case lo.x == hi.x: // A lone instant is placed against zero.
		lo.x, hi.x = min(lo.x, 0), max(hi.x, 0)
	}
	if wholeX && hi.x-lo.x >= 1 && hi.x-lo.x <= float64(xSteps) { // Rounds should not be marked in halves.
		return axis{from: lo.x, step: 1, steps: int(hi.x - lo.x)}, y
	}
	return newAxis(lo.x, hi.x, xSteps), y
}
