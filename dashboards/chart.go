// Package dashboards draws plain series of numbers: in a terminal, as SVG or PNG, or as CSV.
package dashboards

import (
	"fmt"
	"io"
	"iter"
	"math"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Chart is one or more series on shared axes. The y axis always includes zero.
type Chart struct {
	Title, XLabel, YLabel string
	Series                []Series
}

// Series is a list of points in ascending order of X. Points that are not finite are left out.
type Series struct {
	Name  string
	X, Y  []float64
	Style Style
}

// Style is how a series is drawn.
type Style int

const (
	// Line joins each point to the next.
	Line Style = iota
	// Bars shows counts in bins. Each runs from its X to the next; the last is as wide as the one before.
	Bars
	// Stems shows amounts at instants, with nothing between them.
	Stems
)

// Write writes the chart as "svg", "png" or "csv".
func (c Chart) Write(w io.Writer, format string) error {
	format = strings.ToLower(format)
	switch format {
	case "svg", "png":
		return c.writeImage(w, format)
	case "csv":
		return c.writeCSV(w)
	}
	return fmt.Errorf("cannot write a chart as %q: choose svg, png or csv", format)
}

type point struct{ x, y float64 }

func (s Series) points() iter.Seq[point] {
	return func(yield func(point) bool) {
		for i := range min(len(s.X), len(s.Y)) {
			if p := (point{s.X[i], s.Y[i]}); finite(p.x) && finite(p.y) && !yield(p) {
				return
			}
		}
	}
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// outline returns the path that a pen follows to draw s.
func (s Series) outline() []point {
	var path []point
	for p := range s.points() {
		switch {
		case s.Style == Stems:
			path = append(path, point{p.x, 0}, p, point{p.x, 0})
		case s.Style == Bars && len(path) > 0:
			path = append(path, point{p.x, path[len(path)-1].y}, p)
		default:
			path = append(path, p)
		}
	}
	if s.Style == Bars && len(path) > 0 {
		last, width := path[len(path)-1], 1.0
		if len(path) > 1 {
			width = last.x - path[len(path)-3].x
		}
		path = append(path, point{last.x + width, last.y})
	}
	return path
}

// axis is a range that starts and ends on a multiple of a round step.
type axis struct {
	from, step float64
	steps      int
}

// newAxis covers lo to hi in at most the given number of steps, or two if that is fewer.
func newAxis(lo, hi float64, most int) axis {
	if hi-lo <= math.Abs(lo)*1e-12 {
		hi = lo + max(1, math.Abs(lo)*1e-6)
	}
	const slack = 1e-9 // rounding must not add a step
	most = max(most, 2)
	for power := math.Pow(10, math.Floor(math.Log10((hi-lo)/float64(most)))); power > 0 && finite(power); power *= 10 {
		for _, multiple := range []float64{1, 2, 2.5, 5} {
			step := multiple * power
			first, last := math.Floor(lo/step+slack), math.Ceil(hi/step-slack)
			if last-first <= float64(most) && step != 2.5 { // counts should not be marked in halves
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
	if a.step < 1e-6 || a.step > 1e12 {
		return fmt.Sprintf("%.4g", value)
	}
	const scale = 1e8
	return humanize.Commaf(math.Round(value*scale) / scale)
}

// axes returns axes that hold every series.
func (c Chart) axes(xSteps, ySteps int) (x, y axis) {
	lo, hi := point{math.Inf(1), 0}, point{math.Inf(-1), 0}
	for _, s := range c.Series {
		for _, p := range s.outline() {
			lo, hi = point{min(lo.x, p.x), min(lo.y, p.y)}, point{max(hi.x, p.x), max(hi.y, p.y)}
		}
	}
	switch {
	case lo.x > hi.x:
		lo.x, hi.x = 0, 1
	case lo.x == hi.x: // a lone instant is placed against zero
		lo.x, hi.x = min(lo.x, 0), max(hi.x, 0)
	}
	return newAxis(lo.x, hi.x, xSteps), newAxis(lo.y, hi.y, ySteps)
}

// plain keeps a user's text on one line, and free of terminal escapes and of what XML forbids.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}

// backToFront returns the indexes of the series in drawing order: bars first, so that they hide nothing.
func (c Chart) backToFront() []int {
	var back, front []int
	for i, s := range c.Series {
		if s.Style == Bars {
			back = append(back, i)
		} else {
			front = append(front, i)
		}
	}
	return append(back, front...)
}
