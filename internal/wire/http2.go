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

// PlainHTTP2 returns the protocols for net/http: only HTTP/2 without TLS, because any TLS is already under the connection.
func PlainHTTP2() *http.Protocols {
	p := new(http.Protocols)
	p.SetUnencryptedHTTP2(true)
	return p
}

// HTTP2Config gives a connection room for the buffers of all its streams, so that a stream which is
// held, or not read, never blocks another.
func HTTP2Config() *http.HTTP2Config {
	const perStream = 1 << 20
	return &http.HTTP2Config{
		MaxConcurrentStreams:          math.MaxInt32/perStream - 1,
		MaxReceiveBufferPerStream:     perStream,
		MaxReceiveBufferPerConnection: math.MaxInt32 - perStream,
		MaxReadFrameSize:              64 << 10,
	}
}

// BeginsHTTP2 reports whether the connection begins with HTTP/2's preface. It waits for more bytes only while those
// that have come fit the preface.
func (c *Conn) BeginsHTTP2() bool {
	const preface = "PRI * HTTP/2"
	for n := 1; n <= len(preface); n++ {
		if start, _ := c.in.Peek(n); string(start) != preface[:n] {
			return false
		}
	}
	return true
}

// Multiplex gives the connection over to HTTP/2. The returned connection calls closed when it has been closed.
func (c *Conn) Multiplex(closed func()) net.Conn {
	_ = c.socket.SetDeadline(time.Time{}) // if the socket is closed, the next read says so
	early, _ := c.in.Peek(c.in.Buffered())
	b := &batchingConn{
		Conn: c.socket, out: c.io, closed: sync.OnceFunc(closed),
		in: bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), c.io), 16<<10),
	}
	b.drained.L = &b.mu
	return b
}

// maxPending is how many bytes may wait to be written before a writer has to wait too.
const maxPending = 64 << 10

// A batchingConn gathers the frames of many streams into one write, since net/http flushes after
// nearly every frame.
type batchingConn struct {
	net.Conn
	in     *bufio.Reader
	out    io.Writer
	closed func()

	mu       sync.Mutex
	drained  sync.Cond     // is signalled each time flush takes the pending bytes
	pending  *bytes.Buffer // nil if nothing waits
	flushing bool          // a goroutine is running flush
	err      error
}

var pendingBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (b *batchingConn) Read(p []byte) (int, error) { return b.in.Read(p) }

func (b *batchingConn) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err == nil && b.pending != nil && b.pending.Len() >= maxPending {
		b.drained.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}
	if b.pending == nil {
		b.pending = pendingBuffers.Get().(*bytes.Buffer)
	}
	if !b.flushing {
		b.flushing = true
		go b.flush()
	}
	return b.pending.Write(p)
}

// flush writes batches until nothing is pending. After Close nothing more is added, so flush then ends.
func (b *batchingConn) flush() {
	for {
		runtime.Gosched() // streams that are ready to write go first
		b.mu.Lock()
		batch := b.pending
		b.pending = nil
		b.flushing = batch != nil
		b.drained.Broadcast()
		b.mu.Unlock()
		if batch == nil {
			return
		}
		if _, err := batch.WriteTo(b.out); err != nil {
			b.mu.Lock()
			b.err = err
			b.mu.Unlock()
			_ = b.Conn.Close() // so that the reader learns of it
		}
		batch.Reset()
		pendingBuffers.Put(batch)
	}
}

// Close gives the pending bytes a moment to leave, and closes the connection.
func (b *batchingConn) Close() error {
	defer b.closed()
	_ = b.SetWriteDeadline(time.Now().Add(250 * time.Millisecond))
	b.mu.Lock()
	b.err = net.ErrClosed
	for b.flushing {
		b.drained.Wait()
	}
	b.mu.Unlock()
	return b.Conn.Close()
}
