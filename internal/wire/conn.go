// Package wire moves HTTP/1.1 messages over a connection without rewriting them, for both sides of
// the proxy. fasthttp checks what devices send. What is passed on is the sender's
// own lines, in their order and letter case, less the hop-by-hop fields.
//
// The server and client of fasthttp are not used. They rewrite headers and paths, read a body before a limit can refuse it, keep
// a buffer of the largest allowed head for every connection, and cannot see that a device has left.
//
// Connections use Go's ordinary reads and writes. Most of a relayed request's time is spent in the kernel's TCP, and batching
// the system calls with io_uring gained nothing in a trial.
package wire

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"
)

// bufferSize holds most heads, and small bodies with them. It grows for a larger head.
const bufferSize = 4 << 10

// A Conn is a connection that carries one HTTP exchange at a time.
// One goroutine may read while another writes.
type Conn struct {
	// ReadTimeout and WriteTimeout bound each wait for the peer, not a whole message.
	// They may run over by an eighth.
	ReadTimeout, WriteTimeout time.Duration
	// KeepWaiting, if set, is asked after each read time-out whether to go on waiting.
	KeepWaiting func() bool
	// Body reads the body of the last head read.
	Body Body

	socket          net.Conn
	io              io.ReadWriter // reads and writes socket, by the fastest way that the system has
	in              *bufio.Reader
	receiver        receiver // takes the place of in once Receive has been called
	readBy, writeBy deadline
	probe           probe
}

// NewConn wraps a socket.
func NewConn(socket net.Conn) *Conn {
	c := &Conn{socket: socket, io: direct(socket)}
	c.in = bufio.NewReaderSize(socketReader{c}, bufferSize)
	if s, ok := transport(socket).(syscall.Conn); ok {
		c.probe.attach(s)
	}
	return c
}

// transport returns the connection under TLS and other wrappers.
func transport(c net.Conn) net.Conn {
	for {
		wrapper, ok := c.(interface{ NetConn() net.Conn })
		if !ok {
			return c
		}
		c = wrapper.NetConn()
	}
}

// A deadline is the last deadline that was set on a socket, as the time since epoch. Setting a new one for every
// read and write would cost a busy proxy several per cent.
type deadline time.Duration

var epoch = time.Now()

// renew returns a new deadline, if the present one is too early or much too late for timeout.
func (d *deadline) renew(timeout time.Duration) (time.Time, bool) {
	earliest := deadline(time.Since(epoch) + timeout)
	latest := earliest + deadline(timeout/8)
	if earliest <= *d && *d <= latest {
		return time.Time{}, false
	}
	*d = latest
	return epoch.Add(time.Duration(latest)), true
}

func (c *Conn) renewReadDeadline() {
	at, changed := c.readBy.renew(c.ReadTimeout)
	if changed {
		_ = c.socket.SetReadDeadline(at) // if the socket is closed, the read says so
	}
}

func (c *Conn) renewWriteDeadline() {
	at, changed := c.writeBy.renew(c.WriteTimeout)
	if changed {
		_ = c.socket.SetWriteDeadline(at) // if the socket is closed, the write says so
	}
}

// A socketReader reads from the socket under the Conn's ReadTimeout.
type socketReader struct{ *Conn }

func (c socketReader) Read(p []byte) (int, error) {
	for {
		c.renewReadDeadline()
		n, err := c.io.Read(p)
		if n > 0 || c.KeepWaiting == nil || !IsTimeout(err) || !c.KeepWaiting() {
			return n, err
		}
	}
}

// Write sends all of p.
func (c *Conn) Write(p []byte) (written int, err error) {
	for {
		c.renewWriteDeadline()
		n, err := c.io.Write(p[written:])
		written += n
		if n == 0 || !IsTimeout(err) {
			return written, err
		}
	}
}

// IsTimeout reports whether a read or write ran out of time.
func IsTimeout(err error) bool { return err != nil && errors.Is(err, os.ErrDeadlineExceeded) }

// AwaitHead waits for the first byte of a head.
func (c *Conn) AwaitHead() error {
	if c.in.Buffered() == 0 {
		// On a busy core the peer has replied by the time this goroutine runs again, which saves a
		// read that finds nothing, and the wait after it.
		runtime.Gosched()
	}
	// Some clients end a body with a spare line break.
	for range 2 * len(crlf) {
		next, err := c.in.Peek(1)
		if err != nil {
			return err
		}
		if next[0] != '\r' && next[0] != '\n' {
			return nil
		}
		_, _ = c.in.Discard(1)
	}
	return nil
}

// Buffered returns how many bytes have been taken from the socket and not yet read.
func (c *Conn) Buffered() int { return c.in.Buffered() }

// RemoteAddr is the address of the peer.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// LocalAddr is the address of this end.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// Close closes the connection. It is safe to call from any goroutine.
func (c *Conn) Close() error { return c.socket.Close() }

// Abort closes the connection at once, without sending TLS's closing alert, which could block.
// It is safe to call from any goroutine.
func (c *Conn) Abort() { _ = transport(c.socket).Close() }

// Reset closes the connection so that the peer sees an error and not an orderly end.
func (c *Conn) Reset() {
	if tcp, ok := transport(c.socket).(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // at worst the peer sees a plain close
		_ = tcp.Close()
	}
	_ = c.Close()
}

// Linger ends the writing side and discards what the peer still sends, for a short while. Closing
// over unread data would reset the connection, and could wipe out the answer just written.
func (c *Conn) Linger() {
	const lingerTime = 2 * time.Second
	tcp, ok := transport(c.socket).(*net.TCPConn)
	if !ok {
		return
	}
	if err := tcp.CloseWrite(); err != nil {
		return
	}
	if err := tcp.SetReadDeadline(time.Now().Add(lingerTime)); err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, tcp)
}
