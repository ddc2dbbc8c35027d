// Package http2 is the sorter's adapter for HTTP/2 and gRPC. It leaves the frames to net/http, which serves each
// stream on a goroutine of its own.
//
// It serves the deviceflow command, and its names may change in any release.
package http2

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/relay"
)

// peerKey finds a connection's peer in the contexts of its streams.
type peerKey struct{}

// A Server serves the connections that turn out to speak HTTP/2.
type Server struct {
	server   http.Server
	listener *listener
	serving  sync.WaitGroup

	// Each stream holds a read lock on handling, because net/http does not wait for its handlers.
	handling sync.RWMutex
	ended    bool
}

// StartServer returns a server that hands its requests to r. End it with GoAway and then Wait.
func StartServer(r *relay.Relay) *Server {
	s := &Server{listener: &listener{arriving: make(chan net.Conn), closed: make(chan struct{})}}
	s.server = http.Server{
		Protocols:         wire.PlainHTTP2(),
		HTTP2:             wire.HTTP2Config(),
		MaxHeaderBytes:    r.MaxHead,
		ReadHeaderTimeout: r.ReadTimeout,
		IdleTimeout:       r.IdleTimeout,
		ErrorLog:          slog.NewLogLogger(r.Log.Handler(), slog.LevelDebug), // net/http may quote what devices send
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, r.NewPeer(c.RemoteAddr()))
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			s.handling.RLock()
			defer s.handling.RUnlock()
			if !s.ended {
				serveStream(r, w, req)
			}
		}),
	}
	s.serving.Go(func() { _ = s.server.Serve(s.listener) }) // GoAway ends this goroutine
	return s
}

// Recognizes reports whether a connection begins with HTTP/2's preface.
func (*Server) Recognizes(conn *relay.Conn) bool { return conn.BeginsHTTP2() }

// Serve returns when the connection has closed.
func (s *Server) Serve(conn *relay.Conn) {
	closed := make(chan struct{})
	select {
	case s.listener.arriving <- conn.Multiplex(func() { close(closed) }):
		<-closed
	case <-s.listener.closed:
	}
}

// GoAway tells devices to start no more streams, and returns at once.
func (s *Server) GoAway() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.server.Shutdown(now) // the sorter does the waiting
}

// Wait waits for the last streams to end. Call it when all connections have closed.
func (s *Server) Wait() {
	s.serving.Wait()
	s.handling.Lock()
	defer s.handling.Unlock()
	s.ended = true
}

// A listener hands connections that are already open to net/http.
type listener struct {
	arriving chan net.Conn
	closed   chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.arriving:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	close(l.closed) // net/http closes a listener only once
	return nil
}

func (*listener) Addr() net.Addr { return &net.TCPAddr{} }
