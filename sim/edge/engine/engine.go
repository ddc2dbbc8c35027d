// Package engine is what the edge and fog models share: a seeded discrete-event clock, and one
// model of nodes, processor sharing, power, prices and links.
//
// Nothing here is safe for concurrent use. Each run has an Engine of its own.
//
// It serves the deviceflow command, and its names may change in any release.
package engine

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Never is later than the end of any run, and small enough that a sum of a few such times does not overflow.
const Never time.Duration = math.MaxInt64 / 16

// Options describe one run.
type Options struct {
	Duration time.Duration
	// WarmUp is the first part of Duration, which the figures leave out.
	WarmUp time.Duration
	// Sample is the time between two points of a timeline.
	Sample time.Duration
	Seed   int64
	// Repeat numbers the runs of one seed from 0. Their random numbers are independent.
	Repeat int

	// Arrival, if set, is called with each time at which work reaches the cloud, in order.
	Arrival func(at time.Duration)
	// Progress, if set, is called with each further amount of time that has been simulated.
	Progress func(elapsed time.Duration)
}

// A Model is the system that an Engine simulates.
type Model interface {
	// Handle is called for each event, in order of time, and then of scheduling.
	Handle(kind Kind, id int32)
	// EndWarmUp is called once, when the warm-up ends.
	EndWarmUp()
}

// An Engine is a simulated clock with a queue of future events.
type Engine struct {
	Options
	Now time.Duration

	queue queue
	err   error
}

// New returns an engine at time zero.
func New(o Options) *Engine { return &Engine{Options: o} }

// At schedules an event, which must not be in the past. An event at or after the end of the run is dropped.
func (e *Engine) At(at time.Duration, kind Kind, id int32) {
	if at < e.Duration {
		e.queue.push(event{at, id, kind})
	}
}

// After schedules an event some time from now.
func (e *Engine) After(wait time.Duration, kind Kind, id int32) { e.At(e.Now+wait, kind, id) }

// Fail stops the run once the present event has been handled. The first error is kept.
func (e *Engine) Fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// Stream returns the run's nth random number generator. Drawing from one stream never changes another, so
// policies that are compared meet the same load.
func (e *Engine) Stream(n uint8) *rand.Rand {
	return rand.New(rand.NewPCG(scatter(uint64(e.Seed)), scatter(uint64(e.Repeat)<<8|uint64(n))))
}

// scatter keeps neighbouring seeds from starting at neighbouring states.
func scatter(seed uint64) uint64 { return rand.NewPCG(seed, ^seed).Uint64() }

// Run simulates m to the end, and samples the groups' meters on the way.
func (e *Engine) Run(ctx context.Context, m Model, groups []*Group) error {
	warmedUp := false
	for e.Now < e.Duration {
		from := e.Now
		until := min(e.Now+e.Sample, e.Duration)
		if !warmedUp && e.WarmUp <= until {
			e.runUntil(ctx, m, e.WarmUp)
			for _, g := range groups {
				g.endWarmUp(e.Now)
			}
			m.EndWarmUp()
			warmedUp = true
		}
		e.runUntil(ctx, m, until)
		if e.err != nil {
			return e.err
		}
		for _, g := range groups {
			if err := g.sample(from, until); err != nil {
				return err
			}
		}
		if e.Progress != nil {
			e.Progress(until - from)
		}
	}
	return nil
}

// runUntil handles the events before until, and then sets the clock to until.
func (e *Engine) runUntil(ctx context.Context, m Model, until time.Duration) {
	const eventsPerContextCheck = 1 << 12
	for n := 0; e.err == nil; n++ {
		if n%eventsPerContextCheck == 0 && ctx.Err() != nil {
			e.Fail(context.Cause(ctx))
			return
		}
		next, ok := e.queue.popBefore(until)
		if !ok {
			e.Now = until
			return
		}
		e.Now = next.at
		m.Handle(next.kind, next.id)
	}
}

// FromSeconds rounds to the clock's nanosecond, up to Never.
func FromSeconds(seconds float64) time.Duration {
	if ns := seconds*1e9 + 0.5; ns < float64(Never) {
		return time.Duration(ns)
	}
	return Never
}

// Seconds is time.Duration.Seconds without its divisions, for the paths that every event takes.
func Seconds(d time.Duration) float64 { return float64(d) * 1e-9 }

// Exponential draws a time with the given mean.
func Exponential(r *rand.Rand, mean time.Duration) time.Duration {
	return FromSeconds(r.ExpFloat64() * Seconds(mean))
}
