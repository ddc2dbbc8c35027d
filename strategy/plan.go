package strategy

import (
	"math"
	"time"

	"github.com/simdc/deviceflow/internal/units"
)

const (
	// When Plan picks the step, it aims for minBins to maxBins entries.
	minBins, maxBins = 20, 1000
	// maxEntries limits a plan, whatever step was asked for.
	maxEntries = 100_000
	// maxSampled is the most messages whose times Plan works out one by one, for a rate or a delay.
	maxSampled = 200_000
	// maxCounted is the most messages whose drops Plan draws one by one.
	maxCounted = 1_000_000
	// peakDigits is few enough to hide that times are rounded to the nanosecond.
	peakDigits = 4
)

// Plan is a schedule laid out for people and charts.
type Plan struct {
	Messages int `json:"messages"` // in the round
	// Dropped counts the messages that would be lost if none had a key. Above a million messages it
	// is the expected number, and Estimated is set; with a rate or a delay, above 200,000.
	Dropped   int  `json:"dropped"`
	Estimated bool `json:"estimated,omitempty"`
	// Leftover counts the messages that no point took, whatever then becomes of them.
	Leftover int         `json:"leftover"`
	Seconds  float64     `json:"seconds"`        // from the close to the end of the schedule
	Step     float64     `json:"step,omitempty"` // seconds in each entry of Points; 0 for points and batches without a delay
	Points   []PlanPoint `json:"points"`
	// Peak is the highest rate after drops, in messages a second. It is zero without a Step, or for a single message.
	Peak float64 `json:"peak,omitempty"`
}

// PlanPoint is one point, one batch, or one step along the curves.
type PlanPoint struct {
	At      float64 `json:"at"`      // seconds after the close; negative for a timestamp that has passed
	Send    int     `json:"send"`    // messages due, before drops
	Dropped int     `json:"dropped"` // how many of those are lost
}

// Plan lays out the first round, as if it closed now with n messages. Curves are counted in bins of
// step from their start, as are rates and delays, for messages that all come at once and have no body.
// A step of 0 picks one second, or a round value that gives 20 to 1,000 bins; one
// that would give over 100,000 is widened. After 1,000 batches, one last entry holds all the rest.
func (s *Strategy) Plan(n int, now time.Time, step time.Duration, dice Dice) Plan {
	n = max(n, 0)
	sch := s.Schedule(0, n, now).Seed(dice)
	if s.rate != nil || s.delay != nil {
		return sch.sample(n, step, dice)
	}
	end := sch.End()
	p := Plan{Messages: n, Seconds: end.Sub(now).Seconds(), Points: []PlanPoint{}}
	var sent int
	// add appends an entry for the messages from sent to upTo.
	add := func(at time.Time, upTo int) {
		dropped, estimated := sch.droppedIn(sent, upTo, dice)
		p.Points = append(p.Points, PlanPoint{At: at.Sub(now).Seconds(), Send: upTo - sent, Dropped: dropped})
		p.Dropped += dropped
		p.Estimated = p.Estimated || estimated
		sent = upTo
	}
	switch points := len(s.spec.Points); {
	case points > 0:
		for k := range points - 1 {
			add(sch.starts[k], sch.ends[k])
		}
		add(end, sch.Len())
		p.Leftover = n - s.pointTotals(n)[len(s.windows)-1]
		if s.spec.Leftover == LeftoverNext {
			p.Leftover = n - sch.Len()
		}
	case s.Scheduled():
		step = pickStep(step, end.Sub(sch.starts[0]), n)
		p.Step = step.Seconds()
		at := sch.starts[0]
		for ; at.Add(step).Before(end); at = at.Add(step) {
			add(at, sch.DueBy(at.Add(step-1)))
		}
		add(at, n)
		p.Peak = units.Significant(sch.peak(p.Points, step), peakDigits)
	default:
		for i := 0; sent < n && i < maxBins; i++ {
			add(now, sent+min(s.batches[i%len(s.batches)], n-sent))
		}
		if sent < n {
			add(now, n)
		}
	}
	return p
}

