package sorter

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
)

// A body is a request's body, read as far as its handling has needed: first inline, then rest.
type body struct {
	inline []byte
	rest   io.Reader // nil if inline is all of it
	size   int64     // or wire.Chunked while that is unknown
	err    error

	conn     *connection
	invited  bool
	buffer   *bytes.Buffer // behind inline, unless that is the connection's own buffer
	spool    *os.File
	unbudget func()        // for spool
	total    *atomic.Int64 // towards which it counts
	counted  int64
}

var bodyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (b *body) begin(c *connection) {
	*b = body{conn: c, size: c.head.Length, invited: !c.head.Expects}
	c.wire.Body.Limit = c.sorter.MaxBody
	var arrived bool
	b.inline, arrived = c.wire.Body.Arrived()
	if !arrived {
		b.rest = &c.wire.Body
	}
}

// invite tells a device that waits for 100 Continue to send its body.
func (b *body) invite() {
	if !b.invited && b.rest != nil {
		b.invited = true
		_, _ = b.conn.wire.Write([]byte("HTTP/1.1 100 Continue\r\n\r\n")) // a dead socket shows in the next read
	}
}

// loadInline reads the body into memory if it is small, and otherwise its beginning.
func (b *body) loadInline() error {
	if b.rest == nil || b.buffer != nil || b.spool != nil || b.err != nil {
		return b.err
	}
	b.invite()
	b.buffer = bodyBuffers.Get().(*bytes.Buffer)
	b.buffer.Grow(int(min(max(b.size, 0), shelf.MaxInline)) + bytes.MinRead)
	_, b.err = b.buffer.ReadFrom(io.LimitReader(b.rest, shelf.MaxInline+1))
	b.inline = b.buffer.Bytes()
	if b.err == nil && len(b.inline) <= shelf.MaxInline {
		b.rest, b.size = nil, int64(len(b.inline))
	}
	return b.err
}

// loadAll takes the whole body off the connection. A large one goes to a temporary file.
// Until its release the body counts towards total, and it fails with shelf.ErrFull as soon as that
// is known to pass limit.
func (b *body) loadAll(total *atomic.Int64, limit int64) error {
	b.uncount()
	b.total = total
	room := func(size int64) bool {
		more := max(size-b.counted, 0)
		b.counted += more
		return more == 0 || total.Add(more) <= limit
	}
	if !room(b.size) || b.loadInline() == nil && !room(int64(len(b.inline))) {
		b.err = shelf.ErrFull
	}
	if b.err != nil || b.rest == nil || b.spool != nil {
		return b.err
	}
	if b.unbudget, b.err = b.conn.sorter.Files.Admit(); b.err != nil {
		return b.err
	}
	if b.spool, b.err = os.CreateTemp("", "deviceflow-"); b.err != nil {
		return b.err
	}
	_ = os.Remove(b.spool.Name()) // so that a crash leaves nothing; Windows refuses, and release does it
	const stride = 256 << 10
	for b.size = 0; b.err == nil; {
		var n int64
		n, b.err = io.CopyN(b.spool, b, stride)
		b.size += n
		if !room(b.size) {
			b.err = shelf.ErrFull
		}
	}
	if errors.Is(b.err, io.EOF) {
		b.err = nil
	}
	b.inline, b.rest = nil, io.NewSectionReader(b.spool, 0, b.size)
	b.releaseBuffer()
	return b.err
}

// Read consumes a body that has a rest.
func (b *body) Read(p []byte) (int, error) {
	b.invite()
	if len(b.inline) == 0 {
		return b.rest.Read(p)
	}
	n := copy(p, b.inline)
	b.inline = b.inline[n:]
	return n, nil
}

func (b *body) releaseBuffer() {
	if b.buffer != nil {
		b.buffer.Reset()
		bodyBuffers.Put(b.buffer)
		b.buffer = nil
	}
}

func (b *body) uncount() {
	if b.counted > 0 {
		b.total.Add(-b.counted)
		b.counted = 0
	}
}

func (b *body) release() {
	b.uncount()
	b.releaseBuffer()
	if b.spool != nil {
		_ = errors.Join(b.spool.Close(), os.Remove(b.spool.Name()))
	}
	if b.unbudget != nil {
		b.unbudget()
	}
	*b = body{}
}

// loadIfSmall reads the body only if it is known to fit in memory.
func (b *body) loadIfSmall() error {
	if b.size == wire.Chunked || b.size > shelf.MaxInline {
		return nil
	}
	return b.loadInline()
}
