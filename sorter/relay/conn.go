package relay

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
)

// A Peer is what the requests of one connection share.
type Peer struct {
	serial uint64       // numbers the process's connections, from 1
	ip     string       // is set only if the relay adds X-Forwarded-For
	held   atomic.Int64 // counts the connection's held requests

	// link is for the connection's requests that name no device. It is chosen at the first.
	link       link.Settings
	chooseLink sync.Once
}

// NewPeer returns the peer of a new connection from address.
func (r *Relay) NewPeer(address net.Addr) *Peer {
	p := &Peer{serial: r.lastConnection.Add(1)}
	if r.Forwarded {
		p.ip, _, _ = net.SplitHostPort(address.String())
	}
	return p
}

// A Conn is a device's connection. A shutdown closes it at once if it is idle, and otherwise lets its request finish.
type Conn struct {
	*wire.Conn
	relay *Relay
	// idle is set while the connection waits for a request. Whoever clears it owns the connection: either the goroutine
	// that serves it, or a shutdown.
	idle atomic.Bool
}

// NewConn wraps a device's socket, and gives it the relay's time-outs.
func (r *Relay) NewConn(socket net.Conn) *Conn {
	c := &Conn{Conn: wire.NewConn(socket), relay: r}
	c.ReadTimeout = r.ReadTimeout
	c.WriteTimeout = r.IdleTimeout
	return c
}

// WaitIdle runs wait while the connection counts as idle. It reports whether there is now a request to serve.
func (c *Conn) WaitIdle(wait func() error) bool {
	c.idle.Store(true)
	if c.relay.Closing() {
		return false
	}
	if err := wait(); err != nil {
		return false
	}
	return c.idle.Swap(false)
}

// CloseIfIdle closes the connection if it is in WaitIdle. It is safe to call from any goroutine.
func (c *Conn) CloseIfIdle() {
	wasIdle := c.idle.Swap(false)
	if wasIdle {
		c.Abort()
	}
}
