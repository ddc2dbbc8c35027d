// Package mqtt is the sorter's adapter for MQTT 3.1.1 and 5. Each device's connection gets a connection of its own to the
// broker, and packets pass between the two as they are. Only a device's publishes wait in the pump.
//
// The queue belongs to the client's [session], and not to one connection, because a broker lets a client have only one
// connection. What is held when a device disconnects cleanly can so still be sent after the device has connected again.
//
// The package reads packets in place, because Paho's decoders would copy each one.
//
// It serves the deviceflow command, and its names may change in any release.
package mqtt

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A Transport carries MQTT's bytes. One goroutine receives, while one at a time writes.
type Transport interface {
	// Receive returns the next bytes, which are valid until the next call. After a time-out it may be called again.
	Receive() ([]byte, error)
	io.WriteCloser
	// Abort closes the transport without blocking.
	Abort()
}

// A Server serves MQTT connections.
type Server struct {
	relay *relay.Relay
	// broker is nil unless some upstream speaks MQTT with no WebSocket around it.
	broker   atomic.Pointer[upstream.Pool]
	sessions sessions

	mu          sync.Mutex
	connections map[*connection]struct{}

	deviceFaults, brokerFaults rate.Sometimes
}

// NewServer returns a server that has no broker yet.
func NewServer(r *relay.Relay) *Server {
	s := &Server{relay: r, connections: map[*connection]struct{}{}}
	s.sessions.pump = r.Pump
	s.deviceFaults = rate.Sometimes{First: 10, Interval: relay.LogInterval}
	s.brokerFaults.Interval = relay.LogInterval
	return s
}

// SetBroker says where new connections go. While it is nil, the server recognizes none.
func (s *Server) SetBroker(broker *upstream.Pool) { s.broker.Store(broker) }

// Recognizes reports whether a connection begins with a packet that is no HTTP, or asks for MQTT in a WebSocket.
func (s *Server) Recognizes(conn *relay.Conn) bool {
	return s.broker.Load() != nil && (beginsPacket(conn) || upgradeOf(conn) != nil)
}

// beginsPacket reports whether a connection begins with neither a method of HTTP nor a handshake of TLS.
func beginsPacket(conn *relay.Conn) bool {
	const tlsHandshake = 0x16
	first := conn.Peek(1)
	return len(first) > 0 && first[0] != tlsHandshake && (first[0] < 'A' || first[0] > 'z')
}

// Serve relays a connection to the broker, and returns when both ends are closed.
func (s *Server) Serve(conn *relay.Conn) {
	if !beginsPacket(conn) {
		s.serveWebSocket(conn)
		return
	}
	c := s.newConnection(socket{conn.Conn}, pump.Origin{Carrier: match.MQTT})
	c.run(s.dial)
	if _, atFault := errors.AsType[fault](c.cause); atFault {
		conn.Linger() // the device may still be sending, and is to read why it was closed
	}
}

// Bridge relays between a device and a broker whose WebSocket handshake is over, and returns when both are closed.
func (s *Server) Bridge(device, broker Transport, origin pump.Origin) {
	defer device.Close()
	defer broker.Abort()
	s.newConnection(device, origin).run(func() (Transport, func(), error) { return broker, func() {}, nil })
}

// dial connects to the broker. The function release gives the connection's file back to the budget.
func (s *Server) dial() (_ Transport, release func(), err error) {
	pool := s.broker.Load()
	if pool == nil {
		return nil, nil, errors.New("no upstream speaks MQTT any more")
	}
	// Dialing takes a deep stack. It gets a goroutine of its own, so that an idle connection does not keep that memory.
	var conn *wire.Conn
	var dialing sync.WaitGroup
	dialing.Go(func() { conn, release, err = pool.Dial(s.relay.UpstreamTimeout) })
	dialing.Wait()
	return socket{conn}, release, err
}

// A socket is a connection as a Transport.
type socket struct{ *wire.Conn }

func (s socket) Write(p []byte) (int, error) {
	if err := s.WriteBatch(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// GoAway closes the devices' connections, since MQTT has no point at which one is finished.
func (s *Server) GoAway() { s.each(func(c *connection) { c.interrupt(errStopping) }) }

// Abort closes the connections to the broker too, without waiting for its last acknowledgements.
func (s *Server) Abort() { s.each((*connection).abort) }

// Wait does nothing, because no connection outlives its call of Serve or Bridge.
func (*Server) Wait() {}

func (s *Server) each(do func(*connection)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.connections {
		do(c)
	}
}

// track adds a connection to those that a shutdown ends, until untrack.
func (s *Server) track(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections[c] = struct{}{}
	if s.relay.Closing() {
		c.interrupt(errStopping)
	}
}

func (s *Server) untrack(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.connections, c)
}

// Connections returns how many connections are open, counting those that a device has left with messages still held.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.connections)
}

func (s *Server) warnOfDevice(clientID string, cause error) {
	s.deviceFaults.Do(func() { s.relay.Log.Warn("closing an MQTT connection", "client", clientID, "cause", cause) })
}

func (s *Server) warnOfBroker(err error) {
	s.brokerFaults.Do(func() { s.relay.Log.Warn("cannot relay to the MQTT broker", "error", err) })
}
