// Package http1 is the sorter's adapter for HTTP/1.1 and HTTP/1.0. It serves each connection on one goroutine, and
// reuses the connection's memory for each of its requests.
//
// It serves the deviceflow command, and its names may change in any release.
package http1

import (
	"bytes"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/relay"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// A Server serves HTTP/1.1 connections.
type Server struct {
	// BridgeMQTT serves the WebSockets that carry MQTT, and closes both pipes. If it is nil, they are WebSockets like any other.
	BridgeMQTT func(device, broker *websocket.Pipe, origin pump.Origin)

	relay *relay.Relay
}

// NewServer returns a server that hands its requests to r.
func NewServer(r *relay.Relay) *Server { return &Server{relay: r} }

// Recognizes accepts every connection, so that a device which speaks no known protocol is refused in HTTP/1.1.
func (*Server) Recognizes(*relay.Conn) bool { return true }

// Serve serves a connection's requests in turn, until the connection is fit for no more.
func (s *Server) Serve(conn *relay.Conn) {
	c := s.newConnection(conn)
	for c.serveRequest() {
		conn.ReadTimeout = s.relay.IdleTimeout
		if !conn.WaitIdle(conn.AwaitHead) {
			return
		}
		conn.ReadTimeout = s.relay.ReadTimeout
	}
}

// GoAway does nothing, because each connection sees for itself that the relay is closing.
func (*Server) GoAway() {}

// Wait does nothing, because no goroutine outlives Serve.
func (*Server) Wait() {}

// Refuse answers a new connection without reading its request. It does not block, because a fresh socket takes so
// short an answer at once.
func Refuse(r *relay.Relay, conn *relay.Conn, refusal relay.Refusal) {
	NewServer(r).newConnection(conn).request.Refuse(refusal)
}

// A connection is the [relay.Exchanger] of the requests on one socket.
type connection struct {
	server *Server
	relay  *relay.Relay
	wire   *wire.Conn
	// present is the method Present, bound once so that forwarding allocates nothing.
	present func() bool

	// The other fields describe the current request.
	request  relay.Request
	head     wire.Head
	presence presence
	// out is the answer that is being built.
	out wire.Lines
	// closeAfter says that no request can follow this one.
	closeAfter bool

	// exchange has the upstream's answer, from Send until the answer has been read.
	exchange *upstream.Exchange
	// unflushed says that CopyAnswer has left a whole answer in out, for EndAnswer to write.
	unflushed bool
	// loadedBeforeSend is how many bytes of the body the relay had read when it called Send.
	loadedBeforeSend int64
}

func (s *Server) newConnection(conn *relay.Conn) *connection {
	r := s.relay
	c := &connection{server: s, relay: r, wire: conn.Conn}
	c.present = c.Present
	c.request.Init(r, r.NewPeer(conn.RemoteAddr()), c)
	return c
}

// serveRequest reads and serves one request. It reports whether the connection is fit for another.
func (c *connection) serveRequest() bool {
	c.presence.reset()
	if err := c.wire.ReadRequest(&c.head, c.relay.MaxHead); err != nil {
		c.head = wire.Head{}
		c.closeAfter = true
		c.request.RefuseUnreadable(err)
		c.wire.Linger()
		return false
	}

	c.startRequest()
	c.request.Serve()
	c.head.Lines = c.request.Lines // the lines may have grown, and are the memory for the next head
	if counter := c.request.PassedBytes(); counter != nil && c.wire.Body.Count() > c.loadedBeforeSend {
		counter.Add(c.wire.Body.Count() - c.loadedBeforeSend)
	}

	if !c.wire.Body.Done() {
		c.wire.Linger()
		return false
	}
	return !c.closeAfter
}

// startRequest fills in the request from the head that has just been read.
func (c *connection) startRequest() {
	c.closeAfter = c.head.Close
	c.request.Lines = c.head.Lines

	c.wire.Body.Limit = c.relay.MaxBody
	if data, arrived := c.wire.Body.Arrived(); arrived {
		c.request.Body.StartLoaded(data)
	} else {
		c.request.Body.Start(c.head.Length, &c.wire.Body)
	}

	c.request.Upgrade = c.head.Upgrade
	if len(c.head.Upgrade) > 0 && bytes.Contains(bytes.ToLower(c.head.Upgrade), []byte("h2c")) {
		c.request.Upgrade = nil // behind a switch to HTTP/2, later requests would get past the flows unseen
	}
}

func (c *connection) BodyErr() error { return c.wire.Body.Err() }

func (c *connection) SendContinue() {
	if !c.head.ExpectsContinue || c.wire.Body.Done() {
		return
	}
	c.head.ExpectsContinue = false
	interim := c.presence.beginAnswer([]byte("HTTP/1.1 100 Continue\r\n\r\n"))
	_, _ = c.wire.Write(interim) // a dead socket shows in the next read
	c.presence.reset()
}
