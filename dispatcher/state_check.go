package dispatcher

import (
	"math"
	"slices"
)

// valid reports whether a state that was read from the store has the shape that the core relies on.
// A damaged state must stop only its own flow, and not panic the process.
func (s *state) valid() bool {
	if len(s.Periods) == 0 || slices.Contains(s.Periods, nil) || slices.Contains(s.Rounds, nil) || !s.Live.valid() {
		return false
	}
	// Every round needs a period, so the rounds must ascend from the first period's first round to the open round.
	minIndex := s.Periods[0].FirstRound
	if minIndex < 0 {
		return false
	}
	open := &s.Backlog
	for _, r := range s.Rounds {
		if r.Index < minIndex || r.Size < 0 || r.First > r.End || r.End > open.End {
			return false
		}
		minIndex = r.Index
	}
	numbersAscend := open.First <= open.Ready && open.Ready <= open.End && open.End < math.MaxInt64
	return open.Round >= minIndex && open.Batch >= 0 && numbersAscend
}
