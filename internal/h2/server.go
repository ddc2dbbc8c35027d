package h2

import (
	"time"

	"golang.org/x/net/http2"

	"github.com/simdc/deviceflow/internal/wire"
)

// ServerOptions are the settings of a connection from a client.
type ServerOptions struct {
	// Accept takes each new stream, whose head has arrived. Like [Watcher.Wake], it must not block.
	Accept func(*Stream)
	// MaxHead bounds a head or a trailer, in bytes as HTTP/2 counts them.
	MaxHead int
	// ReadTimeout bounds the wait for the rest of a head that has begun.
	ReadTimeout time.Duration
	// IdleTimeout bounds the time without an open stream, and the wait for the client to read.
	IdleTimeout time.Duration
}

// server is what a connection has in the role of a server.
type server struct {
	ServerOptions
	// lastAccepted is the highest stream that has not been refused. Conn.mu guards it.
	lastAccepted uint32
	// activeAt is when the reader last found a stream open or new, and activeID was Conn.lastID then.
	activeAt time.Time
	activeID uint32
}

// NewServer returns a connection that is to be served. The client's preface must still be unread.
func NewServer(w *wire.Conn, o ServerOptions) *Conn {
	c := newConn(w, o.MaxHead)
	c.server = &server{ServerOptions: o, activeAt: c.now}
	w.ReadTimeout = min(o.ReadTimeout, o.IdleTimeout) / 2 // each time-out is an occasion for checkClient
	w.WriteTimeout = o.IdleTimeout

	c.mu.Lock()
	defer c.mu.Unlock()
	c.greet(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: MaxStreams})
	return c
}

// Serve serves a connection from [NewServer] until it ends, closes it, and returns why it ended.
func (c *Conn) Serve() error { return c.run(c.readClientPreface) }

func (c *Conn) readClientPreface() error {
	c.block.began = c.now
	for rest := http2.ClientPreface; rest != ""; {
		data, err := c.read(len(rest))
		if err != nil {
			return err
		}
		if string(data) != rest[:len(data)] {
			return protocolViolation("the preface is wrong")
		}
		rest = rest[len(data):]
	}
	c.block.began = time.Time{}
	return nil
}

// checkClient applies the time-outs. The reader calls it after each wait for input.
func (c *Conn) checkClient() error {
	s := c.server
	if began := c.block.began; !began.IsZero() && c.now.Sub(began) > s.ReadTimeout {
		return Violation{http2.ErrCodeEnhanceYourCalm, "a head has stalled"}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams) > 0 || c.lastID != s.activeID {
		s.activeAt, s.activeID = c.now, c.lastID
	} else if c.now.Sub(s.activeAt) > s.IdleTimeout {
		c.goAway()
	}
	return nil
}

// takeRequest opens a stream with the head that has just been read. The caller holds mu.
func (c *Conn) takeRequest(head Fields) error {
	c.lastID = c.block.streamID
	length, validLength := head.declaredLength()
	tooLarge := c.block.size > c.maxHead
	switch {
	case c.goingAway, len(c.streams) >= MaxStreams, c.owned >= 2*MaxStreams:
		_ = c.framer.WriteRSTStream(c.lastID, http2.ErrCodeRefusedStream)
		return c.countReset()
	case !tooLarge && (!validLength || !head.isRequest()):
		_ = c.framer.WriteRSTStream(c.lastID, http2.ErrCodeProtocol)
		return c.countReset()
	}

	c.server.lastAccepted = c.lastID
	s := c.add(c.lastID)
	s.Arrived, s.HeadTooLarge = c.now, tooLarge
	if head == nil {
		head = Fields{} // even the first field was too large
	}
	return c.takeHead(s, head, length)
}

// accept hands a new stream to its owner. A stream that was reset as soon as it was opened never gets one.
func (c *Conn) accept(s *Stream) {
	if s.Err() == nil {
		c.server.Accept(s)
	} else {
		s.Close()
	}
}
