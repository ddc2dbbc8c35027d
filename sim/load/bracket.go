package load

import (
	"math"
	"slices"

	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/load/results"
)

// A stage is a part of a search. Each has longer trials than the one before.
type stage int

const (
	// ramping doubles the rate until it fails, or halves it until it holds.
	ramping stage = iota
	// narrowing closes the gap between a rate that holds and one that fails.
	narrowing
	// confirming shows that a rate holds for longer than a queue or an allowance for bursts could hide an excess.
	confirming
)

const (
	// A search ends when a rate holds, and one fails that is at most precision times as high.
	precision = 1.05
	// step is a ratio that is still within precision once both rates are rounded.
	step = 1.04
	// aim is the multiple of a service's apparent capacity that is tried first. It should just fail.
	aim = 1.03
	// maxAimed is how many trials of a stage may go by the apparent capacity. It misleads if overload slows the service down.
	maxAimed = 3
	// lowest is the share of the first rate at which a search gives up.
	lowest = 1.0 / 8
)

// A trial is a finished test at one rate.
type trial struct {
	results.Trial
	stage stage
	// capacity is the rate that the service kept up while it was overloaded, or zero if it was not.
	capacity float64
	// dead says that nothing succeeded, and senderBound that the sender could not keep to the rate.
	dead, senderBound bool
}

// A bracket chooses the rates of a search from its trials so far.
type bracket struct {
	first  float64
	trials []trial
}

// next returns the next trial, or false if the search is over.
func (b *bracket) next() (float64, stage, bool) {
	if len(b.trials) == 0 {
		return b.first, ramping, true
	}
	last, held, limit := b.trials[len(b.trials)-1], b.held(), b.limit()
	stage := narrowing
	if b.unconfirmed() > 0 {
		stage = confirming
	}
	switch {
	case limit == nil:
		return round(2 * held), ramping, true
	case b.mayBeChance(last):
		return last.Rate, narrowing, true
	case held == 0 && (last.dead && stage != confirming || limit.Rate <= lowest*b.first):
		return 0, 0, false
	case held == 0 && stage != confirming:
		return round(limit.Rate / 2), ramping, true
	case held == 0:
		// A rate has failed in a longer trial. Each time that happens again, the next step down is twice as large.
		stepDown := min(math.Pow(step, math.Exp2(float64(b.unconfirmed()-1))), 2)
		return round(min(limit.Rate/stepDown, b.aimed(limit.Rate/2, limit, stage, limit.Rate))), stage, true
	case limit.Rate > precision*held:
		return round(b.aimed(held, limit, stage, math.Sqrt(held*limit.Rate))), stage, true
	case limit.stage == ramping: // One short trial is too little to rest the result on.
		return limit.Rate, narrowing, true
	case !slices.ContainsFunc(b.trials, func(t trial) bool { return t.Rate == held && t.stage == confirming }):
		return held, confirming, true
	}
	return 0, 0, false
}

// mayBeChance reports whether the last trial deserves a second try. One stall can fail a trial, and would hide all higher rates.
func (b *bracket) mayBeChance(last trial) bool {
	n := len(b.trials)
	repeated := n > 1 && b.trials[n-2].Rate == last.Rate
	return !last.Holds && !last.dead && last.capacity == 0 && last.stage != confirming && !repeated && (n == 1 || b.held() > 0)
}

// aimed returns a rate between low and the limit that is just above the capacity which the limit showed.
// It returns otherwise if there is no such capacity to go by.
func (b *bracket) aimed(low float64, limit *trial, stage stage, otherwise float64) float64 {
	tried := 0
	for _, t := range b.trials {
		if t.stage == stage {
			tried++
		}
	}
	if limit.capacity == 0 || tried >= maxAimed {
		return otherwise
	}
	return min(max(aim*limit.capacity, low*step), limit.Rate/step)
}

// latest returns the last trial at each rate.
func (b *bracket) latest() (trials []trial) {
	for i, t := range b.trials {
		if !slices.ContainsFunc(b.trials[i+1:], func(later trial) bool { return later.Rate == t.Rate }) {
			trials = append(trials, t)
		}
	}
	return trials
}

// limit returns the trial of the lowest rate that fails, or nil if none does.
func (b *bracket) limit() (limit *trial) {
	for _, t := range b.latest() {
		if !t.Holds && (limit == nil || t.Rate < limit.Rate) {
			limit = &t
		}
	}
	return limit
}

// held returns the highest rate below the limit that holds, or zero. Once a short trial has misled, only long ones count.
func (b *bracket) held() (rate float64) {
	limit, onlyLong := b.limit(), b.unconfirmed() > 0
	for _, t := range b.latest() {
		if t.Holds && (limit == nil || t.Rate < limit.Rate) && (!onlyLong || t.stage == confirming) {
			rate = max(rate, t.Rate)
		}
	}
	return rate
}

// unconfirmed counts the long trials that have failed.
func (b *bracket) unconfirmed() (n int) {
	for _, t := range b.trials {
		if t.stage == confirming && !t.Holds {
			n++
		}
	}
	return n
}

func (b *bracket) records() []results.Trial {
	records := make([]results.Trial, len(b.trials))
	for i, t := range b.trials {
		records[i] = t.Trial
	}
	return records
}

func round(rate float64) float64 { return units.Significant(rate, 3) }
