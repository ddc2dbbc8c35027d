package strategy

import (
	"math"
	"slices"
	"sort"
	"time"
)

// Schedule says when each message of one round is due, and which are lost. Messages are numbered from
// 0 in order of arrival. A Schedule is immutable, and its size does not depend on theirs.
type Schedule struct {
	windows []window
	starts  []time.Time // of each window
	ends    []int       // how many messages have left after each window
}

// Schedule returns the schedule of a round that closed with n messages. round counts from 0, and picks
// from lists of timestamps. With batches, everything is due at closed.
func (s *Strategy) Schedule(round, n int, closed time.Time) *Schedule {
	sch := &Schedule{windows: s.windows, starts: make([]time.Time, len(s.windows))}
	for k := range s.windows {
		sch.starts[k] = s.windows[k].start.in(round, closed)
	}
	n = max(n, 0)
	if len(s.spec.Curves) > 0 {
		sch.ends = s.curveEnds(n)
	} else {
		sch.ends = s.pointEnds(n)
	}
	return sch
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
	share := (float64(i) + 0.5) / float64(s.Len())
	elapsed := w.shape.reach((share - w.from) / (w.to - w.from))
	return s.starts[k].Add(min(time.Duration(elapsed*float64(w.over)), w.over))
}

// DueBy returns how many messages are due at or before t.
func (s *Schedule) DueBy(t time.Time) int {
	return sort.Search(s.Len(), func(i int) bool { return s.Due(i).After(t) })
}

// Dropped reports whether message i is lost. With a key, dropout depends only on the seed, the flow
// and that key; without one, on the round and i in its place. Discards always go by position.
func (s *Schedule) Dropped(i int, dice Dice, key []byte) bool {
	k := s.windowOf(i)
	loss := s.windows[k].loss
	if loss.chance > 0 && dice.draw(i, key) < loss.chance {
		return true
	}
	first, end := s.span(k)
	discard := loss.discard.of(end - first)
	return discard > 0 && first <= i && i < end && dice.shuffle(k, i-first, end-first) < discard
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
