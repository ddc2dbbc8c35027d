package wire

import (
	"sync"
	"syscall"
)

// A socketState is what a look at a socket shows.
type socketState int

const (
	quiet    socketState = iota // the socket is open, and has nothing to read
	readable                    // the socket is open, and has something to read
	ended                       // the peer sends no more, but may still be listening
	closed                      // the socket has been reset, or closed at this end
)

// A probe looks at a socket without reading from it or waiting.
type probe struct {
	mu      sync.Mutex
	raw     syscall.RawConn
	inspect func(fd uintptr) // made once, so that a look allocates nothing
	state   socketState
}

func (p *probe) attach(c syscall.Conn) {
	p.raw, _ = c.SyscallConn() // nil only for a socket that is already closed
	p.inspect = func(fd uintptr) {
		if p.state != closed { // some systems report a reset only once
			p.state = inspect(fd)
		}
	}
}

func (p *probe) look() socketState {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.raw != nil && p.raw.Control(p.inspect) != nil {
		return closed
	}
	return p.state
}

// These methods do not wait, and are safe to call from any goroutine.

// Quiet reports whether the socket is open and has nothing to read.
func (c *Conn) Quiet() bool { return c.probe.look() == quiet }

// InputEnded reports whether the peer has closed the connection, or only its sending side. The two look
// alike until something is written, which a peer that has gone answers with a reset.
func (c *Conn) InputEnded() bool { return c.probe.look() >= ended }

// Broken reports whether the connection has been reset, or closed at this end.
func (c *Conn) Broken() bool { return c.probe.look() == closed }

// Unacknowledged reports whether the peer's system has yet to confirm some of what was written.
// Without [SeesAcknowledgements] it is always false.
func (c *Conn) Unacknowledged() bool { return c.ask(unacknowledged) }

// Unsent reports whether some of what was written still waits for room at the peer.
// Without [SeesAcknowledgements] it is always false.
func (c *Conn) Unsent() bool { return c.ask(unsent) }

// ask calls question with the socket's descriptor.
func (c *Conn) ask(question func(fd uintptr) bool) (yes bool) {
	if c.probe.raw != nil {
		_ = c.probe.raw.Control(func(fd uintptr) { yes = question(fd) }) // a closed socket has nothing waiting
	}
	return yes
}
