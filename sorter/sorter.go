// Package sorter owns the devices' connections. For each request it picks a flow, and then shelves
// the request and acknowledges it, or holds it until a verdict comes. Other requests pass through.
//
// This package accepts connections, and hands each to the adapter for its protocol. The work is done below it:
//
//   - http1 and http2 are the adapters, which read requests and write answers.
//   - relay is the life of a request, for all protocols.
//   - match picks a request's flow, and finds values in the request.
//   - gate holds requests until their verdicts come.
//   - passed counts the requests that no flow takes.
package sorter

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/http1"
	"github.com/simdc/deviceflow/sorter/http2"
	"github.com/simdc/deviceflow/sorter/relay"
)

// An adapter serves the connections of one protocol.
type adapter interface {
	// Recognizes reports whether a connection speaks the protocol. The connection's first byte has arrived.
	// Recognizes may peek at more, but consumes nothing.
	Recognizes(*relay.Conn) bool
	// Serve returns when it has finished with the connection.
	Serve(*relay.Conn)
	// GoAway tells devices to start no more requests, and returns at once.
	GoAway()
	// Wait is called when every Serve has returned. It waits for the adapter's own goroutines.
	Wait()
}

// startAdapters returns an adapter for each protocol. The first that recognizes a connection serves it.
func startAdapters(r *relay.Relay) []adapter {
	return []adapter{
		http2.NewServer(r),
		http1.NewServer(r), // recognizes every connection, so it comes last
	}
}

// A Sorter serves devices.
type Sorter struct {
	relay     *relay.Relay
	adapters  []adapter
	tlsErrors rate.Sometimes

	mu          sync.Mutex
	connections map[*relay.Conn]struct{}
	serving     sync.WaitGroup // counts the connections' goroutines
}

// New returns a sorter that has no routes yet.
func New(o Options) *Sorter {
	return &Sorter{
		relay:       relay.New(o),
		tlsErrors:   rate.Sometimes{Interval: relay.LogInterval},
		connections: map[*relay.Conn]struct{}{},
	}
}

// SetRoutes replaces the routes. The first route that fits a request takes it.
// Requests that are held already go to their flow's new upstream.
func (s *Sorter) SetRoutes(routes []*relay.Route) { s.relay.SetRoutes(routes) }

// SetUpstream says where the requests go that no flow takes. While it is nil, they get 404.
func (s *Sorter) SetUpstream(to *upstream.Pool) { s.relay.SetUpstream(to) }

// Passed counts the requests that no flow took and the upstream answered.
func (s *Sorter) Passed() uint64 { return s.relay.Passed() }

// PassedPaths lists the busiest paths of the requests that no flow has taken, the busiest first.
func (s *Sorter) PassedPaths() []Passed { return s.relay.PassedPaths.Rows() }

// Links returns the senders' links, for their counts.
func (s *Sorter) Links() *link.Table { return s.relay.Links }

// Resolve passes a verdict to the request whose ticket has this serial number, and returns at once.
// It calls done exactly once, when the upstream has no more to do with the request.
func (s *Sorter) Resolve(serial uint64, v gate.Verdict, done func(gate.Result)) {
	s.relay.Gate.Resolve(serial, v, done)
}

// Reject answers 503 to the requests that are held for a flow, or for any flow if flow is nil.
// It is for when no verdict on their tickets can be expected.
func (s *Sorter) Reject(flow *relay.FlowState) {
	if flow == nil {
		s.relay.Gate.Reject(nil)
	} else {
		s.relay.Gate.Reject(&flow.Flow)
	}
}

// Serve serves l until ctx ends, and closes it. It then rejects the held requests, gives the other
// requests up to grace to finish, and closes all connections. Call it once.
func (s *Sorter) Serve(ctx context.Context, l net.Listener, grace time.Duration) {
	s.adapters = startAdapters(s.relay)
	var accepting sync.WaitGroup
	accepting.Go(func() { s.accept(l) })
	s.relay.Gate.Watch(ctx)

	s.relay.BeginClosing()
	_ = l.Close()
	accepting.Wait()

	s.relay.Gate.Stop()
	for _, a := range s.adapters {
		a.GoAway()
	}
	s.eachConnection((*relay.Conn).CloseIfIdle)
	force := time.AfterFunc(grace, func() {
		s.eachConnection((*relay.Conn).Abort)
		s.relay.StopLinks()
	})
	s.serving.Wait()
	force.Stop()
	for _, a := range s.adapters {
		a.Wait()
	}
}

// accept starts serving each connection of l, until l is closed.
func (s *Sorter) accept(l net.Listener) {
	failing := false
	for {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			if !failing {
				s.relay.Log.Error("cannot accept connections; trying again", "error", err)
			}
			failing = true
			time.Sleep(50 * time.Millisecond)
			continue
		}
		failing = false
		s.start(socket)
	}
}

// start serves a socket on a goroutine of its own, or refuses it if the process is short of files.
func (s *Sorter) start(socket net.Conn) {
	release, err := s.relay.Files.Admit()
	if err != nil {
		if s.relay.TLS == nil { // under TLS, an answer would have to wait for a handshake
			http1.Refuse(s.relay, s.relay.NewConn(socket), relay.TooManyConnections)
		}
		_ = socket.Close()
		return
	}

	if s.relay.TLS != nil {
		socket = tls.Server(wire.UnderTLS(socket), s.relay.TLS)
	}
	conn := s.relay.NewConn(socket)
	s.mu.Lock()
	s.connections[conn] = struct{}{}
	s.mu.Unlock()
	s.serving.Go(func() {
		s.serve(socket, conn)
		release()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, conn)
	})
}

// serve hands conn, which wraps socket, to the adapter for its protocol, and then closes it.
func (s *Sorter) serve(socket net.Conn, conn *relay.Conn) {
	defer conn.Close()
	defer func() {
		if cause := recover(); cause != nil {
			s.relay.Log.Error("a request caused a panic", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	if !conn.WaitIdle(func() error { return s.awaitFirstByte(socket, conn) }) {
		return
	}
	for _, a := range s.adapters {
		if a.Recognizes(conn) {
			a.Serve(conn)
			return
		}
	}
}

// awaitFirstByte makes the TLS handshake, if there is one, and waits for the first request to begin.
func (s *Sorter) awaitFirstByte(socket net.Conn, conn *relay.Conn) error {
	if secure, ok := socket.(*tls.Conn); ok {
		_ = secure.SetDeadline(time.Now().Add(s.relay.ReadTimeout)) // if the socket is closed, the handshake says so
		if err := secure.Handshake(); err != nil {
			if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
				s.tlsErrors.Do(func() { s.relay.Log.Warn("a device's TLS handshake failed", "error", err) })
			}
			conn.Linger() // so that the alert reaches the device
			return err
		}
	}
	return conn.AwaitHead()
}

func (s *Sorter) eachConnection(do func(*relay.Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.connections {
		do(conn)
	}
}
