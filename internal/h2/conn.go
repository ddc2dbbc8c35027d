package h2

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/simdc/deviceflow/internal/wire"
)

// lingerTime is how long a peer gets to read the last frames and to hang up. Closing over unread data would reset the
// connection, and could wipe out those frames.
const lingerTime = time.Second

// A Conn is an HTTP/2 connection, in the role of a server or of a client. Its methods are safe for concurrent use.
type Conn struct {
	wire   *wire.Conn
	framer *http2.Framer
	// One of server and client is set. Each has what only its role needs.
	server *server
	client *client

	// These fields belong to the reader, which is the goroutine that runs the connection.

	// in has the bytes that have come and are not yet parsed, and now is when they came.
	in      []byte
	now     time.Time
	decoder *hpack.Decoder
	block   headerBlock
	maxHead int
	// touched has the streams whose watchers are woken when in runs dry.
	touched     []*Stream
	hasSettings bool
	// uncredited counts the bytes that have been taken from the connection's window since it was refilled.
	uncredited int

	// mu guards the other fields, and the streams' state. No watcher is called while it is held.
	mu sync.Mutex
	// streams has the open streams. A stream stays owned, perhaps much longer, until its owner closes it.
	streams map[uint32]*Stream
	owned   int
	// lastID is the highest stream that has been opened.
	lastID uint32
	// goingAway says that no more streams may be opened, and that the connection ends with the last of them.
	goingAway bool
	// peerWindow is the credit with which each stream starts to send.
	peerWindow int64
	// fullWindow is what the streams' windows may grow to. It follows from how long after greetedAt the peer acknowledges the settings.
	fullWindow int
	greetedAt  time.Time

	resets, chatter allowance

	encoder *hpack.Encoder
	encoded bytes.Buffer // the encoder's output
	output
}

func newConn(w *wire.Conn, maxHead int) *Conn {
	c := &Conn{wire: w, maxHead: maxHead, now: time.Now(), streams: map[uint32]*Stream{}, peerWindow: InitialWindow}
	c.sendCredit = InitialWindow
	c.flushed.L = &c.mu
	c.framer = http2.NewFramer(frameWriter{c}, frameReader{c})
	c.framer.SetMaxReadFrameSize(frameSize)
	c.encoder = hpack.NewEncoder(&c.encoded)
	c.decoder = hpack.NewDecoder(tableSize, c.addField)
	return c
}

// greet sends this side's settings, and opens the connection's window. The caller holds mu.
func (c *Conn) greet(settings ...http2.Setting) {
	c.fullWindow, c.greetedAt = farWindow, c.now
	_ = c.framer.WriteSettings(append(settings, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: uint32(c.maxHead)})...)
	_ = c.framer.WriteWindowUpdate(0, connectionWindow-InitialWindow)
}

func (c *Conn) isClient() bool { return c.client != nil }

// run reads frames until the connection ends, and returns why it did. By then every stream has ended or broken.
func (c *Conn) run(readPreface func() error) (err error) {
	defer func() { c.end(err) }() // also after a watcher's panic
	for err = readPreface(); err == nil; {
		err = c.readFrame()
	}
	return err
}

// end breaks the open streams, and closes the connection. A peer that is at fault is told so first.
func (c *Conn) end(cause error) {
	fault, peerAtFault := errors.AsType[Violation](cause)
	broken := errors.New("the connection was closed")
	if cause != nil && !errors.Is(cause, io.EOF) {
		broken = fmt.Errorf("the connection broke: %w", cause)
	}

	c.mu.Lock()
	if peerAtFault {
		c.writeGoAway(fault.code, fault.reason)
	}
	c.goingAway = true
	for _, s := range c.streams {
		s.fail(broken)
		c.touch(s)
	}
	c.mu.Unlock()
	c.wakeTouched()

	if peerAtFault {
		c.abortSoon()
		for cause = nil; cause == nil; {
			_, cause = c.wire.Receive()
		}
	}
	c.wire.Abort()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopWriting()
}

// Abort closes the connection at once, which breaks its streams.
func (c *Conn) Abort() { c.wire.Abort() }

func (c *Conn) abortSoon() { time.AfterFunc(lingerTime, c.wire.Abort) }

// GoAway lets no more streams begin, and closes the connection when the open ones have ended. It returns at once.
func (c *Conn) GoAway() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.goAway()
}

// goAway is GoAway for a caller that holds mu.
func (c *Conn) goAway() {
	if !c.goingAway {
		c.goingAway = true
		c.writeGoAway(http2.ErrCodeNo, "")
	}
}

func (c *Conn) writeGoAway(code http2.ErrCode, reason string) {
	var lastAccepted uint32
	if !c.isClient() {
		lastAccepted = c.server.lastAccepted
	}
	_ = c.framer.WriteGoAway(lastAccepted, code, []byte(reason))
}

// Streams returns how many streams are open.
func (c *Conn) Streams() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.streams)
}

// add opens a stream. The caller holds mu.
func (c *Conn) add(id uint32) *Stream {
	s := &Stream{conn: c, id: id, expected: -1, window: InitialWindow, receiveCredit: InitialWindow, sendCredit: c.peerWindow}
	c.streams[id] = s
	c.owned++
	return s
}

// removeIfEnded removes a stream whose two directions have ended in good order. The caller holds mu.
func (c *Conn) removeIfEnded(s *Stream) {
	if s.ended() {
		c.resets.earn()
		c.remove(s)
	}
}

// remove forgets a stream that is no longer open. The caller holds mu.
func (c *Conn) remove(s *Stream) {
	delete(c.streams, s.id)
	if c.finished() {
		c.startFlush() // which then closes the connection
	}
}

// finished reports whether the connection has no more use. The caller holds mu.
func (c *Conn) finished() bool { return c.goingAway && len(c.streams) == 0 }
