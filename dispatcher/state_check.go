package dispatcher

import (
	"math"
	"slices"
)

// sound reports whether a stored state has the shape that the core relies on, so that a damaged one is
// an error of its flow, and no panic of the process.
func (s *state) sound() bool {
	b := &s.Backlog
	if len(s.Rules) == 0 || slices.Contains(s.Rules, nil) || slices.Contains(s.Rounds, nil) || !s.Live.sound() {
		return false
	}
	least := s.Rules[0].Since // of the next round's index
	for _, r := range s.Rounds {
		if r.Index < least || r.Size < 0 || r.First > r.End || r.End > b.End {
			return false
		}
		least = r.Index
	}
	return s.Rules[0].Since >= 0 && b.Round >= least && b.Batch >= 0 && b.First <= b.Ready && b.Ready <= b.End && b.End < math.MaxInt64
}

func (r ranges) sound() bool {
	var end uint64
	for _, span := range r {
		if span[0] < end || span[0] >= span[1] {
			return false
		}
		end = span[1]
	}
	return end == math.MaxUint64
}
