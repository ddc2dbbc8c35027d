package target

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/simdc/deviceflow/internal/notify"
)

// maxUnread is how many messages a socket keeps for steps that only listen. Further ones push out the oldest.
const maxUnread = 8

// A socket is an open WebSocket. Its own goroutine reads, so that the service's pings are answered while the device waits.
type socket struct {
	conn   net.Conn
	target string
	list   *socketList

	unread chan received
	pong   notify.Signal
	// ended is closed when the reading has ended, because of err.
	ended chan struct{}
	err   error

	writing sync.Mutex
}

// received is one message. cut says that it was over MaxAnswer.
type received struct {
	data []byte
	cut  bool
}

// A closeError is the service's close frame.
type closeError struct {
	code   ws.StatusCode
	reason string
}

func (e closeError) Error() string {
	return fmt.Sprintf("the service closed the WebSocket with code %d", e.code)
}

// newSocket starts reading from in, which has what came with the handshake's answer. It may be nil.
func newSocket(conn net.Conn, in *bufio.Reader, target string) *socket {
	if in == nil {
		in = bufio.NewReader(conn)
	}
	s := &socket{conn: conn, target: target, unread: make(chan received, maxUnread), pong: notify.New(), ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		frames := &wsutil.Reader{Source: in, State: ws.StateClientSide, OnIntermediate: s.control}
		for s.err == nil {
			s.err = s.read(frames)
		}
		if errors.Is(s.err, io.EOF) {
			s.err = errors.New("the service closed the connection")
		}
		_ = conn.Close() // It may be closed already.
	}()
	return s
}

// read reads one message or control frame.
func (s *socket) read(frames *wsutil.Reader) error {
	header, err := frames.NextFrame()
	if err != nil {
		return err
	}
	if header.OpCode.IsControl() {
		return s.control(header, frames)
	}
	var m received
	if m.data, err = io.ReadAll(io.LimitReader(frames, MaxAnswer+1)); err != nil {
		return err
	}
	if m.cut = len(m.data) > MaxAnswer; m.cut {
		m.data, err = nil, frames.Discard()
	}
	if len(s.unread) == maxUnread {
		s.skip()
	}
	s.unread <- m
	return err
}

func (s *socket) control(header ws.Header, frame io.Reader) error {
	data, err := io.ReadAll(frame)
	switch {
	case err != nil:
	case header.OpCode == ws.OpPing:
		s.write(ws.OpPong, data)
	case header.OpCode == ws.OpPong && bytes.Equal(data, ownPing):
		s.pong.Wake()
	case header.OpCode == ws.OpClose:
		code, reason := ws.ParseCloseFrameData(data)
		if code.Empty() {
			code = ws.StatusNoStatusRcvd
		}
		s.sayGoodbye()
		err = closeError{code, reason}
	}
	return err
}

// ownPing tells the pongs that were asked for from those that a service sends as a heartbeat.
var ownPing = []byte("deviceflow")

// write sends one frame. If that fails, the reading fails too, and may have the service's reason.
func (s *socket) write(kind ws.OpCode, data []byte) {
	frame := ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(kind, true, data)))
	s.writing.Lock()
	defer s.writing.Unlock()
	_, _ = s.conn.Write(frame)
}

// skip discards the oldest unread message, if there is one.
func (s *socket) skip() {
	select {
	case <-s.unread:
	default:
	}
}

// forgetReceived discards the messages that have come so far, which cannot be answers to a later one.
func (s *socket) forgetReceived() {
	for range maxUnread {
		s.skip()
	}
}

// next waits for a message.
func (s *socket) next(ctx context.Context) (received, error) {
	select {
	case m := <-s.unread:
		return m, nil
	case <-ctx.Done():
		return received{}, errClosed
	case <-s.ended:
		if len(s.unread) > 0 { // The service has answered, and then closed.
			return <-s.unread, nil
		}
		return received{}, s.err
	}
}

// ping sends a ping, and waits for its pong.
func (s *socket) ping(ctx context.Context) error {
	s.write(ws.OpPing, ownPing)
	select {
	case <-s.pong:
		return nil
	case <-ctx.Done():
		return errClosed
	case <-s.ended:
		return s.err
	}
}

// serves reports whether the socket is open, and leads to a target.
func (s *socket) serves(target []byte) bool {
	select {
	case <-s.ended:
		return false
	default:
		return s.target == string(target)
	}
}

func (s *socket) sayGoodbye() {
	_ = s.conn.SetWriteDeadline(time.Now().Add(farewellTime)) // If the connection has closed, the write fails at once.
	s.write(ws.OpClose, ws.NewCloseFrameBody(ws.StatusNormalClosure, ""))
}

func (s *socket) close() {
	s.sayGoodbye()
	s.abort()
}

func (s *socket) abort() {
	_ = s.conn.Close() // It may be closed already.
	<-s.ended
}
