// Package alloc decides who gets what: how a grade's devices are split between servers and phones,
// what a pool of resources has free, and which waiting task starts next.
//
// It is pure: no clock, network or goroutine.
//
// It serves the deviceflow command, and its names may change in any release.
package alloc

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"time"
)

// forever stands for any time too long for a Duration, which holds 292 years.
const forever = time.Duration(math.MaxInt64)

// A Grade is one kind of device in a task, with the resources that can play it. A logical device is
// played on a server, and any other device on a phone.
type Grade struct {
	Name string
	// Devices (N) is how many devices are played in a round.
	Devices int
	// Benchmark (q) is the number of measured phones, which play one device each.
	Benchmark int
	// Bundles (f) is how many bundles of resources the logical devices have between them.
	Bundles int
	// PerDevice (k) is how many bundles one logical device needs. Zero means 1.
	PerDevice int
	// Phones (m) is the number of computing phones.
	Phones int
	Times  Times
	// Logical, if not nil, is how many devices must be logical, whatever is fastest.
	Logical *int
}

// Times say how long a grade's devices take.
type Times struct {
	// Logical (α) is the time of one logical device.
	Logical time.Duration
	// Phone (β) is the time of one device on a phone.
	Phone time.Duration
	// Startup (λ) is the time that a phone needs before its first device.
	Startup time.Duration
}

// A Split says how many of a grade's devices are played where, and when all are done.
type Split struct {
	Logical, Phones, Benchmark int
	Time                       time.Duration
}

// A Plan has a Split for each grade. Grades run side by side, so its Time is that of the slowest.
type Plan struct {
	Splits []Split
	Time   time.Duration
}

// A GradeError says why a grade has no split.
type GradeError struct {
	Index int
	Grade string
	Err   error
}

func (e *GradeError) Error() string { return fmt.Sprintf("grade %s: %v", e.Grade, e.Err) }
func (e *GradeError) Unwrap() error { return e.Err }

// Best returns the plan that ends soonest and, among those, has the most logical devices.
// Its error is a [*GradeError].
func Best(grades []Grade) (Plan, error) {
	plan := Plan{Splits: make([]Split, len(grades))}
	for i := range grades {
		g := &grades[i]
		if err := g.check(); err != nil {
			return Plan{}, &GradeError{Index: i, Grade: g.Name, Err: err}
		}
		plan.Time = g.soonest(plan.Time)
		if plan.Time == forever {
			return Plan{}, &GradeError{Index: i, Grade: g.Name, Err: errors.New("a round would take more than 292 years")}
		}
	}
	for i := range grades {
		g := &grades[i]
		if g.Logical != nil {
			plan.Splits[i] = g.split(*g.Logical)
		} else {
			plan.Splits[i] = g.split(g.logicalBy(plan.Time))
		}
	}
	return plan, nil
}

// Fixed returns the plan that puts the same share of every grade on computing phones, from 0 to 1.
func Fixed(grades []Grade, onPhones float64) (Plan, error) {
	fixed := make([]Grade, len(grades))
	for i, g := range grades {
		g.Logical = new(g.toSplit() - int(math.Round(onPhones*float64(g.toSplit()))))
		fixed[i] = g
	}
	return Best(fixed)
}

// Slots is how many logical devices run at once. Bundles that make up no whole device stay idle.
func (g *Grade) Slots() int { return g.Bundles / max(g.PerDevice, 1) }

// HasChoice reports whether the split depends on the grade's Times.
func (g *Grade) HasChoice() bool {
	return g.Logical == nil && g.Slots() > 0 && g.Phones > 0 && g.toSplit() > 0
}

// toSplit returns the number of devices that are not played on benchmark phones.
func (g *Grade) toSplit() int { return g.Devices - g.Benchmark }

