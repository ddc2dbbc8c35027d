package wire

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"
)

// PlainHTTP2 is the only protocol that net/http speaks here. Any TLS is already under the connection.
func PlainHTTP2() *http.Protocols {
	p := new(http.Protocols)
	p.SetUnencryptedHTTP2(true)
	return p
}

// HTTP2Config gives a connection room for the buffers of all its streams, so that one which is held,
// or not read, never blocks another.
func HTTP2Config() *http.HTTP2Config {
	const perStream = 1 << 20
	return &http.HTTP2Config{
		MaxConcurrentStreams:          math.MaxInt32/perStream - 1,
		MaxReceiveBufferPerStream:     perStream,
		MaxReceiveBufferPerConnection: math.MaxInt32 - perStream,
		MaxReadFrameSize:              64 << 10,
	}
}

// BeginsHTTP2 reports whether the connection's first bytes, of which one has come, are HTTP/2's.
func (c *Conn) BeginsHTTP2() bool {
	const preface = "PRI * HTTP/2"
	for n := 1; n <= len(preface); n++ {
		if start, _ := c.in.Peek(n); string(start) != preface[:n] {
			return false
		}
	}
	return true
}

// Multiplex gives the connection over to HTTP/2. The result calls closed when it has been closed.
func (c *Conn) Multiplex(closed func()) net.Conn {
	_ = c.socket.SetDeadline(time.Time{}) // if the socket is closed, the next read says so
	early, _ := c.in.Peek(c.in.Buffered())
	m := &multiplexed{
		Conn: c.socket, out: c.io, closed: sync.OnceFunc(closed),
		in: bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), c.io), 16<<10),
	}
	m.drained.L = &m.mu
	return m
}

// maxPending is how many bytes may wait to be written before a writer has to wait too.
const maxPending = 64 << 10

// A multiplexed gathers the frames of many streams into one write, since net/http flushes after
// nearly every frame.
type multiplexed struct {
	net.Conn
	in     *bufio.Reader
	out    io.Writer
	closed func()

	mu       sync.Mutex
	drained  sync.Cond
	pending  *bytes.Buffer // nil if nothing waits
	flushing bool
	err      error
}

var pendingBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (m *multiplexed) Read(p []byte) (int, error) { return m.in.Read(p) }

func (m *multiplexed) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.err == nil && m.pending != nil && m.pending.Len() >= maxPending {
		m.drained.Wait()
	}
	if m.err != nil {
		return 0, m.err
	}
	if m.pending == nil {
		m.pending = pendingBuffers.Get().(*bytes.Buffer)
	}
	if !m.flushing {
		m.flushing = true
		go m.flush()
	}
	return m.pending.Write(p)
}

// flush ends when nothing is pending, which a close ensures.
func (m *multiplexed) flush() {
	for {
		runtime.Gosched() // streams that are ready to write go first
		m.mu.Lock()
		batch := m.pending
		m.pending, m.flushing = nil, batch != nil
		m.drained.Broadcast()
		m.mu.Unlock()
		if batch == nil {
			return
		}
		if _, err := batch.WriteTo(m.out); err != nil {
			m.mu.Lock()
			m.err = err
			m.mu.Unlock()
			_ = m.Conn.Close() // so that the reader learns of it
		}
		batch.Reset()
		pendingBuffers.Put(batch)
	}
}

// Close gives what is pending a moment to leave.
func (m *multiplexed) Close() error {
	defer m.closed()
	_ = m.SetWriteDeadline(time.Now().Add(250 * time.Millisecond))
	m.mu.Lock()
	m.err = net.ErrClosed
	for m.flushing {
		m.drained.Wait()
	}
	m.mu.Unlock()
	return m.Conn.Close()
}
