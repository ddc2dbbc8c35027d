package strategy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/simdc/deviceflow/internal/strict"
)

func compilePoints(spec Spec) ([]window, error) {
	var windows []window
	var shares int64
	for i, p := range spec.Points {
		w, err := compilePoint(spec, p, windows)
		shares += w.send.share
		if err == nil && shares > whole {
			err = strict.Errorf("send", "the shares so far come to %.10g%%, over 100%%", 100*float64(shares)/whole)
		}
		if err != nil {
			return nil, strict.At(fmt.Sprintf("points[%d]", i), err)
		}
		windows = append(windows, w)
	}
	switch spec.Leftover {
	case "", LeftoverSend, LeftoverNext:
		return windows, nil
	case LeftoverDrop: // as if sent with one more point, which loses everything
		return append(windows, window{start: windows[len(windows)-1].start, loss: loss{chance: 1}}), nil
	}
	return nil, strict.Errorf("leftover", "expected send, drop or next, not %.40q", spec.Leftover)
}

func compilePoint(spec Spec, p Point, earlier []window) (w window, err error) {
	switch {
	case len(p.At) == 0:
		return w, strict.Errorf("at", "missing: give a time after the round's close, such as 10s, or a timestamp")
	case p.Send == "":
		return w, strict.Errorf("send", "missing: give a number of messages, such as 2000, or a share, such as 30%%")
	}
	zone, err := loadZone(p.TimeZone, spec.TimeZone)
	if err != nil {
		return w, err
	}
	if w.start, err = startAfter(earlier, p.At, zone); err != nil {
		return w, strict.At("at", err)
	}
	if w.send, err = parseAmount(p.Send); err != nil {
		return w, strict.At("send", err)
	}
	w.loss, err = compileLoss(p.Dropout, p.Discard, spec.dropout())
	return w, err
}

// claims returns how many of n messages have left after each point, with none added for leftovers.
// Earlier points are served first. Shares are rounded as a running total, so that errors do not add up.
func (s *Strategy) claims(n int) []int {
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

// pointEnds is claims with the leftovers that the last window takes.
func (s *Strategy) pointEnds(n int) []int {
	ends := s.claims(n)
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
		ends := append([]int{0}, probe.claims(n)...)
		return len(slices.Compact(ends)) == len(asking)+1
	})
	return cmp.Or(fewest%most, 1) // 1 when no size will do, as after a point of 100%
}
