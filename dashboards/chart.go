// Package dashboards draws plain series and tables: in a terminal, as SVG, PNG or CSV, or as a page.
//
// It serves the deviceflow command, and its names may change in any release.
package dashboards

import (
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/internal/sheet"
)

// Chart is one or more series on shared axes.
type Chart struct {
	Title, XLabel, YLabel string
	Series                []Series
	// XNames, if any, stand on the x axis at 0, 1, 2 and so on, in place of numbers.
	XNames []string
	// Zoom lets the y axis leave out zero. It suits lines only.
	Zoom bool
}

// Series is a list of points in ascending order of X. Points that are not finite are left out.
type Series struct {
	Name  string
	X, Y  []float64
	Style Style
	// Spread, if any, is how far an error bar reaches above and below each Y, but not from above zero to below it.
	// A terminal leaves it out.
	Spread []float64

	// width is the width of a column. Chart.arranged sets it.
	width float64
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
	// Columns shows amounts at whole values of X, beside those of the chart's other columns.
	Columns
)

// Write writes the chart as "svg", "png" or "csv".
func (c Chart) Write(w io.Writer, format string) error {
	format = strings.ToLower(format)
	switch format {
	case "svg", "png":
		return c.writeImage(w, format, wideLayout)
	case "csv":
		return c.writeCSV(w)
	}
	return fmt.Errorf("cannot write a chart as %q: choose svg, png or csv", format)
}

// arranged returns the chart with its columns moved apart, each to its place in its group.
func (c Chart) arranged() Chart {
	const groupWidth = 0.8 // as a share of the distance between groups
	var columns []*Series
	c.Series = slices.Clone(c.Series)
	for i := range c.Series {
		if c.Series[i].Style == Columns {
			columns = append(columns, &c.Series[i])
		}
	}
	for place, s := range columns {
		s.X = slices.Clone(s.X)
		s.width = groupWidth / float64(len(columns))
		for i := range s.X {
			s.X[i] += (float64(place)+0.5)*s.width - groupWidth/2
		}
	}
	return c
}

type point struct{ x, y float64 }

// points yields the series's finite points.
func (s Series) points() iter.Seq[point] {
	return func(yield func(point) bool) {
		for i := range min(len(s.X), len(s.Y)) {
			p := point{s.X[i], s.Y[i]}
			if !finite(p.x) || !finite(p.y) {
				continue
			}
			if !yield(p) {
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
		case s.Style == Columns:
			left, right := p.x-0.45*s.width, p.x+0.45*s.width
			path = append(path, point{left, 0}, point{left, p.y}, point{right, p.y}, point{right, 0})
		case s.Style == Bars && len(path) > 0:
			path = append(path, point{p.x, path[len(path)-1].y}, p)
		default:
			path = append(path, p)
		}
	}
	if s.Style == Bars && len(path) > 0 {
		// The last bar has no next point to end at. Each earlier bar has added two points to the path.
		last := path[len(path)-1]
		width := 1.0
		if len(path) > 1 {
			width = last.x - path[len(path)-3].x
		}
		path = append(path, point{last.x + width, last.y})
	}
	return path
}

// errorBars returns the two ends of each error bar.
func (s Series) errorBars() (bars [][2]point) {
	for i, spread := range s.Spread[:min(len(s.Spread), len(s.X), len(s.Y))] {
		if spread > 0 && finite(s.X[i]+s.Y[i]+spread) {
			low := s.Y[i] - spread
			if s.Y[i] >= 0 {
				low = max(low, 0)
			}
			bars = append(bars, [2]point{{s.X[i], low}, {s.X[i], s.Y[i] + spread}})
		}
	}
	return bars
}

// plain keeps a user's text on one line, and free of terminal escapes.
var plain = sheet.Plain

// backToFront returns the indexes of the series in drawing order: bars first, so that they hide nothing.
func (c Chart) backToFront() []int {
	var back, front []int
	for i, s := range c.Series {
		if s.Style == Bars || s.Style == Columns {
			back = append(back, i)
		} else {
			front = append(front, i)
		}
	}
	return append(back, front...)
}
