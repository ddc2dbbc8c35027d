package h2

import (
	"slices"
	"time"

	"golang.org/x/net/http2"
)

// A headerBlock is a head or a trailer that is being read.
type headerBlock struct {
	// began is zero between blocks.
	began           time.Time
	streamID        uint32
	endsStream      bool
	dependsOnItself bool

	// fragments has the block so far, if it comes in several frames, and cost is what they count towards the limit.
	fragments []byte
	cost      int

	// fields is reused from block to block. It stops growing when size passes the limit.
	fields Fields
	size   int
}

func (b *headerBlock) start(f *http2.HeadersFrame) {
	*b = headerBlock{
		began:           b.began,
		streamID:        f.StreamID,
		endsStream:      f.StreamEnded(),
		dependsOnItself: f.Priority.StreamDep == f.StreamID,
		fields:          b.fields[:0],
	}
}

// addField takes a field from the decoder.
func (c *Conn) addField(f Field) {
	c.block.size += int(f.Size())
	if c.block.size <= c.maxHead {
		c.block.fields = append(c.block.fields, f)
	}
}

// readFragment takes the part of a block that one frame has. A block that is somewhat over the limit is still decoded, so
// that only its stream is refused. One that is far over it ends the connection.
func (c *Conn) readFragment(fragment []byte, last bool) error {
	const leastCost = 256 // so that empty frames reach the limit too
	b := &c.block
	b.cost += max(len(fragment), leastCost)
	if b.cost > 2*c.maxHead+frameSize {
		return Violation{http2.ErrCodeEnhanceYourCalm, "a header block is too large"}
	}
	if !last || b.fragments != nil {
		b.fragments = append(b.fragments, fragment...)
		fragment = b.fragments
	}
	if !last {
		return nil
	}

	b.began, b.fragments = time.Time{}, nil
	_, err := c.decoder.Write(fragment)
	if err != nil || c.decoder.Close() != nil {
		return Violation{http2.ErrCodeCompression, "a header block cannot be decoded"}
	}
	if b.dependsOnItself {
		return protocolViolation("a stream depends on itself")
	}
	fields := slices.Clone(b.fields)
	clear(b.fields)

	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isClient() && b.streamID > c.lastID && b.streamID%2 == 1 {
		return c.takeRequest(fields)
	}
	return c.takeFields(fields)
}

// takeFields takes an answer's head, or a trailer. The caller holds mu.
func (c *Conn) takeFields(fields Fields) error {
	s, err := c.find(c.block.streamID)
	switch {
	case err != nil:
		return err
	case s == nil && !c.isClient() && fields.Get(":method") != "":
		return Violation{http2.ErrCodeStreamClosed, "a request uses the number of an earlier stream"}
	case s == nil:
		return c.countIgnored()
	case s.in.Ended:
		return c.reject(s, http2.ErrCodeStreamClosed, "header fields came after the end")
	case c.block.size > c.maxHead:
		return c.reject(s, http2.ErrCodeEnhanceYourCalm, "the header fields are too large")
	}

	if c.isClient() {
		c.client.keepalive.sawMessage()
		// Some servers send these fields although HTTP/2 forbids it. Refusing their answers would only have requests repeated.
		fields = slices.DeleteFunc(fields, IsConnectionField)
	}
	switch {
	case s.in.Head == nil:
		return c.takeAnswer(s, fields)
	case !c.block.endsStream || !fields.wellFormed():
		return c.reject(s, http2.ErrCodeProtocol, "the trailer is malformed")
	default:
		return c.endMessage(s, fields)
	}
}

// takeHead gives a stream its head, which declares length. The caller holds mu.
func (c *Conn) takeHead(s *Stream, head Fields, length int64) error {
	s.in.Head, s.expected = head, length
	c.touch(s)
	if c.block.endsStream {
		return c.endMessage(s, nil)
	}
	return nil
}
