package gate

import (
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Flow has the counts of the requests that this process holds for one flow, and the drops that the flow remembers.
// It outlives changes of the flow's settings. The zero Flow is ready for use.
type Flow struct {
	requests, departed, bytes atomic.Int64

	taken atomic.Bool
	drops drops
}

// Taken reports whether the flow has taken anything since its match last changed.
func (f *Flow) Taken() bool { return f.taken.Load() }

// SetTaken sets what Taken reports.
func (f *Flow) SetTaken(taken bool) {
	if f.taken.Load() != taken { // a store for every message would make the cores fight over the cache line
		f.taken.Store(taken)
	}
}

// Requests returns how many requests are held.
func (f *Flow) Requests() int64 { return f.requests.Load() }

// Departed returns how many tickets are on the shelf for requests that are no longer held.
func (f *Flow) Departed() int64 { return f.departed.Load() }

// Bytes returns the size of the held bodies, as far as they have been read.
func (f *Flow) Bytes() int64 { return f.bytes.Load() }

// ByteCounter returns the counter behind Bytes. The gate sees no bodies, so whoever reads a held body keeps the count.
func (f *Flow) ByteCounter() *atomic.Int64 { return &f.bytes }

// A Route is a flow with the settings under which one request is held.
type Route struct {
	Flow     *Flow
	Appender *shelf.Appender
	MaxHeld  int
	MaxHold  time.Duration // zero for no limit
	// ResendPause is how long the resend of a dropped message waits before it is dropped again. If it is zero, drops are
	// not remembered, and a resend counts as a new message.
	ResendPause time.Duration
}

// Admit counts a request as held, unless the flow is at its limit. It returns how many other requests the flow holds.
// If ok is true, the caller must call [Flow.Leave] once the request has ended.
func (r Route) Admit() (others int64, ok bool) {
	limit := int64(r.MaxHeld)
	held := r.Flow.requests.Add(1)
	// Departed tickets get room of their own, so that every request whose hold expires can come back.
	if held > limit || held+r.Flow.departed.Load() > 2*limit {
		r.Flow.Leave()
		return 0, false
	}
	return held - 1, true
}

// Count is [Route.Admit] for a caller that keeps to the limit by itself.
func (f *Flow) Count() { f.requests.Add(1) }

// Leave ends the count that [Route.Admit] or Count began.
func (f *Flow) Leave() { f.requests.Add(-1) }
