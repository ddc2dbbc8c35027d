package strategy

import (
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/simdc/deviceflow/internal/strict"
)

func (s *Strategy) compilePoints(defaultLoss loss) error {
	var shares int64
	for i, p := range s.spec.Points {
		w, err := s.compilePoint(p, defaultLoss)
		shares += w.send.share
		if err == nil && shares > wholeShare {
			err = strict.Errorf("send", "the shares so far come to %.10g%%, over 100%%", 100*float64(shares)/wholeShare)
		}
		if err != nil {
			return strict.At(fmt.Sprintf("points[%d]", i), err)
		}
		s.windows = append(s.windows, w)
	}
	switch s.spec.Leftover {
	case "", LeftoverSend, LeftoverNext:
		return nil
	case LeftoverDrop: // as if sent with one more point, which loses everything
		s.windows = append(s.windows, window{start: s.windows[len(s.windows)-1].start, loss: loss{chance: 1}})
		return nil
	}
	return strict.Errorf("leftover", "expected send, drop or next, not %.40q", s.spec.Leftover)
}

func (s *Strategy) compilePoint(p Point, defaultLoss loss) (w window, err error) {
	switch {
	case len(p.At) == 0:
		return w, strict.Errorf("at", "missing: give a time after the round's close, such as 10s, or a timestamp")
	case p.Send == "":
		return w, strict.Errorf("send", "missing: give a number of messages, such as 2000, or a share, such as 30%%")
	}
	zone, err := loadZone(p.TimeZone, s.spec.TimeZone)
	if err != nil {
		return w, err
	}
	if w.start, err = startAfter(s.windows, p.At, zone); err != nil {
		return w, strict.At("at", err)
	}
	if w.send, err = parseAmount(p.Send); err != nil {
		return w, strict.At("send", err)
	}
	w.loss, err = s.compileLoss(p.Dropout, p.Discard, defaultLoss)
	return w, err
}

// pointTotals returns how many of n messages have left after each point, with none added for leftovers.
// Earlier points are served first. Shares are rounded as a running total, so that errors do not add up.
func (s *Strategy) pointTotals(n int) []int {
	ends := make([]int, len(s.windows))
	var counted int
	var shared amount
	for i, w := range s.windows {
		counted += min(w.send.count, n-counted)
		shared.share += w.send.share
		ends[i] = counted + min(shared.of(n), n-counted)
	}
	return ends
}

// pointEnds is pointTotals, with the leftovers that the last window takes added.
func (s *Strategy) pointEnds(n int) []int {
	ends := s.pointTotals(n)
	last := &ends[len(ends)-1]
	if s.spec.Leftover == LeftoverNext {
		*last = max(*last, min(n, 1))
	} else {
		*last = n
	}
	return ends
}

// fewestForEveryPoint returns the size from which a round has a message for each point that asks for any.
func (s *Strategy) fewestForEveryPoint() int {
	const most = math.MaxInt32
	asking := slices.DeleteFunc(slices.Clone(s.windows), func(w window) bool { return w.send == amount{} })
	probe := Strategy{windows: asking}
	fewest := sort.Search(most, func(n int) bool {
		// Every point gets a message if no running total equals the one before it.
		totals := append([]int{0}, probe.pointTotals(n)...)
		return len(slices.Compact(totals)) == len(asking)+1
	})
	if fewest == most { // no size will do, as after a point of 100%
		return 1
	}
	return max(fewest, 1)
}