func (g *Grade) check() error {
	noSlot := func() string {
		if g.Bundles == 0 {
			return "it has no bundles"
		}
		return fmt.Sprintf("it has %d of the %d bundles that one device needs", g.Bundles, g.PerDevice)
	}
	n := g.toSplit()
	negativeCount := min(g.Devices, g.Benchmark, g.Bundles, g.PerDevice, g.Phones) < 0
	negativeTime := min(g.Times.Logical, g.Times.Phone, g.Times.Startup) < 0
	switch {
	case negativeCount || negativeTime:
		return errors.New("counts and times cannot be negative")
	case n < 0:
		return fmt.Errorf("its %d benchmark phones play one device each, but a round has only %d", g.Benchmark, g.Devices)
	case n > 0 && g.Slots() == 0 && g.Phones == 0:
		return fmt.Errorf("nothing can play its %d devices: %s, and it has no computing phones", n, noSlot())
	case g.Logical == nil:
		return nil
	case *g.Logical < 0 || *g.Logical > n:
		return fmt.Errorf("%d devices cannot be logical, since there are %d to split", *g.Logical, n)
	case *g.Logical > 0 && g.Slots() == 0:
		return fmt.Errorf("%d devices are to be logical, but %s", *g.Logical, noSlot())
	case *g.Logical < n && g.Phones == 0:
		return fmt.Errorf("%d devices are left for phones, but it has no computing phones", n-*g.Logical)
	}
	return nil
}

// soonest returns the first time, not before floor, by which the grade can be done.
func (g *Grade) soonest(floor time.Duration) time.Duration {
	if g.Logical != nil {
		return max(floor, g.split(*g.Logical).Time)
	}
	doneBy := func(t time.Duration) bool { return g.logicalBy(t) >= g.toSplit()-g.phonesBy(t) }
	early, late := max(floor, g.benchmarkTime()), forever
	if doneBy(early) {
		return early
	}
	// The number of devices that can be done by a time only grows with that time, so a binary search finds the first.
	for late-early > 1 {
		if middle := early + (late-early)/2; doneBy(middle) {
			late = middle
		} else {
			early = middle
		}
	}
	return late
}

// logicalBy returns how many logical devices can be done by the time t.
func (g *Grade) logicalBy(t time.Duration) int {
	return playedBy(t, g.Times.Logical, g.Slots(), g.toSplit())
}

// phonesBy returns how many devices the computing phones can do by the time t.
func (g *Grade) phonesBy(t time.Duration) int {
	return playedBy(t-g.Times.Startup, g.Times.Phone, g.Phones, g.toSplit())
}

// split returns the split that has the given number of logical devices.
func (g *Grade) split(logical int) Split {
	onPhones := g.toSplit() - logical
	logicalTime := timeFor(logical, g.Slots(), 0, g.Times.Logical)
	phoneTime := timeFor(onPhones, g.Phones, g.Times.Startup, g.Times.Phone)
	return Split{Logical: logical, Phones: onPhones, Benchmark: g.Benchmark, Time: max(logicalTime, phoneTime, g.benchmarkTime())}
}

func (g *Grade) benchmarkTime() time.Duration {
	return timeFor(g.Benchmark, g.Benchmark, g.Times.Startup, g.Times.Phone)
}

// playedBy returns how many of n devices the workers finish within t. The result may exceed n by part of a batch.
func playedBy(t, each time.Duration, workers, n int) int {
	switch {
	case workers == 0 || t < 0:
		return 0
	case each == 0 || int64(t/each) > int64(n/workers):
		return n
	}
	return int(t/each) * workers
}

// timeFor returns how long the workers take over n devices. If n is zero they need not start.
func timeFor(n, workers int, startup, each time.Duration) time.Duration {
	if n == 0 {
		return 0
	}
	batches := (n-1)/workers + 1
	overflow, work := bits.Mul64(uint64(batches), uint64(each))
	if overflow > 0 || work > uint64(forever-startup) {
		return forever
	}
	return startup + time.Duration(work)
}
