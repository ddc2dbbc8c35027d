package h2

import (
	"errors"
	"time"

	"golang.org/x/net/http2"

	"github.com/simdc/deviceflow/internal/wire"
)

// A frameReader gives the framer its input.
type frameReader struct{ *Conn }

func (r frameReader) Read(p []byte) (int, error) {
	data, err := r.read(len(p))
	return copy(p, data), err
}

// read returns the next bytes, at most n. They are valid until the next call.
func (c *Conn) read(n int) ([]byte, error) {
	if err := c.fill(); err != nil {
		return nil, err
	}
	n = min(n, len(c.in))
	data := c.in[:n]
	c.in = c.in[n:]
	return data, nil
}

// fill waits for more input if it has run dry. Only then are watchers woken. So they find a short request or answer whole,
// and all that they send leaves in one write.
func (c *Conn) fill() error {
	if len(c.in) > 0 {
		return nil
	}
	c.in = nil // so that an idle connection does not keep the buffer alive
	c.wakeTouched()
	if !c.isClient() {
		c.awaitFlush()
	}
	for len(c.in) == 0 {
		var err error
		c.in, err = c.wire.Receive()
		c.now = time.Now()
		switch {
		case len(c.in) == 0 && !wire.IsTimeout(err):
		case c.isClient():
			err = c.checkServer(len(c.in) > 0)
		default:
			err = c.checkClient()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// touch has a stream's watcher woken when the input runs dry.
func (c *Conn) touch(s *Stream) {
	if !s.touched {
		s.touched = true
		c.touched = append(c.touched, s)
	}
}

func (c *Conn) wakeTouched() {
	for i, s := range c.touched {
		if s == nil {
			continue // an earlier call has ended in a watcher's panic
		}
		c.touched[i], s.touched = nil, false
		if s.watcher == nil {
			c.accept(s)
		} else {
			s.watcher.Wake()
		}
		if buffered.Load() > heldMemory && c.shed(s) {
			s.watcher.Wake()
		}
	}
	c.touched = c.touched[:0]
	c.wakeQueued()
}

// readFrame reads one frame and acts on it. An error ends the connection.
func (c *Conn) readFrame() error {
	header, err := c.framer.ReadFrameHeader()
	switch {
	case err != nil:
		return explainFrameError(err)
	case !c.hasSettings && header.Type != http2.FrameSettings:
		return protocolViolation("the first frame is not SETTINGS")
	case header.Type == http2.FrameData:
		return c.readData(header)
	case header.Type == http2.FrameHeaders:
		c.block.began = c.now
	}

	frame, err := c.framer.ReadFrameForHeader(header)
	if err != nil {
		return explainFrameError(err)
	}
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		c.block.start(f)
		return c.readFragment(f.HeaderBlockFragment(), f.HeadersEnded())
	case *http2.ContinuationFrame:
		return c.readFragment(f.HeaderBlockFragment(), f.HeadersEnded())
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.control(frame)
	}
}

// explainFrameError turns the framer's complaints into violations. A fault that the framer blames on one stream also ends
// the connection, as RFC 9113, 5.4.1 allows, because a header block that was not decoded would spoil the later ones.
func explainFrameError(err error) error {
	const malformed = "a frame is malformed or out of place"
	if code, ok := errors.AsType[http2.ConnectionError](err); ok {
		return Violation{http2.ErrCode(code), malformed}
	}
	if fault, ok := errors.AsType[http2.StreamError](err); ok {
		return Violation{fault.Code, malformed}
	}
	if errors.Is(err, http2.ErrFrameTooLarge) {
		return Violation{http2.ErrCodeFrameSize, "a frame is too large"}
	}
	return err
}

// find returns an open stream, or nil if the stream has been closed. The caller holds mu.
func (c *Conn) find(id uint32) (*Stream, error) {
	if id > c.lastID || id%2 == 0 {
		return nil, protocolViolation("a frame names a stream that was never opened")
	}
	return c.streams[id], nil
}

// reject resets a stream for a fault of the peer's. The caller holds mu.
func (c *Conn) reject(s *Stream, code http2.ErrCode, reason string) error {
	s.reset(code, Violation{code, reason})
	c.touch(s)
	return c.countReset()
}

// readData reads the payload of a DATA frame straight into its stream. The framer would copy it once more.
func (c *Conn) readData(header http2.FrameHeader) error {
	size, padding := int(header.Length), 0
	if header.Flags.Has(http2.FlagDataPadded) {
		if size > 0 {
			length, err := c.read(1)
			if err != nil {
				return err
			}
			padding = int(length[0])
		}
		size -= 1 + padding
	}
	if size < 0 {
		return protocolViolation("a frame has more padding than bytes")
	}

	s, err := c.admitData(header, size)
	for err == nil && size+padding > 0 {
		var data []byte
		data, err = c.read(size + padding)
		n := min(len(data), size)
		c.deliver(s, data[:n])
		size -= n
		padding -= len(data) - n
	}
	if err != nil || s == nil || header.Flags == 0 {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if header.Flags.Has(http2.FlagDataEndStream) {
		return c.endMessage(s, nil)
	}
	s.replenish() // nobody consumes padding
	return nil
}

// admitData charges a DATA frame with size bytes of body to the windows. It returns nil if the bytes are to be discarded.
func (c *Conn) admitData(header http2.FrameHeader, size int) (*Stream, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.uncredited += int(header.Length)
	if c.uncredited >= connectionWindow/2 {
		_ = c.framer.WriteWindowUpdate(0, uint32(c.uncredited))
		c.uncredited = 0
	}

	s, err := c.find(header.StreamID)
	switch {
	case err != nil:
		return nil, err
	case s == nil && c.isClient():
		return nil, nil
	case s == nil:
		_ = c.framer.WriteRSTStream(header.StreamID, http2.ErrCodeStreamClosed)
		return nil, c.countData(size)
	case s.in.Ended:
		return nil, c.reject(s, http2.ErrCodeStreamClosed, "data came after the end")
	case s.in.Head == nil:
		return nil, c.reject(s, http2.ErrCodeProtocol, "data came before the head")
	case int(header.Length) > s.receiveCredit:
		return nil, c.reject(s, http2.ErrCodeFlowControl, "more data came than the window allows")
	case s.expected >= 0 && int64(size) > s.expected:
		return nil, c.reject(s, http2.ErrCodeProtocol, "the body is longer than its Content-Length")
	}
	s.receiveCredit -= int(header.Length)
	s.unconsumed += size
	if s.expected >= 0 {
		s.expected -= int64(size)
	}
	if size == 0 && header.Flags.Has(http2.FlagDataEndStream) {
		return s, nil
	}
	return s, c.countData(size)
}

// deliver adds bytes to a stream's body. The stream may be nil.
func (c *Conn) deliver(s *Stream, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s != nil && s.err == nil && len(data) > 0 {
		_, _ = s.in.Body.Write(data)
		c.touch(s)
	}
}

// endMessage ends the peer's direction of a stream. The caller holds mu.
func (c *Conn) endMessage(s *Stream, trailer Fields) error {
	if s.err != nil {
		return nil
	}
	if s.expected > 0 {
		return c.reject(s, http2.ErrCodeProtocol, "the body is shorter than its Content-Length")
	}
	s.in.Trailer, s.in.Ended = trailer, true
	c.touch(s)
	c.removeIfEnded(s)
	return nil
}
