package formula

import "math"

// Interval is the numbers from Lo to Hi. Both are NaN when no finite bounds are known, as when a
// divisor may be zero.
type Interval struct{ Lo, Hi float64 }

var (
	unknown = Interval{math.NaN(), math.NaN()}
	maybe   = Interval{0, 1} // a condition that may or may not hold
)

// Known reports whether x holds only finite numbers.
func (x Interval) Known() bool { return !math.IsNaN(x.Lo) }

func (x Interval) excludes(v float64) bool { return v < x.Lo || v > x.Hi }

func (x Interval) union(y Interval) Interval { return Interval{min(x.Lo, y.Lo), max(x.Hi, y.Hi)} }

// hull returns the interval between a and b, in either order.
func hull(a, b float64) Interval {
	if !(math.Abs(a) <= math.MaxFloat64 && math.Abs(b) <= math.MaxFloat64) {
		return unknown
	}
	return Interval{min(a, b), max(a, b)}
}

// corners bounds an f whose extremes lie at the ends of its operands.
func corners(f func(x, y float64) float64, x, y Interval) Interval {
	switch {
	case x.Lo == x.Hi:
		return hull(f(x.Lo, y.Lo), f(x.Lo, y.Hi))
	case y.Lo == y.Hi:
		return hull(f(x.Lo, y.Lo), f(x.Hi, y.Lo))
	}
	return hull(f(x.Lo, y.Lo), f(x.Lo, y.Hi)).union(hull(f(x.Hi, y.Lo), f(x.Hi, y.Hi)))
}

// absOver bounds the absolute value over an interval. The other functions whose names end in Over do likewise.
func absOver(x Interval) Interval {
	bounds := hull(math.Abs(x.Lo), math.Abs(x.Hi))
	if x.Lo < 0 && x.Hi > 0 {
		bounds.Lo = 0
	}
	return bounds
}

func quotientOver(x, y Interval) Interval {
	if !y.excludes(0) {
		return unknown
	}
	return corners(quotient, x, y)
}

func powOver(x, y Interval) Interval {
	wholePower := y.Lo == y.Hi && y.Lo == math.Trunc(y.Lo)
	if !x.Known() || !y.Known() || x.Lo < 0 && !wholePower {
		return unknown
	}
	bounds := corners(math.Pow, x, y)
	if x.Lo < 0 && x.Hi > 0 { // the power turns, or has a pole, at zero
		atZero := math.Pow(0, y.Lo)
		return bounds.union(hull(atZero, atZero))
	}
	return bounds
}

func modOver(x, y Interval) Interval {
	periods := quotientOver(x, y)
	switch {
	case !periods.Known():
		return unknown
	case math.Floor(periods.Lo) == math.Floor(periods.Hi): // the result does not wrap around
		return corners(mod, x, y)
	}
	return y.union(Interval{})
}

func equalOver(x, y Interval) Interval {
	switch {
	case x.Hi < y.Lo || y.Hi < x.Lo:
		return Interval{0, 0}
	case x.Lo == x.Hi && x == y:
		return Interval{1, 1}
	}
	return maybe
}

// wave bounds sin or cos, given where one of its crests is.
func wave(f func(float64) float64, crest float64) func(Interval) Interval {
	return func(x Interval) Interval {
		bounds := hull(f(x.Lo), f(x.Hi))
		if x.meets(crest, 2*math.Pi) {
			bounds.Hi = 1
		}
		if x.meets(crest+math.Pi, 2*math.Pi) {
			bounds.Lo = -1
		}
		return bounds
	}
}

func tanOver(x Interval) Interval {
	lo, hi := math.Tan(x.Lo), math.Tan(x.Hi)
	if lo > hi || x.meets(math.Pi/2, math.Pi) {
		return unknown
	}
	return hull(lo, hi)
}

// meets reports whether x holds phase plus some whole number of periods.
func (x Interval) meets(phase, period float64) bool {
	return math.Ceil((x.Lo-phase)/period) <= math.Floor((x.Hi-phase)/period)
}
