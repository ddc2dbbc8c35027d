package strategy

import (
	"slices"
	"time"
)

// randomWindow is the least time over which a peak is taken if messages leave at random, since two may then lie as close as they like.
const randomWindow = time.Second

// rateIn returns the rate of count messages that lie within one window, from first to last. The message after them is at next,
// which is zero if there is none. Their count alone would overstate a rate that gives each window only a few messages.
func rateIn(window time.Duration, count int, first, last, next time.Time) float64 {
	switch span := last.Sub(first); {
	case count == 1 && next.IsZero():
		return 0
	case count == 1:
		return 1 / next.Sub(first).Seconds()
	case 2*span >= window:
		return float64(count-1) / span.Seconds()
	}
	return float64(count) / window.Seconds()
}

// peak returns the highest rate along the curves, whose messages the points count in bins of step.
func (s *Schedule) peak(points []PlanPoint, step time.Duration) (peak float64) {
	if s.strategy.poisson {
		bins := min(int((randomWindow+step-1)/step), len(points))
		for window := range slices.Chunk(points, bins) {
			kept := 0
			for _, p := range window {
				kept += p.Send - p.Dropped
			}
			peak = max(peak, float64(kept)/step.Seconds()/float64(bins))
		}
		return peak
	}

	end := 0
	for _, p := range points {
		if p.Send == 0 {
			continue
		}
		first := end
		end += p.Send
		var next time.Time
		if end < s.Len() {
			next = s.Due(end)
		}
		kept := float64(p.Send-p.Dropped) / float64(p.Send)
		peak = max(peak, kept*rateIn(step, p.Send, s.Due(first), s.Due(end-1), next))
	}
	return peak
}

// sampledPeak returns the highest rate of the messages that are not lost. Each stands for weight messages.
func (s *Strategy) sampledPeak(leaves []time.Time, lost []bool, weight float64, step time.Duration) (peak float64) {
	var times []time.Time
	for i, at := range leaves {
		if !lost[i] {
			times = append(times, at)
		}
	}
	if len(times) < 2 {
		return 0
	}
	slices.SortFunc(times, time.Time.Compare)

	random := s.delay != nil || s.poisson
	window := step
	if random {
		window = max(step, randomWindow)
		if span := times[len(times)-1].Sub(times[0]); step < span && span < window {
			return weight * float64(len(times)-1) / span.Seconds()
		}
	}
	for len(times) > 0 {
		count, _ := slices.BinarySearchFunc(times, times[0].Add(window), time.Time.Compare)
		var next time.Time
		if count < len(times) {
			next = times[count]
		}
		rate := float64(count) / window.Seconds()
		if !random {
			rate = rateIn(window, count, times[0], times[count-1], next)
		}
		peak = max(peak, weight*rate)
		times = times[count:]
	}
	return peak
}
