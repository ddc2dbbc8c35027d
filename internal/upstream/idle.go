package upstream

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// A request that crosses a server's close of an idle connection fails, and cannot always be sent again.
// So a connection is reused only within half of the idle time that its server is known to allow.

const (
	// maxIdle is how long a connection is kept. It is under the five seconds that common servers allow.
	maxIdle = 4 * time.Second
	// minIdle is the idle time that every server is taken to allow.
	minIdle = 200 * time.Millisecond
	trimGap = time.Second

	// A connection is checked for a close before it is reused, unless it has been reused busyStreak
	// times running, each within busyGap, and the request could be sent again.
	busyStreak = 16
	busyGap    = 50 * time.Millisecond
)

// An idleList has an endpoint's idle HTTP/1.1 connections. Pool.mu guards it.
type idleList struct {
	conns     []*Exchange   // the longest idle first
	announced time.Duration // by the server's last Keep-Alive header; zero if it sends none
	survived  time.Duration // the longest that a connection has been seen to stay open
}

// reusable reports whether a connection that has been idle for so long is safe from its server's limit.
func (l *idleList) reusable(idle time.Duration) bool {
	if l.announced > 0 {
		return idle < l.announced/2
	}
	return idle < max(l.survived, minIdle)/2
}

// take returns the connection that has been idle for the shortest time, or nil if none is reusable.
// It also removes and returns those that are of no more use.
func (l *idleList) take(now time.Time) (x *Exchange, useless []*Exchange) {
	if len(l.conns) == 0 {
		return nil, nil
	}
	last := len(l.conns) - 1
	x = l.conns[last]
	if !l.reusable(now.Sub(x.idleSince)) {
		// The oldest connection shows how long the server waits, and stays to show more next time.
		keep := 0
		if oldest := l.conns[0]; oldest.conn.Quiet() {
			l.survived, keep = max(l.survived, now.Sub(oldest.idleSince)), 1
		} else {
			l.closed(now.Sub(oldest.idleSince))
		}
		if keep == 0 || !l.reusable(now.Sub(x.idleSince)) {
			useless = slices.Clone(l.conns[keep:])
			l.conns = slices.Delete(l.conns, keep, len(l.conns))
			return nil, useless
		}
	}
	l.conns[last], l.conns = nil, l.conns[:last]
	return x, nil
}

// closed notes that the server has closed a connection within this idle time.
func (l *idleList) closed(idle time.Duration) {
	if idle <= l.survived {
		l.survived = 0 // its limit may have changed
	}
}

// get returns an idle connection to an endpoint, or a new one.
func (p *Pool) get(e *endpoint, r *Request) (*Exchange, error) {
	for {
		now := time.Now()
		p.mu.Lock()
		x, useless := e.idle.take(now)
		p.mu.Unlock()
		for _, old := range useless {
			p.discard(old)
		}
		if x == nil {
			return p.open(e, r)
		}

		idle := now.Sub(x.idleSince)
		x.reused, x.streak = true, x.streak+1
		if idle > busyGap {
			x.streak = 0
		}
		unchecked := x.streak > busyStreak && r.Rest == nil && (wire.SeesAcknowledgements || r.idempotent())
		if x.conn.Buffered() == 0 && (unchecked || x.conn.Quiet()) {
			return x, nil
		}
		p.mu.Lock()
		e.idle.closed(idle)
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
	l.conns, l.announced = append(l.conns, x), x.Answer.KeepAlive
	if p.trimmer == nil && p.closing.Err() == nil {
		p.trimmer = time.AfterFunc(trimGap, p.trim)
	}
}

// trim closes the connections that will have been idle for maxIdle by its next run.
func (p *Pool) trim() {
	var stale []*Exchange
	left, cutoff := 0, time.Now().Add(trimGap-maxIdle)
	p.mu.Lock()
	for _, e := range p.endpoints {
		conns, n := e.idle.conns, 0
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
