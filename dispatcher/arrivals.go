package dispatcher

import (
	"math"
	"sync/atomic"
	"time"
)

// Rounds and batches come out the same however late the core lists its log. So in a busy flow, arrivals that cannot
// complete a round or a batch get no turn of their own. These constants bound how far the core falls behind.
const (
	maxUnlistedMessages = 128
	maxUnlistedTime     = time.Second
)

// UnknownTail is the argument of [Dispatcher.Appended] for a caller that knows only that the log may have grown.
const UnknownTail = math.MaxUint64

// arrivals is what a dispatcher knows of its log's growth.
type arrivals struct {
	// tail is the argument of the last call of Appended. It is zero once the core has been told.
	tail atomic.Uint64
	// urgentTail is the least tail that calls for a turn.
	urgentTail atomic.Uint64
	// listBy is when the core lists its log in any case. Once it has passed, the flow counts as quiet.
	listBy time.Time
}

// Appended tells the dispatcher that its log has grown, and that the next message will have the given number.
// It never blocks, and may be called before Run.
func (d *Dispatcher) Appended(next uint64) {
	a := &d.arrivals
	a.tail.Store(next)
	if next >= a.urgentTail.Load() {
		d.requestTurn()
	}
}

// reportArrivals tells the core if its log has grown. The caller has locked the core.
func (d *Dispatcher) reportArrivals(now time.Time) {
	a := &d.arrivals
	if a.tail.Swap(0) == 0 {
		return
	}
	d.core.Appended()
	if !a.listBy.After(now) {
		a.listBy = now.Add(maxUnlistedTime)
	}
}

// expectArrivals decides which arrival calls for the next turn. If that lets some wait, it returns the time by which
// they need a turn. The caller has locked the core.
func (d *Dispatcher) expectArrivals(now time.Time) (listBy time.Time) {
	a, listed := &d.arrivals, d.core.state.Backlog.End
	var urgentTail uint64
	needed := d.core.cutter.NextChange()
	if closing := d.core.state.CloseRequests; len(closing) > 0 {
		needed = min(needed, closing[0].UpTo)
	}
	if needed > listed+1 && a.listBy.After(now) {
		urgentTail = min(needed, listed+maxUnlistedMessages)
		listBy = a.listBy
	}
	a.urgentTail.Store(urgentTail)
	// An append during this step was judged by the old threshold.
	if tail := a.tail.Load(); tail != 0 && tail >= urgentTail {
		d.requestTurn()
	}
	return listBy
}
