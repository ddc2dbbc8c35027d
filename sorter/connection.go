package sorter

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// A connection serves one device's HTTP/1.1 requests in turn, on one goroutine.
type connection struct {
	request // the present one. Its memory, like that below, is reused for the next

	socket       net.Conn
	wire         *wire.Conn
	idle         atomic.Bool // whoever clears it owns the connection: its goroutine, or a shutdown
	stillPresent func() bool // present, bound once
	presence     presence

	head       wire.Head
	out        wire.Lines
	closeAfter bool
}

func newConnection(s *Sorter, socket net.Conn) *connection {
	if s.TLS != nil {
		socket = tls.Server(socket, s.TLS)
	}
	c := &connection{socket: socket, wire: wire.NewConn(socket)}
	c.sorter, c.device, c.stillPresent = s, c, c.present
	c.peer = s.newPeer(socket.RemoteAddr())
	c.wire.ReadTimeout, c.wire.WriteTimeout = s.ReadTimeout, s.IdleTimeout
	return c
}

func (c *connection) serve() {
	defer c.wire.Close()
	defer func() {
		if cause := recover(); cause != nil {
			c.sorter.Log.Error("a request caused a panic", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	if !c.await(c.handshake) {
		return
	}
	if c.wire.BeginsHTTP2() {
		c.sorter.http2.serve(c.wire)
		return
	}
	for awaitHead := c.wire.AwaitHead; c.serveRequest(); {
		c.wire.ReadTimeout = c.sorter.IdleTimeout
		if !c.await(awaitHead) {
			return
		}
		c.wire.ReadTimeout = c.sorter.ReadTimeout
	}
}

// handshake waits for the first byte of the first request.
func (c *connection) handshake() error {
	if secure, ok := c.socket.(*tls.Conn); ok {
		_ = secure.SetDeadline(time.Now().Add(c.sorter.ReadTimeout)) // if it is closed, the handshake says so
		if err := secure.Handshake(); err != nil {
			if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
				c.sorter.tlsErrors.Do(func() { c.sorter.Log.Warn("a device's TLS handshake failed", "error", err) })
			}
			c.wire.Linger() // so that the alert arrives
			return err
		}
	}
	return c.wire.AwaitHead()
}

// await waits as an idle connection, and reports whether there is a request to serve.
func (c *connection) await(wait func() error) bool {
	c.idle.Store(true)
	return !c.sorter.closing.Load() && wait() == nil && c.idle.Swap(false)
}

func (c *connection) closeIfIdle() {
	if c.idle.Swap(false) {
		c.wire.Abort()
	}
}

// serveRequest reports whether the connection is fit for another.
func (c *connection) serveRequest() bool {
	c.presence.awaitAnswer()
	if err := c.wire.ReadRequest(&c.head, c.sorter.MaxHead); err != nil {
		c.head, c.lines, c.target, c.closeAfter = wire.Head{}, nil, target{}, true
		c.sorter.warnOfForeignProtocol(err)
		c.refuse(c.sorter.unreadable(err))
		c.wire.Linger()
		return false
	}
	c.lines, c.closeAfter, c.wire.Body.Limit = c.head.Lines, c.head.Close, c.sorter.MaxBody
	c.body = body{request: &c.request, size: c.head.Length, rest: &c.wire.Body}
	if data, arrived := c.wire.Body.Arrived(); arrived {
		c.body.inline, c.body.loaded, c.body.rest = data, int64(len(data)), nil
	}
	c.upgrade = c.head.Upgrade
	if len(c.upgrade) > 0 && bytes.Contains(bytes.ToLower(c.upgrade), []byte("h2c")) {
		c.upgrade = nil // behind a switch to HTTP/2, later requests would get past the flows unseen
	}
	c.sort()
	c.head.Lines = c.lines // which may have grown, and is the memory for the next head
	if !c.wire.Body.Done() {
		c.wire.Linger()
		return false
	}
	return !c.closeAfter
}

func (c *connection) bodyErr() error { return c.wire.Body.Err() }

func (c *connection) invite() {
	if c.head.Expects && !c.wire.Body.Done() {
		c.head.Expects = false
		interim := c.presence.beginAnswer([]byte("HTTP/1.1 100 Continue\r\n\r\n"))
		_, _ = c.wire.Write(interim) // a dead socket shows in the next read
		c.presence.awaitAnswer()
	}
}
