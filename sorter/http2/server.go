// Package http2 is the sorter's adapter for HTTP/2 and gRPC, on top of package h2. A plain request has a goroutine, as it
// does in HTTP/1.1. A gRPC call has none: it is joined to its upstream stream, and moves whenever either of the two does.
//
// It serves the deviceflow command, and its names may change in any release.
package http2

import (
	"errors"
	"sync"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A Server serves the connections that turn out to speak HTTP/2.
type Server struct {
	relay *relay.Relay
	// exchanges counts the goroutines of plain requests.
	exchanges sync.WaitGroup
	faults    rate.Sometimes

	mu          sync.Mutex
	connections map[*h2.Conn]struct{}
	goingAway   bool
}

// NewServer returns a server that hands its requests to r. End it with GoAway and then Wait.
func NewServer(r *relay.Relay) *Server {
	return &Server{relay: r, faults: rate.Sometimes{Interval: relay.LogInterval}, connections: map[*h2.Conn]struct{}{}}
}

// Recognizes reports whether a connection speaks HTTP/2.
func (*Server) Recognizes(conn *relay.Conn) bool { return conn.BeginsHTTP2() }

// Serve returns when the connection has closed.
func (s *Server) Serve(conn *relay.Conn) {
	peer := s.relay.NewPeer(conn.RemoteAddr())
	c := h2.NewServer(conn.Conn, h2.ServerOptions{
		Accept:      func(stream *h2.Stream) { s.accept(stream, peer) },
		MaxHead:     s.relay.MaxHead,
		ReadTimeout: s.relay.ReadTimeout,
		IdleTimeout: s.relay.IdleTimeout,
	})
	s.add(c)
	defer s.remove(c)
	if fault, ok := errors.AsType[h2.Violation](c.Serve()); ok {
		s.faults.Do(func() {
			s.relay.Log.Warn("a device's HTTP/2 connection is closed for a fault of the device's", "error", fault)
		})
	}
}

func (s *Server) add(c *h2.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections[c] = struct{}{}
	if s.goingAway {
		c.GoAway()
	}
}

func (s *Server) remove(c *h2.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.connections, c)
}

// accept starts a stream's request. It does not block.
func (s *Server) accept(stream *h2.Stream, peer *relay.Peer) {
	if upstream.IsGRPC(stream.Head()) {
		c := new(call)
		c.init(s.relay, peer, stream, c)
		c.start()
	} else {
		x := new(exchange)
		x.init(s.relay, peer, stream, x)
		s.exchanges.Go(x.serve)
	}
}

// GoAway tells devices to start no more streams, and returns at once.
func (s *Server) GoAway() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.goingAway = true
	for c := range s.connections {
		c.GoAway()
	}
}

// Wait waits for the last requests to end. Call it when all connections have closed.
func (s *Server) Wait() {
	s.exchanges.Wait()
	s.relay.WaitForCalls()
}
