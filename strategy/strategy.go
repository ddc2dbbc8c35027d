// Package strategy turns a user's rule for releasing messages into schedules and drops.
//
// [Compile] checks a [Spec] and does all the costly work, once. The [Strategy] then gives each closed
// round a [Schedule], which says when message i is due and whether it is lost. The package is pure:
// times, counts and seeds come in as arguments, and it has no clock, network or goroutine.
package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
)

const (
	// DefaultMaxFormula is the default limit on the length of an expression, in bytes.
	DefaultMaxFormula = 4 << 10
	// DefaultMaxWait is how long a part-filled batch waits unless Spec.MaxWait says otherwise.
	DefaultMaxWait = 30 * time.Second
)

// Strategy is a compiled Spec. It is immutable and safe for concurrent use.
type Strategy struct {
	spec    Spec
	batches []int // empty when scheduled
	maxWait time.Duration
	windows []window // in order of time; batches have one, at the close
}

// window is a stretch of time in which a run of consecutive messages leaves. A point is a window of no length.
type window struct {
	start moment
	over  time.Duration
	loss  loss

	send amount // what a point takes

	shape    table   // how a curve spreads what it takes
	from, to float64 // the shares of the round that have left at a curve's start and at its end
}

// Compile checks spec and prepares it for use. maxFormula limits the length of each expression, in
// bytes; 0 means DefaultMaxFormula. An error begins with the place at fault, such as "curves[0].f".
func Compile(spec Spec, maxFormula int) (*Strategy, error) {
	s := &Strategy{spec: spec.clone()}
	err := spec.check()
	switch {
	case err != nil:
	case len(spec.Curves) > 0:
		s.windows, err = compileCurves(spec, cmp.Or(maxFormula, DefaultMaxFormula))
	case len(spec.Points) > 0:
		s.windows, err = compilePoints(spec)
	default:
		err = s.compileBatches()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// check refuses what is wrong whatever the kind, and keys that the kind would ignore.
func (s Spec) check() error {
	var kinds []string
	for kind, length := range map[string]int{"batches": len(s.Batches), "curves": len(s.Curves), "points": len(s.Points)} {
		if length > 0 {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	scheduled := len(s.Points)+len(s.Curves) > 0
	switch {
	case len(kinds) > 1:
		return strict.Errorf(kinds[1], "a strategy has one kind, and this one already has %s", kinds[0])
	case len(kinds) == 0 && s.Dropout == nil:
		return errors.New(`give batches, points or curves, as in {batches: [1]}, {points: [{at: 10s, send: 100%}]} ` +
			`or {curves: [{f: "sin(t) + 1", domain: [0, 6*pi], over: 60s}]}`)
	case s.MaxWait != 0 && scheduled:
		return strict.Errorf("max_wait", "only batches have one; to bound the wait for a round, give the round a timeout")
	case s.Leftover != "" && len(s.Points) == 0:
		return strict.Errorf("leftover", "only points leave messages over")
	case s.TimeZone != "" && !scheduled:
		return strict.Errorf("time_zone", "only points and curves have times")
	}
	_, err := loadZone(s.TimeZone)
	return cmp.Or(err, checkDropout(s.dropout()))
}

func (s *Strategy) compileBatches() error {
	for i, size := range s.spec.Batches {
		if size < 1 {
			return strict.Errorf(fmt.Sprintf("batches[%d]", i), "a batch holds at least 1 message, not %d", size)
		}
	}
	if s.spec.MaxWait < 0 {
		return strict.Errorf("max_wait", "%v is negative", s.spec.MaxWait)
	}
	s.batches = s.spec.Batches
	if len(s.batches) == 0 {
		s.batches = []int{1}
	}
	s.maxWait = cmp.Or(time.Duration(s.spec.MaxWait), DefaultMaxWait)
	s.windows = []window{{loss: loss{chance: s.spec.dropout()}}}
	return nil
}

// Spec returns a copy of what s was compiled from.
func (s *Strategy) Spec() Spec { return s.spec.clone() }

// Scheduled reports whether s has points or curves, and so needs rounds.
func (s *Strategy) Scheduled() bool { return len(s.batches) == 0 }

// LargestBatch returns the most messages that a batch waits for, or 0 if s is scheduled.
func (s *Strategy) LargestBatch() int {
	if s.Scheduled() {
		return 0
	}
	return slices.Max(s.batches)
}

// Takes returns how many of a closed round's n messages its schedule takes. That is all of them,
// unless leftovers wait for the next round; even then it is at least one, so that a backlog drains.
func (s *Strategy) Takes(n int) int {
	if s.spec.Leftover != LeftoverNext {
		return max(n, 0)
	}
	ends := s.pointEnds(max(n, 0))
	return ends[len(ends)-1]
}

// MinMessages returns the smallest round in which the schedule means anything: every point gets a
// message, or there are enough to hint at each curve's shape. It is 0 for batches.
func (s *Strategy) MinMessages() int {
	const perCurve = 10
	if len(s.spec.Points) > 0 {
		return s.fewestForEveryPoint()
	}
	return perCurve * len(s.spec.Curves)
}

// Drops reports whether the strategy can lose a message.
func (s *Strategy) Drops() bool {
	return slices.ContainsFunc(s.windows, func(w window) bool { return w.loss.chance > 0 || w.loss.discard.of(1<<30) > 0 })
}
