package strategy

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/simdc/deviceflow/internal/splitmix"
)

// Schedule says when each message of one round is due, and which are lost. Messages are numbered from
// 0 in order of arrival. A Schedule is safe for concurrent use, and its size does not depend on their number.
type Schedule struct {
	strategy *Strategy
	windows  []window
	closed   time.Time
	starts   []time.Time      // of each window
	ends     []int            // how many messages have left after each window
	poisson  *orderStatistics // nil for even spacing
}

// Schedule returns the schedule of a round that closed with n messages. round counts from 0, and picks
// from lists of timestamps. With batches, everything is due at closed.
// Poisson spacing is the same for all flows until [Schedule.Seed] is called.
func (s *Strategy) Schedule(round, n int, closed time.Time) *Schedule {
	sch := &Schedule{strategy: s, windows: s.windows, closed: closed, starts: make([]time.Time, len(s.windows))}
	for k := range s.windows {
		sch.starts[k] = s.windows[k].start.in(round, closed)
	}
	n = max(n, 0)
	if s.windows[0].shape != nil {
		sch.ends = s.curveEnds(n)
	} else {
		sch.ends = s.pointEnds(n)
	}
	return sch.Seed(Dice{}.Round(round))
}

// Seed draws Poisson spacing from a round's dice, and returns s. Call it before anything else.
func (s *Schedule) Seed(dice Dice) *Schedule {
	if s.strategy.poisson {
		s.poisson = &orderStatistics{seed: splitmix.At(dice.round, forSpacing)}
	}
	return s
}

// curveEnds returns how many of n messages have left after each curve.
func (s *Strategy) curveEnds(n int) []int {
	ends := make([]int, len(s.windows))
	for k := range s.windows {
		ends[k] = n
		if to := s.windows[k].to; to < 1 {
			ends[k] = int(math.Round(float64(n) * to))
		}
	}
	return ends
}

// Len returns how many messages the schedule takes; see Strategy.Takes.
func (s *Schedule) Len() int { return s.ends[len(s.ends)-1] }

// Due returns when message i is due, which is never before message i-1. A timestamp that passed before
// the round closed stays as it is, so that it shows as lateness.
func (s *Schedule) Due(i int) time.Time {
	k := s.windowOf(i)
	w := &s.windows[k]
	if w.over == 0 {
		return s.starts[k]
	}
	share := ((float64(i)+0.5)/float64(s.Len()) - w.from) / (w.to - w.from)
	if first, end := s.span(k); s.poisson != nil && first <= i && i < end {
		share = s.poisson.nth(k, i-first, end-first)
	}
	return s.starts[k].Add(min(time.Duration(w.shape.quantile(share)*float64(w.over)), w.over))
}

// End returns when the last window closes.
func (s *Schedule) End() time.Time {
	last := len(s.windows) - 1
	return s.starts[last].Add(s.windows[last].over)
}

// DueBy returns how many messages are due at or before t.
func (s *Schedule) DueBy(t time.Time) int {
	return sort.Search(s.Len(), func(i int) bool { return s.Due(i).After(t) })
}

// A Message is what a strategy may know about a message.
type Message struct {
	Position    int    // in its round
	Key, Device []byte // may be empty
	Size        int64  // of its body, in bytes
	Due         time.Time
	Profile     *Profile // of its device; may be nil
}

// Decide returns when a message that has fallen due leaves, and whether it is then lost.
// origin is from [Strategy.Origin].
func (s *Schedule) Decide(m *Message, dice Dice, origin time.Time) (leaves time.Time, dropped bool) {
	leaves = m.Due.Add(s.strategy.delay.of(m, dice))
	if m.Profile != nil {
		leaves = leaves.Add(m.Profile.Compute)
	}
	zero := origin
	if s.strategy.Scheduled() {
		zero = s.closed
	}
	// The leftovers that a flush took along have no place in the schedule.
	inSchedule := !s.strategy.Scheduled() || m.Position < s.Len()
	if inSchedule && s.loses(m, dice, zero) {
		return leaves, true
	}
	available := s.strategy.availability
	return available.admit(available.nameOf(m.Device, m.Profile), leaves, s.strategy.windowOrigin(origin))
}

// Dropped reports whether dropout or discard takes message i, which names no device. With a key, the draw
// depends only on the seed, the flow and that key; without one, on the round and i in its place.
// Discards always go by position.
func (s *Schedule) Dropped(i int, dice Dice, key []byte) bool {
	m := Message{Position: i, Key: key}
	if s.windows[s.windowOf(i)].loss.varying != nil {
		m.Due = s.Due(i)
	}
	return s.loses(&m, dice, s.closed)
}

// loses reports whether dropout or discard takes a message. zero is the instant at which t is 0.
func (s *Schedule) loses(m *Message, dice Dice, zero time.Time) bool {
	i, k := m.Position, s.windowOf(m.Position)
	loss := &s.windows[k].loss
	chance := s.chance(k, m.Due, zero)
	if m.Profile != nil && m.Profile.Dropout != nil {
		chance = *m.Profile.Dropout
	}
	if chance > 0 && splitmix.Uniform(dice.hash(m, loss.per)) < chance {
		return true
	}
	first, end := s.span(k)
	discard := loss.discard.of(end - first)
	return discard > 0 && first <= i && i < end && dice.shuffle(k, i-first, end-first) < discard
}

// chance returns the dropout of window k at an instant.
func (s *Schedule) chance(k int, at, zero time.Time) float64 {
	w := &s.windows[k]
	if w.loss.varying == nil {
		return w.loss.chance
	}
	t := at.Sub(zero).Seconds()
	if domain := w.loss.domain; domain.Hi > domain.Lo {
		t = domain.Lo + (domain.Hi-domain.Lo)*float64(at.Sub(s.starts[k]))/float64(w.over)
	}
	if p := w.loss.varying.At(t); p > 0 {
		return min(p, 1)
	}
	return 0
}

// windowOf returns the window of message i. Positions past the end fall to the last.
func (s *Schedule) windowOf(i int) int {
	k, _ := slices.BinarySearch(s.ends[:len(s.ends)-1], i+1)
	return k
}

// span returns the first message of window k, and the one after its last.
func (s *Schedule) span(k int) (first, end int) {
	if k > 0 {
		first = s.ends[k-1]
	}
	return first, s.ends[k]
}
