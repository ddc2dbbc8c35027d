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
	"math"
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
	spec       Spec
	maxFormula int
	batches    []int // empty when scheduled
	maxWait    time.Duration
	rate       *rate     // may be nil
	origin     time.Time // at which t is 0, if the spec says
	windows    []window  // in order of time; batches have one, at the close
	poisson    bool
	recorded   float64 // messages in the traces and stages; NaN if there is another kind of curve

	delay        *delay        // may be nil
	availability *availability // may be nil
}

// window is a stretch of time in which a run of consecutive messages leaves. A point is a window of no length.
type window struct {
	start moment
	over  time.Duration
	loss  loss

	send amount // what a point takes

	shape    *shape  // how a curve spreads what it takes
	from, to float64 // the shares of the round that have left at a curve's start and at its end
}

// Compile checks spec and prepares it for use. maxFormula limits the length of each expression, in
// bytes; 0 means DefaultMaxFormula. An error begins with the place at fault, such as "curves[0].f".
func Compile(spec Spec, maxFormula int) (*Strategy, error) {
	s := &Strategy{spec: spec.clone(), maxFormula: cmp.Or(maxFormula, DefaultMaxFormula)}
	if err := spec.check(); err != nil {
		return nil, err
	}
	if err := s.compileKind(); err != nil {
		return nil, err
	}
	if err := s.compileDevices(); err != nil {
		return nil, err
	}
	return s, nil
}

// check refuses what is wrong whatever the kind, and keys that the kind would ignore.
func (s Spec) check() error {
	var kinds []string
	for kind, given := range map[string]bool{
		"batches": len(s.Batches) > 0, "curves": len(s.Curves) > 0, "points": len(s.Points) > 0,
		"rate": s.Rate != "", "stages": len(s.Stages) > 0, "trace": s.Trace != nil,
	} {
		if given {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	hasList := len(s.Points)+len(s.Curves) > 0
	hasCurves := len(s.curves()) > 0 // in a list, or in the short form
	switch {
	case len(kinds) > 1:
		return strict.Errorf(kinds[1], "a strategy has one kind, and this one already has %s", kinds[0])
	case len(kinds) == 0 && s.Dropout == nil && s.Delay == nil && s.Availability == nil:
		return errors.New(`give batches, points or curves, a rate or a delay, as in {batches: [1]}, {points: [{at: 10s, send: 100%}]}, ` +
			`{curves: [{f: "sin(t) + 1", domain: [0, 6*pi], over: 60s}]}, {rate: 200} or {delay: 2s}`)
	case s.MaxWait != 0 && (hasList || hasCurves || s.Rate != ""):
		return strict.Errorf("max_wait", "only batches have one; to bound the wait for a round, give the round a timeout")
	case s.Leftover != "" && len(s.Points) == 0:
		return strict.Errorf("leftover", "only points leave messages over")
	case s.Over != 0 && (hasList || !hasCurves):
		return strict.Errorf("over", "belongs beside a trace or stages, or inside a curve")
	case len(s.Start) > 0 && hasList:
		return strict.Errorf("start", "belongs inside a curve; a point has `at`")
	case s.Spacing != "" && !hasCurves && s.Rate == "":
		return strict.Errorf("spacing", "only curves and rates spread their messages")
	case s.TimeZone != "" && !hasList && !hasCurves && len(s.Start) == 0 && s.Availability == nil:
		return strict.Errorf("time_zone", "only points and curves have times, and a start or an availability")
	}
	_, err := loadZone(s.TimeZone)
	return err
}

// curves returns the curves, with the short form written out.
func (s Spec) curves() []Curve {
	if s.Trace == nil && len(s.Stages) == 0 {
		return s.Curves
	}
	return []Curve{{Trace: s.Trace, Stages: s.Stages, Over: s.Over, Start: s.Start}}
}

// compileKind compiles the batches, rate, points or curves into windows.
func (s *Strategy) compileKind() error {
	spacing, err := choose("spacing", s.spec.Spacing, SpacingEven, SpacingPoisson)
	if err != nil {
		return err
	}
	s.poisson = spacing == SpacingPoisson
	defaultLoss, err := s.compileLoss(s.spec.Dropout, "", loss{per: PerMessage})
	switch {
	case err != nil:
		return err
	case len(s.spec.curves()) > 0:
		return s.compileCurves(defaultLoss)
	case len(s.spec.Points) > 0:
		return s.compilePoints(defaultLoss)
	}
	s.windows = []window{{loss: defaultLoss}}
	if err := s.compileBatches(); err != nil {
		return err
	}
	if err := s.compileRate(); err != nil {
		return strict.At("rate", err)
	}
	return strict.At("start", s.compileOrigin())
}

func (s *Strategy) compileOrigin() error {
	if len(s.spec.Start) == 0 {
		return nil
	}
	zone, _ := loadZone(s.spec.TimeZone) // check has loaded it
	start, err := parseWhen(s.spec.Start, zone)
	if err != nil {
		return err
	}
	if len(start.timestamps) != 1 {
		return errors.New("give the one timestamp at which t is 0, such as 2027-03-14T00:00:00+01:00")
	}
	s.origin = start.timestamps[0]
	return nil
}

// compileDevices compiles the delay and the availability, which add to any kind.
func (s *Strategy) compileDevices() (err error) {
	if s.delay, err = s.spec.Delay.compile(); err != nil {
		return strict.At("delay", err)
	}
	zone, _ := loadZone(s.spec.TimeZone) // check has loaded it
	s.availability, err = s.spec.Availability.compile(zone)
	return strict.At("availability", err)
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
	return perCurve * len(s.spec.curves())
}

// Drops reports whether the strategy can lose a message.
func (s *Strategy) Drops() bool {
	return s.availability != nil || slices.ContainsFunc(s.windows, func(w window) bool {
		return w.loss.chance > 0 || w.loss.varying != nil || w.loss.discard.of(1<<30) > 0
	})
}

// Delays reports whether a message may leave after the time that its schedule gives it.
func (s *Strategy) Delays() bool { return s.delay != nil || s.availability != nil }

// UsesDevices reports whether what becomes of a message depends on which device sent it.
func (s *Strategy) UsesDevices() bool {
	return s.availability != nil || s.drawsPer(PerDevice) || s.drawsPer(PerDeviceRound)
}

// drawsPer reports whether the delay or any dropout is drawn in this way.
func (s *Strategy) drawsPer(per Per) bool {
	return s.delay != nil && s.delay.per == per || s.dropsPer(per)
}

// dropsPer reports whether any dropout is drawn in this way.
func (s *Strategy) dropsPer(per Per) bool {
	return slices.ContainsFunc(s.windows, func(w window) bool { return w.loss.per == per })
}

// Recorded returns how many messages the strategy's traces and stages stand for, or 0 if it has other shapes.
func (s *Strategy) Recorded() int {
	if !(s.recorded > 0) {
		return 0
	}
	return int(max(min(math.Round(s.recorded), 1e15), 1))
}

// Origin returns when t is 0, given when the first message came under the strategy.
func (s *Strategy) Origin(first time.Time) time.Time { return cmp.Or(s.origin, first) }
