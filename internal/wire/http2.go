package wire

import (
	"crypto/tls"
	"io"
)

// BeginsHTTP2 reports whether the connection has agreed on HTTP/2 in its TLS handshake, or begins with HTTP/2's preface.
// It waits for more bytes only while those that have come fit the preface.
func (c *Conn) BeginsHTTP2() bool {
	if secure, ok := c.socket.(*tls.Conn); ok && secure.ConnectionState().NegotiatedProtocol == "h2" {
		return true
	}
	const preface = "PRI * HTTP/2"
	for n := 1; n <= len(preface); n++ {
		if start, _ := c.in.Peek(n); string(start) != preface[:n] {
			return false
		}
	}
	return true
}

// A receiver reads a socket into memory of its own.
type receiver interface {
	// receive returns the bytes that have come. They are valid until the next call.
	receive() ([]byte, error)
}

// A bufferedReceiver keeps one buffer, which has room for a TLS record.
type bufferedReceiver struct {
	in     io.Reader
	buffer []byte
}

func newBufferedReceiver(in io.Reader) receiver {
	return &bufferedReceiver{in: in, buffer: make([]byte, 16<<10)}
}

func (r *bufferedReceiver) receive() ([]byte, error) {
	n, err := r.in.Read(r.buffer)
	return r.buffer[:n], err
}

// Receive waits up to ReadTimeout for input, and returns as much as has come. The bytes are valid until the next call.
// It is for a protocol that parses its own frames: after the first call, the connection can be read in no other way.
func (c *Conn) Receive() ([]byte, error) {
	if c.receiver == nil {
		early, _ := c.in.Peek(c.in.Buffered())
		c.in, c.receiver = nil, newReceiver(c.io)
		if len(early) > 0 {
			return early, nil
		}
	}
	c.renewReadDeadline()
	return c.receiver.receive()
}

// CloseWrite ends the sending side, or the whole connection if it has no sides.
func (c *Conn) CloseWrite() {
	socket, ok := c.socket.(interface{ CloseWrite() error })
	if !ok || socket.CloseWrite() != nil {
		c.Abort()
	}
}
