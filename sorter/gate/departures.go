package gate

import (
	"context"
	"maps"
	"slices"
	"time"
)

// A request can end before its verdict: its device leaves, its hold expires, or the process rejects it. Its ticket
// then stays on the shelf, and counts as departed until it falls due and is abandoned.

// WatchInterval is how often the gate looks for devices that have left. That only frees their resources early,
// since a device is checked again just before its request is forwarded.
const WatchInterval = time.Second

// Watch rejects the requests whose devices have left, and gives up on retries that are overdue, until ctx ends.
func (g *Gate) Watch(ctx context.Context) {
	ticker := time.NewTicker(WatchInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			g.rejectWhere(func(e *Entry) bool {
				if e.isPlaceholder() {
					return now.After(e.retryBy)
				}
				return !e.Waiter.Present()
			})
		case <-ctx.Done():
			return
		}
	}
}

// Reject gives the verdict Rejected to the requests that are held for a flow, or for any flow if flow is nil.
// It is for when no verdict on their tickets can be expected, so the tickets do not count as departed.
func (g *Gate) Reject(flow *Flow) {
	g.rejectWhere(func(e *Entry) bool { return flow == nil || e.flow == flow })

	g.mu.Lock()
	defer g.mu.Unlock()
	for serial, owner := range g.departed {
		if flow == nil || owner == flow {
			g.forgetDeparted(serial)
		}
	}
}

// Stop rejects all held requests, ends the pauses of resends, and makes Enter fail from now on.
func (g *Gate) Stop() {
	g.cancel()
	g.mu.Lock()
	g.stopped = true
	g.mu.Unlock()
	g.rejectWhere(func(*Entry) bool { return true })
}

// rejectWhere rejects the entries that have no verdict and that pick selects. It calls pick with the gate locked, but
// unlocks between entries, so that a long sweep does not stall other requests.
func (g *Gate) rejectWhere(pick func(*Entry) bool) {
	g.mu.Lock()
	serials := slices.AppendSeq(make([]uint64, 0, len(g.entries)), maps.Keys(g.entries))
	g.mu.Unlock()
	for _, serial := range serials {
		if waiter := g.rejectIf(serial, pick); waiter != nil {
			waiter.Receive(Rejected)
		}
	}
}

// rejectIf returns the waiter that is owed the verdict Rejected, or nil.
func (g *Gate) rejectIf(serial uint64, pick func(*Entry) bool) Waiter {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.entries[serial]
	if e == nil || e.decided || !pick(e) {
		return nil
	}
	g.markDeparted(e)
	if e.isPlaceholder() {
		delete(g.entries, serial)
		return nil
	}
	e.decide()
	return e.Waiter
}

// markDeparted counts an entry's ticket as departed. The caller holds mu.
func (g *Gate) markDeparted(e *Entry) {
	if g.departed[e.serial] == nil {
		g.departed[e.serial] = e.flow
		e.flow.departed.Add(1)
	}
}

// forgetDeparted stops counting a ticket as departed, if it was. The caller holds mu.
func (g *Gate) forgetDeparted(serial uint64) {
	if flow := g.departed[serial]; flow != nil {
		delete(g.departed, serial)
		flow.departed.Add(-1)
	}
}
