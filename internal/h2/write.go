package h2

import (
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

// These sizes bound the bytes that wait for a connection's next write.
const (
	// maxPending is where streams must wait to send more of their bodies. While memory is tight, that is at one frame.
	maxPending = 256 << 10
	// maxBacklog is where no more streams begin, because heads and answers to pings know no flow control.
	maxBacklog = 1 << 20
)

// output is a connection's sending side. Conn.mu guards it.
//
// Frames are only appended to a buffer, so the framer's Write methods never wait, and never fail.
type output struct {
	// pending has the frames for the next write. It comes from batches, and is nil while nothing waits.
	pending *[]byte
	// pendingBody is how many bytes of bodies are in pending. They count towards Buffered.
	pendingBody int64
	// flushing says that a goroutine runs flush, which signals flushed each time it takes the pending frames, and when it ends.
	flushing bool
	flushed  sync.Cond
	// stopped says that nothing more is written.
	stopped bool

	// sendCredit is what is left of the peer's window for the connection, and exhausted is when it last ran out.
	sendCredit int64
	exhausted  time.Time
	// queue has the streams that wait for that credit, or for room in pending, in the order of their turns.
	queue []*Stream
}

var batches = sync.Pool{New: func() any { return new([]byte) }}

// A frameWriter takes the framer's output. Whoever calls the framer holds Conn.mu.
type frameWriter struct{ *Conn }

func (w frameWriter) Write(frame []byte) (int, error) {
	if !w.stopped {
		batch := w.batch()
		*batch = append(*batch, frame...)
	}
	return len(frame), nil
}

// batch returns the frames that are pending, and sees to it that they get written.
func (c *Conn) batch() *[]byte {
	if c.pending == nil {
		c.pending = batches.Get().(*[]byte)
		c.startFlush()
	}
	return c.pending
}

func (o *output) pendingSize() int {
	if o.pending == nil {
		return 0
	}
	return len(*o.pending)
}

// hasRoom reports whether a stream may send more of its body.
func (o *output) hasRoom() bool {
	size := o.pendingSize()
	return o.sendCredit > 0 && !o.stopped && (size < frameSize || size < maxPending && !MemoryIsTight())
}

// writeFields writes a head or a trailer.
func (c *Conn) writeFields(id uint32, fields Fields, endsStream bool) {
	c.encoded.Reset()
	for _, f := range fields {
		_ = c.encoder.WriteField(f) // a bytes.Buffer takes all
	}
	first := c.encoded.Next(frameSize)
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: id, BlockFragment: first, EndStream: endsStream, EndHeaders: c.encoded.Len() == 0,
	})
	for c.encoded.Len() > 0 {
		fragment := c.encoded.Next(frameSize)
		_ = c.framer.WriteContinuation(id, c.encoded.Len() == 0, fragment)
	}
	c.markAsked()
}

// writeData writes a DATA frame with the next n bytes of body. The framer would copy them once more.
func (c *Conn) writeData(id uint32, body *Buffer, n int, endsStream bool) {
	if c.stopped {
		return
	}
	var flags http2.Flags
	if endsStream {
		flags = http2.FlagDataEndStream
	}
	batch := c.batch()
	*batch = append(*batch, byte(n>>16), byte(n>>8), byte(n), byte(http2.FrameData), byte(flags))
	*batch = body.Take(binary.BigEndian.AppendUint32(*batch, id), n)

	c.chatter.earn()
	buffered.Add(int64(n))
	c.pendingBody += int64(n)
	c.sendCredit -= int64(n)
	if n > 0 && c.sendCredit == 0 {
		c.exhausted = time.Now()
	}
	c.markAsked()
}

func (o *output) enqueue(s *Stream) {
	if !s.queued {
		s.queued = true
		o.queue = append(o.queue, s)
	}
}

// dequeue takes a closed stream out of the queue, where a peer that grants no credit could keep it and its owner for ever.
func (o *output) dequeue(s *Stream) {
	if s.queued {
		s.queued = false
		o.queue = slices.DeleteFunc(o.queue, func(other *Stream) bool { return other == s })
	}
}

// wakeQueued gives the waiting streams their turns, for as long as there is room. A stream that fills the room goes to the back.
func (c *Conn) wakeQueued() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 && c.hasRoom() {
		s := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		s.queued = false
		c.unlocked(s.watcher.Wake)
	}
}

// unlocked calls f without mu, which the caller holds.
func (c *Conn) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}

func (c *Conn) startFlush() {
	if !c.flushing && !c.stopped {
		c.flushing = true
		go c.flush()
	}
}

// flush writes until nothing is pending.
func (c *Conn) flush() {
	for {
		// All the connections that have input go first. Where each brings one call, their calls then share this write.
		runtime.Gosched()
		batch, body := c.takeBatch()
		if batch == nil {
			return
		}
		err := c.wire.WriteBatch(*batch)
		recycle(batch, body)
		if err != nil {
			c.mu.Lock()
			c.stopped, c.goingAway = true, true
			c.mu.Unlock()
			c.abortSoon() // the reader may yet find a GOAWAY, which says what can be sent again
		}
		c.wakeQueued()
	}
}

// takeBatch returns the pending frames, and how many bytes of bodies they have. If there are none, it ends the flush.
func (c *Conn) takeBatch() (batch *[]byte, body int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.flushed.Broadcast()
	if c.pending == nil && c.finished() && !c.stopped {
		c.stopped = true
		c.abortSoon()
		c.unlocked(c.wire.CloseWrite)
	}
	batch, body = c.pending, c.pendingBody
	c.pending, c.pendingBody = nil, 0
	c.flushing = batch != nil
	return batch, body
}

func recycle(batch *[]byte, body int64) {
	buffered.Add(-body)
	*batch = (*batch)[:0]
	batches.Put(batch)
}

// awaitFlush keeps a server from reading more while its client leaves too much unread.
func (c *Conn) awaitFlush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.pendingSize() > maxBacklog && !c.stopped {
		c.flushed.Wait()
	}
}

// stopWriting waits for the flush to end. The caller holds mu, and has closed the socket.
func (c *Conn) stopWriting() {
	c.stopped = true
	for c.flushing {
		c.flushed.Wait()
	}
	c.queue = nil
}
