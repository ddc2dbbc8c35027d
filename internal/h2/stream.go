package h2

import (
	"net/http"
	"time"

	"golang.org/x/net/http2"
)

// A Watcher owns a stream.
type Watcher interface {
	// Wake says that more has arrived, that more can be sent, or that the stream has broken. It may be called without cause,
	// and from several goroutines at once. It must not block, because it runs on a goroutine of the connection's.
	Wake()
}

// A Stream is one request and its answer. Its methods are safe for concurrent use, never wait, and never call its Watcher.
// Its owner must close it.
type Stream struct {
	// Arrived is when a server's stream began.
	Arrived time.Time
	// HeadTooLarge says that a request's head is over the server's limit, and that the stream has only the start of it.
	HeadTooLarge bool

	conn    *Conn
	id      uint32
	watcher Watcher
	// touched says that the stream is in Conn.touched. It belongs to the reader.
	touched bool

	// Conn.mu guards the other fields.

	in Message
	// expected is how many more bytes the peer has declared, or -1.
	expected int64
	// bodyless says that the request is a HEAD, whose answer declares a length and has no body.
	bodyless bool
	// window is how many bytes may be unconsumed, and receiveCredit how many more the peer may send now.
	window, receiveCredit, unconsumed int
	// moved says that some bytes have been consumed.
	moved bool

	sendCredit int64
	// queued says that the stream is in Conn.queue.
	queued            bool
	sentHead, sentEnd bool
	// accepted says that the server has shown that it works on the stream.
	accepted bool
	closed   bool
	err      error
}

// Watch sets the watcher of a server's stream. Call it before any other method, and before [ServerOptions.Accept] returns.
func (s *Stream) Watch(w Watcher) { s.watcher = w }

// Head returns the head of a server's stream, which does not change.
func (s *Stream) Head() Fields { return s.in.Head }

// Receive moves into m what has arrived. It returns an error once the stream has broken, which may be after m has ended.
func (s *Stream) Receive(m *Message) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	m.Append(&s.in)
	return s.err
}

// Err returns why the stream has broken, or nil.
func (s *Stream) Err() error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.err
}

// Accepted reports whether the server has begun to answer or to read a client's stream, and so will not turn it away.
func (s *Stream) Accepted() bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.accepted
}

// Consume says that n of the received bytes have moved on, so that the peer may send more.
func (s *Stream) Consume(n int) {
	if n == 0 {
		return
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.unconsumed -= n
	s.moved = true
	s.replenish()
}

// Widen lets the peer have at least window bytes unconsumed, unless memory is tight. It is for an owner that delays the bytes.
func (s *Stream) Widen(window int) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if window > s.window && !MemoryIsTight() {
		s.window = window
		s.replenish()
	}
}

// replenish grants the peer more credit, if enough of the window is free to be worth a frame. The caller holds Conn.mu.
func (s *Stream) replenish() {
	free := func() int { return s.window - s.unconsumed - s.receiveCredit }
	if s.in.Ended || s.err != nil || free() < s.window/4 {
		return
	}
	if MemoryIsTight() {
		s.window = InitialWindow
	} else if s.unconsumed == 0 && s.window < s.conn.fullWindow {
		s.window = min(4*s.window, s.conn.fullWindow)
	}
	if grant := free(); grant > 0 {
		s.receiveCredit += grant
		_ = s.conn.framer.WriteWindowUpdate(s.id, uint32(grant))
	}
}

// Send sends as much of m as flow control allows, and reads those n bytes from its Body. If some are left, the watcher is
// woken when there is room. Send reports whether the end of the message has been sent. A broken stream sends nothing.
func (s *Stream) Send(m *Message) (n int, ended bool) {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.err != nil || s.sentEnd || m.Head == nil {
		return 0, s.sentEnd
	}
	if !s.sentHead {
		s.sendHead(m)
	}
	n = s.sendBody(m)
	if m.Ended && m.Body.Len() == 0 && !s.sentEnd {
		s.sentEnd = true
		if len(m.Trailer) > 0 {
			c.writeFields(s.id, m.Trailer, true)
		} else {
			c.writeData(s.id, &m.Body, 0, true)
		}
	}
	c.removeIfEnded(s)
	return n, s.sentEnd
}

// sendHead ends the stream with the head if nothing follows. That is how gRPC marks a status that has no messages.
// A POST never ends there, because gRPC requires a call's request to end in a DATA frame, and some servers wait for one.
func (s *Stream) sendHead(m *Message) {
	s.sentHead = true
	s.sentEnd = m.Ended && m.Body.Len() == 0 && len(m.Trailer) == 0 && m.Head.Get(":method") != http.MethodPost
	s.conn.writeFields(s.id, m.Head, s.sentEnd)
}

func (s *Stream) sendBody(m *Message) (sent int) {
	c := s.conn
	for m.Body.Len() > 0 && s.sendCredit > 0 {
		if !c.hasRoom() {
			c.enqueue(s)
			break
		}
		n := int(min(int64(m.Body.Len()), frameSize, s.sendCredit, c.sendCredit))
		s.sendCredit -= int64(n)
		s.sentEnd = m.Ended && n == m.Body.Len() && len(m.Trailer) == 0
		c.writeData(s.id, &m.Body, n, s.sentEnd)
		sent += n
	}
	return sent
}

// SendContinue sends the interim answer 100, unless the answer has begun.
func (s *Stream) SendContinue() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.err == nil && !s.sentHead {
		s.conn.writeFields(s.id, Fields{{Name: ":status", Value: "100"}}, false)
	}
}

// Reset breaks off the stream, unless both its directions have ended.
func (s *Stream) Reset(code http2.ErrCode) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.reset(code, ErrClosed)
}

// reset is Reset with the error that the owner is to see. The caller holds Conn.mu.
func (s *Stream) reset(code http2.ErrCode, err error) {
	if s.err == nil && !s.ended() {
		_ = s.conn.framer.WriteRSTStream(s.id, code)
		s.fail(err)
	}
}

// fail marks the stream as broken. The caller holds Conn.mu.
func (s *Stream) fail(err error) {
	s.err = err
	s.conn.remove(s)
}

func (s *Stream) ended() bool { return s.sentEnd && s.in.Ended }

// Close frees the stream, and cancels it if it is still open. A client that has a whole answer is only told to stop sending.
func (s *Stream) Close() {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	c.owned--
	c.dequeue(s)
	if s.sentEnd && !c.isClient() {
		s.reset(http2.ErrCodeNo, ErrClosed)
	} else {
		s.reset(http2.ErrCodeCancel, ErrClosed)
	}
	s.in.Body.Release()
}
