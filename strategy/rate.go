package strategy

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/formula"
	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/units"
)

const (
	maxRate = 1e9 // messages a second; it also stands in for infinity
	// never is so far off, in seconds, that a rate which stays at zero until then is taken to stay there.
	never = 100 * 365 * 24 * 60 * 60
	// rateTolerance is how many messages one step along a rate may be wrong by, at the very worst.
	rateTolerance = 0.002
	// leastArea is the area, in messages, that shows a rate to have left zero.
	leastArea = 1e-9
	// maxGapsDrawn is how many Poisson gaps are added up one by one. Later gaps count as their mean.
	maxGapsDrawn = 10_000_000
)

// A rate is messages a second, as a function of seconds. Where it is negative or not a number, it is zero.
type rate struct{ f *formula.Formula }

func (s *Strategy) compileRate() error {
	if s.spec.Rate == "" {
		return nil
	}
	f, err := formula.Compile(perSecond(s.spec.Rate), s.maxFormula)
	if err != nil {
		return err
	}
	s.rate = &rate{f}
	const rule = "a rate is a positive number of messages a second"
	if y := f.At(0); !f.UsesT() && !(y > 0 && y <= maxRate) {
		return errors.New(rule + ", up to a billion")
	}
	return checkSometimesValid(f, rule, func(y float64) bool { return y > 0 })
}

// perSecond returns a rate as an expression in messages a second. A number may have a unit, as in 0.5/s or 50 req/min.
func perSecond(rate Bound) string {
	digits, suffix := units.CutNumber(strings.TrimSpace(string(rate)))
	number, err := strconv.ParseFloat(digits, 64)
	unit, ok := units.ParseTraffic(suffix)
	if err != nil || !ok || suffix == "" {
		return string(rate)
	}
	return strconv.FormatFloat(number*unit.Factor/cmp.Or(unit.Per, time.Second).Seconds(), 'f', -1, 64)
}

// A Pace is how far a rate has got: the seconds after its origin at which the next message may leave.
// A rate keeps no credit: a lull is not made up for.
type Pace float64

// Time returns the pace as an instant.
func (p Pace) Time(origin time.Time) time.Time { return origin.Add(time.Duration(p * 1e9)) }

// Paced reports whether s has a rate. Its messages are then due as Open and Take say.
func (s *Strategy) Paced() bool { return s.rate != nil }

// Open returns the pace at which a message that came at the given time may leave.
func (s *Strategy) Open(p Pace, origin, came time.Time) Pace {
	t := max(float64(p), came.Sub(origin).Seconds())
	if s.rate.at(t) > 0 {
		return Pace(t)
	}
	return Pace(s.rate.advance(t, leastArea))
}

// Take returns the pace after the message at a position has left at p.
func (s *Strategy) Take(p Pace, position int, dice Dice) Pace {
	return Pace(s.rate.advance(float64(p), s.gap(position, dice)))
}

// gap returns the area under the rate between a message and the next.
func (s *Strategy) gap(position int, dice Dice) float64 {
	if !s.poisson {
		return 1
	}
	return -math.Log1p(-splitmix.Uniform(splitmix.At(splitmix.At(dice.round, forSpacing), uint64(position))))
}

// Within returns how many messages a rate lets go in the time over, from now on.
func (s *Strategy) Within(now time.Time, over time.Duration, dice Dice) int {
	const steps = 1 << 20
	from := max(now.Sub(s.Origin(now)).Seconds(), 0)
	step := over.Seconds() / steps
	var area float64
	for i := range steps {
		area += step * s.rate.at(from+(float64(i)+0.5)*step)
	}
	var drawn int
	for ; s.poisson && area > 0 && drawn < maxGapsDrawn; drawn++ {
		area -= s.gap(drawn, dice)
	}
	return drawn + int(math.Round(min(max(area, 0), 1e15)))
}

// at returns the rate at t, within the range from 0 to maxRate.
func (r *rate) at(t float64) float64 {
	if y := r.f.At(t); y > 0 {
		return min(y, maxRate)
	}
	return 0
}

// advance returns when the area under the rate since t reaches area, or never.
//
// It steps as far as interval arithmetic shows the rate to be flat, so it strides through a silent night
// and still finds a short burst. Its tolerance grows with its work, since loose bounds must not stall it.
func (r *rate) advance(t, area float64) float64 {
	if !r.f.UsesT() {
		return min(t+area/r.at(t), never)
	}
	step := min(1.01*area/r.at(t), 1)
	tolerance := rateTolerance
	for work := 1; t < never && area > 0; work++ {
		if work%4096 == 0 {
			tolerance *= 4
		}
		bounds := r.f.Over(formula.Interval{Lo: t, Hi: t + step})
		spread := min(max(bounds.Hi, 0), maxRate) - min(max(bounds.Lo, 0), maxRate)
		if math.IsNaN(spread) {
			spread = 1
		}
		if spread*step > tolerance && t+step/2 > t {
			step /= 2
			continue
		}
		mean := r.at(t)/6 + r.at(t+step/2)/1.5 + r.at(t+step)/6 // by Simpson's rule
		if mean*step >= area {
			return t + area/mean
		}
		t += step
		area -= mean * step
		step *= 2
	}
	return min(t, never)
}
