package strategy

import (
	"cmp"
	"math"
	"slices"

	"github.com/simdc/deviceflow/internal/formula"
)

// suspect is a stretch of the domain where f has not been proved finite and non-negative.
type suspect struct {
	formula.Interval
	value float64 // the density at its centre
}

// findSingularities looks for the faults that a grid misses: poles, holes and narrow dips. It halves each
// stretch that interval arithmetic cannot prove sound, down to neighbouring floats, and samples as it goes.
// Only a bad sample counts as a fault, so loose bounds never refuse a good curve.
func (s *curveSampler) findSingularities() {
	const (
		levels = 64 // of halving: enough for any stretch that is not right beside t = 0
		beam   = 64 // suspects followed at each end of the range of values
	)
	suspects := []suspect{{Interval: s.domain}}
	for level := 0; len(suspects) > 0 && s.fault() == nil; level++ {
		var next []suspect
		for _, x := range suspects {
			centre := x.Lo + (x.Hi-x.Lo)/2
			if level == levels || centre == x.Lo || centre == x.Hi {
				s.checkPole(x.Interval)
				continue
			}
			for _, half := range [...]formula.Interval{{Lo: x.Lo, Hi: centre}, {Lo: centre, Hi: x.Hi}} {
				sound := s.bounds(half).Lo >= -noise*s.peak // false if the bounds are unknown
				if !sound {
					next = append(next, suspect{Interval: half, value: s.density(half.Lo + (half.Hi-half.Lo)/2)})
				}
			}
		}
		if len(next) > 2*beam { // dips are likeliest among the lowest, and poles among the highest
			slices.SortStableFunc(next, func(a, b suspect) int { return cmp.Compare(a.value, b.value) })
			next = slices.Delete(next, beam, len(next)-beam)
		}
		suspects = next
	}
}

// bounds returns the bounds of f over x. It reaches one float past each end of x, since a pole such as pi/2 falls between floats.
func (s *curveSampler) bounds(x formula.Interval) formula.Interval {
	return s.f.Over(formula.Interval{Lo: math.Nextafter(x.Lo, math.Inf(-1)), Hi: math.Nextafter(x.Hi, math.Inf(1))})
}

// checkPole tells a pole, towards which f keeps climbing, from a gap that the formula itself fills,
// as in t == 0 ? 1 : sin(t)/t. x is too narrow to halve.
func (s *curveSampler) checkPole(x formula.Interval) {
	const climb = 1.2 // even a logarithm gains this much over the distance below
	if x.Lo < 0 && x.Hi > 0 {
		s.density(0) // records a fault at exactly zero, which halving may never reach
	}
	distance := (x.Hi - x.Lo) * (1 << 20)
	here := max(s.density(x.Lo), s.density(x.Hi))
	var around float64
	for _, t := range [...]float64{x.Lo - distance, x.Hi + distance} {
		if s.domain.Lo <= t && t <= s.domain.Hi {
			around = max(around, s.density(t))
		}
	}
	if around > 0 && here > climb*around && !s.bounds(x).Known() {
		s.recordNonFinite("infinite", x.Lo)
	}
}
