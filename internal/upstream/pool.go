// Package upstream talks to the cloud service, in HTTP/1.1 or gRPC: it dials, balances, and keeps
// connections for reuse. It never retries, because only its callers know whether that is safe.
package upstream

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

const (
	// maxIdle is under the five seconds after which common servers close an idle connection, so that
	// a request seldom crosses such a close on the wire.
	maxIdle = 4 * time.Second
	// trimsPerIdle lets idle time be counted in trims, which spares each exchange a look at the clock.
	trimsPerIdle = 4
	// A connection is checked for a close before it is reused, unless it has been reused busyStreak
	// times running, each within busyGap. No server closes such a one as idle.
	busyStreak = 16
	busyGap    = 50 * time.Millisecond
)

// A Pool has the connections to one upstream. It opens as many as its callers need at once.
type Pool struct {
	address   Address
	endpoints []*endpoint
	turn      atomic.Uint32
	budget    *wire.Budget
	closing   context.Context
	close     context.CancelFunc

	mu      sync.Mutex
	all     map[*Exchange]struct{}
	trimmer *time.Timer // set while there may be idle connections
}

// NewPool returns a pool whose connections count against budget.
func NewPool(address Address, budget *wire.Budget) *Pool {
	p := &Pool{address: address, budget: budget, all: map[*Exchange]struct{}{}}
	for hostPort := range strings.SplitSeq(address.Hosts, ",") {
		p.endpoints = append(p.endpoints, &endpoint{hostPort: hostPort})
	}
	p.closing, p.close = context.WithCancel(context.Background())
	return p
}

// GRPC reports whether the pool is for [Pool.Call], and not for [Pool.Do].
func (p *Pool) GRPC() bool { return p.address.GRPC() }

// Close breaks off all exchanges and calls, and refuses new ones.
func (p *Pool) Close() {
	p.close()
	for _, e := range p.endpoints {
		e.closeShared()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for x := range p.all {
		_ = x.conn.Close()
	}
	if p.trimmer != nil {
		p.trimmer.Stop()
	}
}

func (p *Pool) get(e *endpoint, r *Request) (*Exchange, error) {
	for {
		p.mu.Lock()
		if len(e.idle) == 0 {
			p.mu.Unlock()
			return p.open(e, r)
		}
		x := e.idle[len(e.idle)-1]
		e.idle = e.idle[:len(e.idle)-1]
		p.mu.Unlock()

		x.streak++
		if time.Since(x.Sent) > busyGap {
			x.streak = 0
		}
		if x.conn.Buffered() == 0 && (x.streak > busyStreak || x.conn.Quiet()) {
			return x, nil
		}
		p.discard(x)
	}
}

func (p *Pool) open(e *endpoint, r *Request) (*Exchange, error) {
	socket, release, err := p.dial(e.hostPort, r.Others, "http/1.1")
	if err != nil {
		return nil, err
	}
	x := newExchange(p, e, wire.NewConn(socket), release)
	p.mu.Lock()
	p.all[x] = struct{}{}
	p.mu.Unlock()
	if err := p.closing.Err(); err != nil {
		p.discard(x)
		return nil, err
	}
	return x, nil
}

func (p *Pool) put(x *Exchange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	x.idleTrims = 0
	x.endpoint.idle = append(x.endpoint.idle, x)
	if p.trimmer == nil && p.closing.Err() == nil {
		p.trimmer = time.AfterFunc(maxIdle/trimsPerIdle, p.trim)
	}
}

func (p *Pool) trim() {
	var stale []*Exchange
	left := 0
	p.mu.Lock()
	for _, e := range p.endpoints {
		e.idle = slices.DeleteFunc(e.idle, func(x *Exchange) bool {
			x.idleTrims++
			if x.idleTrims >= trimsPerIdle {
				stale = append(stale, x)
			}
			return x.idleTrims >= trimsPerIdle
		})
		left += len(e.idle)
	}
	if left > 0 && p.closing.Err() == nil {
		p.trimmer.Reset(maxIdle / trimsPerIdle)
	} else {
		p.trimmer = nil
	}
	p.mu.Unlock()
	for _, x := range stale {
		p.discard(x)
	}
}

func (p *Pool) discard(x *Exchange) {
	_ = x.conn.Close() // nothing is waiting to be sent
	x.release()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, x)
}
