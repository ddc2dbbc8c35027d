// Package tunnel is the sorter's adapter for an upstream whose protocol is unknown. It copies bytes, over the connection's link.
//
// It serves the deviceflow command, and its names may change in any release.
package tunnel

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/passed"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A Server joins devices' connections to connections of their own to the upstream.
type Server struct {
	relay      *relay.Relay
	dialErrors rate.Sometimes

	mu sync.Mutex
	// servers has the open connections to the upstream.
	servers map[*wire.Conn]struct{}
}

// NewServer returns a server that takes its links and counts from r.
func NewServer(r *relay.Relay) *Server {
	return &Server{relay: r, dialErrors: rate.Sometimes{Interval: relay.LogInterval}, servers: map[*wire.Conn]struct{}{}}
}

// Serve copies both ways until both sides have finished sending, or either has broken off.
func (s *Server) Serve(conn *relay.Conn, to *upstream.Pool) {
	server, release, err := to.Dial(s.relay.IdleTimeout)
	if err != nil {
		s.dialErrors.Do(func() { s.relay.Log.Warn("cannot connect to the upstream", "error", err) })
		conn.Reset()
		return
	}
	defer release()
	defer s.track(server)()

	var up, down *link.Transfer
	if _, over := s.relay.OpenLink(nil); over != nil {
		defer over.Close()
		up, down = &over.Up, &over.Down
	}
	var back sync.WaitGroup
	back.Go(func() { carry(conn.Conn, server, down, new(atomic.Int64)) })
	carry(server, conn.Conn, up, s.relay.CountPassed(passed.Connection, nil, 1))
	back.Wait()
}

// carry copies one direction, and counts its bytes. An orderly end is passed on as one, and leaves the other direction open.
// The link may be nil.
func carry(to, from *wire.Conn, over *link.Transfer, count *atomic.Int64) {
	err := link.WriteOver(over, to, func(w io.Writer) error {
		for {
			data, err := from.Receive()
			if len(data) > 0 {
				count.Add(int64(len(data)))
				if _, err := w.Write(data); err != nil {
					return err
				}
			}
			if err != nil && !wire.IsTimeout(err) { // a connection may be silent for as long as its two ends like
				return err
			}
		}
	})
	if errors.Is(err, io.EOF) {
		to.CloseWrite()
		return
	}
	to.Reset()
	from.Reset()
}

// track adds a connection to those that Abort closes, and returns the function that closes and removes it.
func (s *Server) track(server *wire.Conn) (untrack func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servers[server] = struct{}{}
	return func() {
		server.Abort()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.servers, server)
	}
}

// Abort closes the connections to the upstream.
func (s *Server) Abort() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for server := range s.servers {
		server.Abort()
	}
}
