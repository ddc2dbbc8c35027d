// Package sorter owns the devices' connections. For each request it picks a flow, and then shelves
// the request and acknowledges it, or holds it until a verdict comes. Other requests pass through.
//
// This package accepts connections, and hands each to the adapter for its protocol. The work is done below it:
//
//   - http1 and http2 are the adapters, which read requests and write answers.
//   - websocket and mqtt cut connections into messages, and tunnel copies the bytes of any other protocol.
//   - pump holds those messages, in order.
//   - relay is the life of a request, for all protocols.
//   - match picks a request's flow, and finds values in the request.
//   - gate holds requests until their verdicts come.
//   - passed counts the requests that no flow takes.
package sorter

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/http1"
	"github.com/simdc/deviceflow/sorter/http2"
	"github.com/simdc/deviceflow/sorter/mqtt"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/relay"
	"github.com/simdc/deviceflow/sorter/tunnel"
	"github.com/simdc/deviceflow/sorter/websocket"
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
func (s *Sorter) startAdapters() []adapter {
	r := s.relay
	plain := http1.NewServer(r)
	plain.BridgeMQTT = func(device, broker *websocket.Pipe, origin pump.Origin) { s.mqtt.Bridge(device, broker, origin) }
	return []adapter{
		s.mqtt,
		http2.NewServer(r),
		plain, // recognizes every connection, so it comes last
	}
}

// A Sorter serves devices.
type Sorter struct {
	relay                   *relay.Relay
	adapters                []adapter
	mqtt                    *mqtt.Server
	tunnels                 *tunnel.Server
	tlsErrors, fileWarnings rate.Sometimes

	// tunnelTo is set if the upstream's protocol is unknown, so that all connections are only copied.
	tunnelTo atomic.Pointer[upstream.Pool]
	// sharedBroker is the upstream, if it speaks MQTT. The first flow's that does is in flowBroker.
	sharedBroker, flowBroker atomic.Pointer[upstream.Pool]

	mu          sync.Mutex
	connections map[*relay.Conn]struct{}
	serving     sync.WaitGroup // counts the connections' goroutines
}

// New returns a sorter that has no routes yet.
func New(o Options) *Sorter {
	r := relay.New(o)
	return &Sorter{
		relay:        r,
		mqtt:         mqtt.NewServer(r),
		tunnels:      tunnel.NewServer(r),
		tlsErrors:    rate.Sometimes{Interval: relay.LogInterval},
		fileWarnings: rate.Sometimes{Interval: relay.LogInterval},
		connections:  map[*relay.Conn]struct{}{},
	}
}

// SetRoutes replaces the routes. The first route that fits a request takes it.
// Requests that are held already go to their flow's new upstream.
func (s *Sorter) SetRoutes(routes []*relay.Route) {
	s.relay.SetRoutes(routes)
	var broker *upstream.Pool
	if i := slices.IndexFunc(routes, func(r *relay.Route) bool { return r.Upstream.Address().MQTT() }); i >= 0 {
		broker = routes[i].Upstream
	}
	s.flowBroker.Store(broker)
	s.chooseBroker()
}

// SetUpstream says where all goes that no flow takes. While it is nil, or speaks MQTT, such requests get 404.
// It must not be called at the same time as SetRoutes.
func (s *Sorter) SetUpstream(to *upstream.Pool) {
	var requests, broker, opaque *upstream.Pool
	switch {
	case to != nil && to.Address().MQTT():
		broker = to
	case to != nil && to.Address().Opaque():
		opaque = to
	default:
		requests = to
	}
	s.relay.SetUpstream(requests)
	s.tunnelTo.Store(opaque)
	s.sharedBroker.Store(broker)
	s.chooseBroker()
}

func (s *Sorter) chooseBroker() { s.mqtt.SetBroker(cmp.Or(s.sharedBroker.Load(), s.flowBroker.Load())) }

// Streams returns the counts of the messages inside connections.
func (s *Sorter) Streams() pump.Counts { return s.relay.Pump.Counts() }

// MQTTConnections returns how many MQTT connections are open.
func (s *Sorter) MQTTConnections() int { return s.mqtt.Connections() }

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
	s.adapters = s.startAdapters()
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
		s.mqtt.Abort()
		s.tunnels.Abort()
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
		speaksHTTP := s.tunnelTo.Load() == nil && s.sharedBroker.Load() == nil
		s.fileWarnings.Do(func() { s.relay.Log.Warn("refusing connections; raise the limit on open files (ulimit -n)") })
		if speaksHTTP && s.relay.TLS == nil { // under TLS, an answer would have to wait for a handshake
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
	if to := s.tunnelTo.Load(); to != nil { // the upstream may be the one to speak first
		if conn.WaitIdle(func() error { return s.handshake(socket, conn) }) {
			s.tunnels.Serve(conn, to)
		}
		return
	}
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
	if err := s.handshake(socket, conn); err != nil {
		return err
	}
	return conn.AwaitHead()
}

// handshake makes the TLS handshake, if there is one.
func (s *Sorter) handshake(socket net.Conn, conn *relay.Conn) error {
	secure, ok := socket.(*tls.Conn)
	if !ok {
		return nil
	}
	_ = secure.SetDeadline(time.Now().Add(s.relay.ReadTimeout)) // if the socket is closed, the handshake says so
	err := secure.Handshake()
	if err != nil {
		if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
			s.tlsErrors.Do(func() { s.relay.Log.Warn("a device's TLS handshake failed", "error", err) })
		}
		conn.Linger() // so that the alert reaches the device
	}
	return err
}

func (s *Sorter) eachConnection(do func(*relay.Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.connections {
		do(conn)
	}
}
