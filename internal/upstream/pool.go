// Package upstream talks to the cloud service, in HTTP/1.1, HTTP/2 or gRPC: it dials, balances, and keeps
// connections for reuse. It sends a request twice only if the upstream cannot have processed it, or if a reused
// connection turns out to have been closed and a repeat can do no harm. All other retries are for its callers to decide on.
package upstream

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// A Pool has the connections to one upstream. It opens as many as its callers need at once.
type Pool struct {
	// Options must not change once the pool is in use.
	Options Options

	address   Address
	endpoints []*endpoint
	turn      atomic.Uint32 // rotates the endpoints
	budget    *wire.Budget
	closing   context.Context // ends at Close
	close     context.CancelFunc
	detection

	mu      sync.Mutex
	all     map[*Exchange]struct{} // has every HTTP/1.1 connection, busy or idle
	trimmer *time.Timer            // set while there may be idle connections
}

// Options make a pool act as a device would. The zero Options suit a proxy.
type Options struct {
	// HTTP2 sends plain requests in HTTP/2, and never in HTTP/1.1.
	HTTP2 bool
	// KeepIdle keeps an idle HTTP/1.1 connection until the server closes it. A request that crosses that close may fail.
	KeepIdle bool
	// Dial, if set, opens the connections, beneath any TLS.
	Dial func(ctx context.Context, network, hostPort string) (net.Conn, error)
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

// GRPC reports whether the upstream's URL says gRPC. Any pool may be given both a [Call] and a plain request.
func (p *Pool) GRPC() bool { return p.address.GRPC() }

// Idle reports whether no call is under way, and no HTTP/1.1 connection is open.
func (p *Pool) Idle() bool {
	p.mu.Lock()
	open := len(p.all)
	p.mu.Unlock()
	return open == 0 && !slices.ContainsFunc(p.sharedLists(), (*sharedList).busy)
}

// Close breaks off all exchanges and calls, and refuses new ones.
func (p *Pool) Close() {
	p.close()
	for _, l := range p.sharedLists() {
		l.close()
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

// open dials a new HTTP/1.1 connection.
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

// discard closes an HTTP/1.1 connection for good.
func (p *Pool) discard(x *Exchange) {
	_ = x.conn.Close() // nothing is waiting to be sent
	x.release()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, x)
}
