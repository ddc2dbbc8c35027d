//go:build linux

package main

import (
	"math"
	"strconv"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

// A curve is a formula for the proxy, and its antiderivative in closed form, so that what is
// expected owes nothing to the code under test.
type curve struct {
	formula  string
	from, to float64
	integral func(t float64) float64
}

var bellCurve = curve{"normal(t, 0, 1)", -4, 4, func(t float64) float64 { return math.Erf(t / math.Sqrt2) }}

var cosine = curve{"cos(t) + 1", 0, 6 * math.Pi, func(t float64) float64 { return t + math.Sin(t) }}

// paperCurves are those of Table II in the SimDC paper. Constant factors cancel out of a share.
var paperCurves = []curve{
	bellCurve,
	{"normal(t, 0, 2)", -4, 4, func(t float64) float64 { return bellCurve.integral(t / 2) }},
	{"sin(t) + 1", 0, 6 * math.Pi, func(t float64) float64 { return t - math.Cos(t) }},
	cosine,
	{"2^t", 0, 3, math.Exp2},
	{"10^t", 0, 3, func(t float64) float64 { return math.Pow(10, t) }},
}

func (c curve) label() string { return "`" + c.formula + "`" }

func (c curve) spec(start strategy.When, over time.Duration) strategy.Spec {
	bound := func(t float64) strategy.Bound { return strategy.Bound(strconv.FormatFloat(t, 'g', -1, 64)) }
	return strategy.Spec{Curves: []strategy.Curve{{
		F: c.formula, Domain: []strategy.Bound{bound(c.from), bound(c.to)}, Start: start, Over: strategy.Duration(over),
	}}}
}

// share returns how much of the area lies in the first x of the window, both from 0 to 1.
func (c curve) share(x float64) float64 {
	t := c.from + min(max(x, 0), 1)*(c.to-c.from)
	return (c.integral(t) - c.integral(c.from)) / (c.integral(c.to) - c.integral(c.from))
}

// reaches is the inverse of share.
func (c curve) reaches(share float64) float64 {
	low, high := 0.0, 1.0
	for range 40 { // to a nanosecond in a window of a quarter of an hour
		if middle := (low + high) / 2; c.share(middle) < share {
			low = middle
		} else {
			high = middle
		}
	}
	return high
}
