package gate

import "time"

const (
	// retryWithin is how long the retry of a request whose hold has expired is expected.
	retryWithin = time.Minute
	// readyFor is how much longer a request is held if its time is up after a verdict has been announced.
	readyFor = 5 * time.Second
)

// expireAfter limits how long a request is held.
func (g *Gate) expireAfter(serial uint64, limit time.Duration, keyed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.entries[serial]
	if e == nil || e.decided {
		return
	}
	e.expiry = time.AfterFunc(limit, func() {
		if waiter := g.expire(serial, keyed); waiter != nil {
			waiter.Receive(HoldExpired)
		}
	})
}

// expire ends a hold whose time is up, and returns the waiter that is owed the verdict, or nil. A request with a key
// leaves a placeholder, so that its ticket keeps its place for the retry.
func (g *Gate) expire(serial uint64, keyed bool) Waiter {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.entries[serial]
	if e == nil || e.decided {
		return nil
	}
	if e.ready {
		e.ready = false
		e.expiry.Reset(readyFor)
		return nil
	}

	g.markDeparted(e)
	if keyed {
		g.entries[serial] = &Entry{serial: serial, flow: e.flow, retryBy: time.Now().Add(retryWithin)}
	} else {
		delete(g.entries, serial)
	}
	return e.Waiter
}

// markReady keeps a hold from expiring just before its verdict. It reports whether the hold has expired already, and
// a retry is expected.
func (g *Gate) markReady(serial uint64) (away bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.entries[serial]
	if e == nil {
		return false
	}
	e.ready = true
	return e.isPlaceholder()
}
