package h2

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"golang.org/x/net/http2"

	"github.com/simdc/deviceflow/internal/wire"
)

const (
	// maxAnswerHead bounds an answer's head or trailer, in bytes.
	maxAnswerHead = 1 << 20
	// stalledAfter is how long a server may leave the connection's window empty before new streams avoid the connection.
	// Some servers let one request that they do not read use up that window.
	stalledAfter = 100 * time.Millisecond
	// writeTimeout bounds the wait for a server to read.
	writeTimeout = 5 * time.Minute
)

// ErrBusy means that a connection takes no new stream just now.
var ErrBusy = errors.New("the connection has no room for another stream")

// client is what a connection has in the role of a client.
type client struct {
	// greeted is closed when the server's settings have come, and ended when the connection has closed because of err.
	greeted, ended chan struct{}
	err            error

	// Conn.mu guards the other fields. The first two are the server's limits.
	maxStreams, maxHead int64
	keepalive           keepalive
}

// Connect starts a connection to a server, and waits for the server's settings, without which it might open more streams
// than the server allows. The context bounds only that wait. The connection calls closed when it has closed, even if Connect fails.
func Connect(ctx context.Context, w *wire.Conn, closed func()) (*Conn, error) {
	c := newConn(w, maxAnswerHead)
	c.client = &client{greeted: make(chan struct{}), ended: make(chan struct{}), maxStreams: math.MaxUint32, maxHead: math.MaxUint32}
	w.ReadTimeout, w.WriteTimeout = tick, writeTimeout

	c.mu.Lock()
	_, _ = frameWriter{c}.Write([]byte(http2.ClientPreface))
	c.greet(http2.Setting{ID: http2.SettingEnablePush, Val: 0})
	c.mu.Unlock()
	go func() {
		defer close(c.client.ended)
		defer closed()
		c.client.err = c.run(c.refuseHTTP1)
	}()

	select {
	case <-c.client.greeted:
		return c, nil
	case <-c.client.ended:
		return nil, c.client.err
	case <-ctx.Done():
		c.Abort()
		return nil, context.Cause(ctx)
	}
}

func (c *Conn) refuseHTTP1() error {
	if err := c.fill(); err != nil {
		return err
	}
	// Some servers take the preface for a request of HTTP/0.9, and answer with a bare page.
	if bytes.HasPrefix(c.in, []byte("HTTP/1")) || bytes.HasPrefix(c.in, []byte("<")) {
		return ErrHTTP1
	}
	return nil
}

// Ended returns a channel that is closed when a client's connection has closed.
func (c *Conn) Ended() <-chan struct{} { return c.client.ended }

// Open opens a stream, and sends the head of m. [Stream.Send] sends the rest. The error is ErrBusy if another connection might do.
func (c *Conn) Open(m *Message, w Watcher) (*Stream, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastID >= math.MaxInt32-1 {
		c.goAway()
	}
	stalled := c.sendCredit == 0 && time.Since(c.exhausted) > stalledAfter || c.pendingSize() > maxBacklog
	if c.goingAway || stalled || c.client.keepalive.suspect || int64(len(c.streams)) >= c.client.maxStreams {
		return nil, ErrBusy
	}
	if m.Head.Size() > c.client.maxHead { // the server might close the connection, which others share
		return nil, HeadTooLargeError{c.client.maxHead}
	}

	c.lastID += 1 + c.lastID%2 // a client's streams have the odd numbers
	s := c.add(c.lastID)
	s.watcher = w
	s.bodyless = m.Head.Get(":method") == http.MethodHead
	s.sendHead(m)
	return s, nil
}

// A HeadTooLargeError means that a request's head is over the limit that the server has announced.
type HeadTooLargeError struct{ Limit int64 }

func (e HeadTooLargeError) Error() string {
	return fmt.Sprintf("the header fields are over the server's limit of %d bytes", e.Limit)
}

// takeAnswer takes the head of an answer. The caller holds mu.
func (c *Conn) takeAnswer(s *Stream, head Fields) error {
	s.accepted = true
	length, validLength := head.declaredLength()
	status := head.Status()
	switch {
	case !validLength || !head.isAnswer() || status < http.StatusOK && c.block.endsStream, status == http.StatusSwitchingProtocols:
		return c.reject(s, http2.ErrCodeProtocol, "the answer's head is malformed")
	case status < http.StatusOK:
		return c.countChatter()
	case s.bodyless || status == http.StatusNoContent || status == http.StatusNotModified:
		length = 0
	}
	return c.takeHead(s, head, length)
}

// refuseAfter acts on a server's GOAWAY, which names the last stream that the server will process. The caller holds mu.
func (c *Conn) refuseAfter(last uint32) {
	c.goAway()
	for id, s := range c.streams {
		if id > last && s.in.Head == nil {
			s.fail(ErrRefused)
			c.touch(s)
		}
	}
}
