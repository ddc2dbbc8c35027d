package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/wire"
)

// ErrNoHTTP2 means that an upstream cannot take a gRPC call, because it does not speak HTTP/2.
var ErrNoHTTP2 = errors.New("the upstream answers in HTTP/1, not gRPC; its URL must begin with http:// or https://")

// A requestKind says which requests may share a connection. Some servers close the whole connection over one request that
// they dislike, and that must not end other devices' ordinary requests.
type requestKind int

const (
	grpcCall requestKind = iota
	// A plainRequest may have a trailer, over which grpc-go closes the connection.
	plainRequest
	// A largeHead may be over a limit that the server does not announce, as nginx's is.
	largeHead
	requestKinds
)

// maxOrdinaryHead is the size of a head, in bytes, that the common servers take by default.
const maxOrdinaryHead = 8 << 10

func kindOf(head h2.Fields) requestKind {
	switch {
	case head.Size() > maxOrdinaryHead:
		return largeHead
	case IsGRPC(head):
		return grpcCall
	default:
		return plainRequest
	}
}

// A sharedList has an endpoint's HTTP/2 connections for one kind of request. Each carries many requests.
type sharedList struct {
	// conns is read without a lock, so that no request waits for another's dial. It is replaced, never changed.
	conns atomic.Pointer[[]*h2.Conn]

	// dialing is held while conns is replaced, and during the dial before that, so that requests which come together share
	// one new connection. It guards the fields below.
	dialing sync.Mutex
	// failure is the error of the last dial that failed. It stands for all requests that asked before failedUntil.
	failure     error
	failedUntil time.Time
}

func (l *sharedList) all() []*h2.Conn {
	if conns := l.conns.Load(); conns != nil {
		return *conns
	}
	return nil
}

// open opens a stream on the oldest connection that has room. So requests share as few writes as they can, and the
// connections that a burst has added fall idle. The error is h2.ErrBusy if none has room.
func (l *sharedList) open(m *h2.Message, w h2.Watcher) (*h2.Stream, error) {
	for _, c := range l.all() {
		if s, err := c.Open(m, w); !errors.Is(err, h2.ErrBusy) {
			return s, err
		}
	}
	return nil, h2.ErrBusy
}

// busy reports whether a request is under way, or waits for a connection.
func (l *sharedList) busy() bool {
	if !l.dialing.TryLock() {
		return true
	}
	defer l.dialing.Unlock()
	return slices.ContainsFunc(l.all(), func(c *h2.Conn) bool { return c.Streams() > 0 })
}

// close breaks off all requests, and waits for the connections' goroutines.
func (l *sharedList) close() {
	l.dialing.Lock()
	defer l.dialing.Unlock()
	for _, c := range l.all() {
		c.Abort()
		<-c.Ended()
	}
}

// sharedLists returns the lists of all the endpoints.
func (p *Pool) sharedLists() (lists []*sharedList) {
	for _, e := range p.endpoints {
		for kind := range e.shared {
			lists = append(lists, &e.shared[kind])
		}
	}
	return lists
}

// openStream opens a stream to an endpoint, on a new connection if need be.
func (p *Pool) openStream(e *endpoint, m *h2.Message, w h2.Watcher) (*h2.Stream, error) {
	asked := time.Now()
	l := &e.shared[kindOf(m.Head)]
	l.dialing.Lock()
	defer l.dialing.Unlock()
	if s, err := l.open(m, w); !errors.Is(err, h2.ErrBusy) {
		return s, err
	}
	if asked.Before(l.failedUntil) {
		return nil, l.failure
	}

	c, err := p.dialShared(e)
	if err != nil {
		l.failure, l.failedUntil = err, time.Now()
		if errors.Is(err, ErrNoHTTP2) && !p.GRPC() {
			l.failedUntil = l.failedUntil.Add(downFor) // so that calls which go astray do not plague the upstream
			p.onlyHTTP2.Store(false)
		}
		return nil, err
	}
	l.conns.Store(new(append(slices.DeleteFunc(slices.Clone(l.all()), hasEnded), c)))
	s, err := c.Open(m, w)
	if errors.Is(err, h2.ErrBusy) {
		c.GoAway()
		return nil, h2.ErrRefused // the server is going away already, or allows no streams
	}
	return s, err
}

func hasEnded(c *h2.Conn) bool {
	select {
	case <-c.Ended():
		return true
	default:
		return false
	}
}

// dialShared opens an HTTP/2 connection.
func (p *Pool) dialShared(e *endpoint) (*h2.Conn, error) {
	socket, release, err := p.dial(e.hostPort, 0, "h2")
	if refusesProtocol(err) {
		return nil, ErrNoHTTP2
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(p.closing, dialTimeout, errors.New("it is silent"))
	defer cancel()
	c, err := h2.Connect(ctx, wire.NewConn(socket), release)
	switch {
	case errors.Is(err, h2.ErrHTTP1):
		return nil, ErrNoHTTP2
	case err != nil:
		return nil, fmt.Errorf("the upstream does not answer in HTTP/2: %w", err)
	}
	return c, nil
}