// sample lays out a round whose messages each need a time of their own. Of a large round it follows
// some, spread evenly, and lets each stand for its neighbours.
func (s *Schedule) sample(n int, step time.Duration, dice Dice) Plan {
	taken, origin := s.Len(), s.strategy.Origin(s.closed)
	samples := min(taken, maxSampled)
	position := func(j int) int { return int(math.Round(float64(j) / float64(samples) * float64(taken))) }
	leaves, lost := make([]time.Time, samples), make([]bool, samples)
	first, last := s.starts[0], s.End()
	var pace Pace
	for j := range samples {
		m := Message{Position: position(j), Due: s.Due(position(j))}
		if r := s.strategy.rate; r != nil {
			pace = s.strategy.Open(pace, origin, s.closed)
			m.Due = pace.Time(origin)
			skipped := position(j+1) - m.Position - 1 // each counts as a gap of the mean length
			pace = Pace(r.advance(float64(pace), s.strategy.gap(m.Position, dice)+float64(skipped)))
		}
		leaves[j], lost[j] = s.Decide(&m, dice, origin)
		if leaves[j].After(last) {
			last = leaves[j]
		}
	}

	step = pickStep(step, last.Sub(first), n)
	p := Plan{Messages: n, Leftover: n - taken, Seconds: last.Sub(s.closed).Seconds(), Step: step.Seconds(), Estimated: samples < taken}
	p.Points = make([]PlanPoint, max((last.Sub(first)+step-1)/step, 1))
	for i := range p.Points {
		p.Points[i].At = first.Add(time.Duration(i) * step).Sub(s.closed).Seconds()
	}
	for j, at := range leaves {
		bin := &p.Points[min(int(at.Sub(first)/step), len(p.Points)-1)]
		count := position(j+1) - position(j)
		bin.Send += count
		if lost[j] {
			bin.Dropped += count
			p.Dropped += count
		}
	}
	if samples > 1 {
		p.Peak = units.Significant(s.strategy.sampledPeak(leaves, lost, float64(taken)/float64(samples), step), peakDigits)
	}
	return p
}

// binSteps are the round values from which Plan picks its step.
var binSteps = []time.Duration{
	time.Microsecond, 10 * time.Microsecond, 100 * time.Microsecond,
	time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 5 * time.Second, 10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 24 * time.Hour,
}

// pickStep returns the length of a bin for n messages over span. asked is the user's step, or zero.
func pickStep(asked, span time.Duration, n int) time.Duration {
	if asked > 0 {
		return max(asked, (span+maxEntries-1)/maxEntries)
	}
	// With only a message or two in each, bins would show the rounding and not the curve.
	most := time.Duration(min(max(n/10, 150), maxBins))
	step := binSteps[0]
	for _, wider := range binSteps[1:] {
		tooManyBins := span > step*most
		nearerOneSecond := wider <= time.Second && span >= wider*minBins
		if tooManyBins || nearerOneSecond {
			step = wider
		}
	}
	return step
}

// droppedIn returns how many messages are lost from position from up to, but not including, to.
func (s *Schedule) droppedIn(from, to int, dice Dice) (dropped int, estimated bool) {
	if s.Len() <= maxCounted {
		for i := from; i < to; i++ {
			if s.Dropped(i, dice, nil) {
				dropped++
			}
		}
		return dropped, false
	}
	for k := s.windowOf(from); from < to; k++ {
		first, end := s.span(k)
		if end == first {
			continue
		}
		loss := s.windows[k].loss
		discarded := float64(loss.discard.of(end-first)) / float64(end-first)
		upTo := min(to, end)
		rate := discarded + (1-discarded)*s.chance(k, s.Due((from+upTo)/2), s.closed)
		// Rounding the running count keeps the sum over a window true.
		dropped += int(math.Round(rate*float64(upTo-first)) - math.Round(rate*float64(from-first)))
		estimated = estimated || rate > 0
		from = upTo
	}
	return dropped, estimated
}
