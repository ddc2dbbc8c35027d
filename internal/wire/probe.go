package wire

import (
	"sync"
	"syscall"
)

// A socketState is what a look at a socket shows.
type socketState int

const (
	quiet socketState = iota
	readable
	closed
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
	p.inspect = func(fd uintptr) { p.state = inspect(fd) }
}

func (p *probe) look() socketState {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.raw != nil && p.raw.Control(p.inspect) != nil {
		return closed
	}
	return p.state
}
