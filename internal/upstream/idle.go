package upstream

import (
	"slices"
	"time"
)

// A request that crosses a server's close of an idle connection fails, and cannot always be sent again.
// So a connection is reused only within half of the idle time that its server is known to allow.

const (
	// maxIdle is how long a connection is kept. It is under the five seconds that common servers allow.
	maxIdle = 4 * time.Second
	// minIdle is the idle time that every server is taken to allow.
	minIdle = 200 * time.Millisecond
	// trimGap is how often idle connections are checked against maxIdle.
	trimGap = time.Second

	// A connection is checked for a close before it is reused, unless it has been reused busyStreak
	// times running, each within busyGap, and the request could be sent again.
	busyStreak = 16
	busyGap    = 50 * time.Millisecond
)

// An idleList has an endpoint's idle HTTP/1.1 connections. Pool.mu guards it.
type idleList struct {
	// conns begins with the connection that has been idle the longest.
	conns []*Exchange
	// announced is the idle time in the server's last Keep-Alive header, or zero if the server sends none.
	announced time.Duration
	// survived is the longest idle time through which a connection has been seen to stay open.
	survived time.Duration
}

// reusable reports whether a connection that has been idle for so long is safe from its server's limit.
func (l *idleList) reusable(idle time.Duration) bool {
	if l.announced > 0 {
		return idle < l.announced/2
	}
	return idle < max(l.survived, minIdle)/2
}

// take returns the connection that has been idle for the shortest time, or nil if none is reusable.
// It also removes and returns the connections that are of no more use.
// With anyAge, every connection is reusable.
func (l *idleList) take(now time.Time, anyAge bool) (x *Exchange, useless []*Exchange) {
	if len(l.conns) == 0 {
		return nil, nil
	}
	last := len(l.conns) - 1
	x = l.conns[last]
	if !anyAge && !l.reusable(now.Sub(x.idleSince)) {
		// The oldest connection shows how long the server waits, and stays to show more next time.
		keep := 0
		if oldest := l.conns[0]; oldest.conn.Quiet() {
			l.survived = max(l.survived, now.Sub(oldest.idleSince))
			keep = 1
		} else {
			l.sawClose(now.Sub(oldest.idleSince))
		}
		if keep == 0 || !l.reusable(now.Sub(x.idleSince)) {
			useless = slices.Clone(l.conns[keep:])
			l.conns = slices.Delete(l.conns, keep, len(l.conns))
			return nil, useless
		}
	}
	l.conns[last] = nil
	l.conns = l.conns[:last]
	return x, nil
}

// sawClose records that the server has closed a connection within this idle time.
func (l *idleList) sawClose(idle time.Duration) {
	if idle <= l.survived {
		l.survived = 0 // the server's limit may have changed
	}
}

// get returns an idle connection to an endpoint, or a new one.
func (p *Pool) get(e *endpoint, r *Request) (*Exchange, error) {
	for {
		now := time.Now()
		p.mu.Lock()
		x, useless := e.idle.take(now, p.Options.KeepIdle)
		p.mu.Unlock()
		for _, old := range useless {
			p.discard(old)
		}
		if x == nil {
			return p.open(e, r)
		}

		idle := now.Sub(x.idleSince)
		x.reused = true
		x.streak++
		if idle > busyGap {
			x.streak = 0
		}
		skipCheck := x.streak > busyStreak && r.survivesClose()
		if x.conn.Buffered() == 0 && (skipCheck || x.conn.Quiet()) {
			return x, nil
		}
		p.mu.Lock()
		e.idle.sawClose(idle)
		p.mu.Unlock()
		p.discard(x)
	}
}

// put keeps a connection for reuse.
func (p *Pool) put(x *Exchange) {
	x.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &x.endpoint.idle
	l.conns = append(l.conns, x)
	l.announced = x.Answer.KeepAlive
	if p.trimmer == nil && !p.Options.KeepIdle && p.closing.Err() == nil {
		p.trimmer = time.AfterFunc(trimGap, p.trim)
	}
}

// trim closes the connections that will have been idle for maxIdle by its next run.
func (p *Pool) trim() {
	var stale []*Exchange
	left := 0
	cutoff := time.Now().Add(trimGap - maxIdle)
	p.mu.Lock()
	for _, e := range p.endpoints {
		conns := e.idle.conns
		n := 0
		for n < len(conns) && conns[n].idleSince.Before(cutoff) {
			n++
		}
		stale = append(stale, conns[:n]...)
		e.idle.conns = slices.Delete(conns, 0, n)
		left += len(e.idle.conns)
	}
	if left > 0 && p.closing.Err() == nil {
		p.trimmer.Reset(trimGap)
	} else {
		p.trimmer = nil
	}
	p.mu.Unlock()
	for _, x := range stale {
		p.discard(x)
	}
}
