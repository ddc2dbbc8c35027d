package http2

import (
	"cmp"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/recording"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/relay"
)

// An owner is a call or an exchange, each of which is built on a stream.
type owner interface {
	relay.Device
	h2.Watcher
}

// A stream is the device's side of a request: all that calls and plain requests have in common.
type stream struct {
	relay   *relay.Relay
	request relay.Request
	h2      *h2.Stream
	owner   owner
	// body reads the request's body for the relay, and enforces its limit.
	body wire.Body
	// givenUp says that the request has been answered without the relay, and so is no longer present.
	givenUp atomic.Bool

	// The monitor guards the other fields. Whoever holds it may call the streams and the link, but nothing in the relay
	// that calls the device back.
	h2.Monitor
	// in is what has come of the request, and err is set once the stream has broken.
	in  h2.Message
	err error
	// take is nil unless the stream is a call that is being recorded.
	take *recording.Take
	// owesContinue says that the device waits to be asked for the body.
	owesContinue bool
	// readsAborted makes every read of the body fail.
	readsAborted bool
	// sentAll says that the whole answer has been sent.
	sentAll bool
	// impatient says that the device must keep reading the answer. The timer stall runs while it does not.
	impatient bool

	// answer is where the answer is put. With a link, it passes from there into down, and waits for flow control in down.out.
	answer h2.Message
	down   *crossing
	stall  *time.Timer
}

func (s *stream) init(r *relay.Relay, peer *relay.Peer, from *h2.Stream, o owner) {
	s.relay = r
	s.h2 = from
	s.owner = o
	s.request.Init(r, peer, o)
	from.Watch(o)
	s.receive()
	s.owesContinue = !s.in.Ended && strings.EqualFold(s.in.Head.Get("expect"), "100-continue")
}

// readHead fills in the request, whose body has this size. It reports false if it has refused the request.
func (s *stream) readHead(size int64, isCall bool) bool {
	head := s.h2.Head()
	switch {
	case s.h2.HeadTooLarge:
		s.request.RefuseUnreadable(wire.ErrHeadTooLarge)
		return false
	case !fitsHTTP1(head):
		s.request.Refuse(relay.Malformed)
		return false
	}
	s.request.Lines = linesOf(head, isCall)
	s.body.BeginFrom(bodySource{s}, size)
	s.body.Limit = s.relay.MaxBody
	s.request.Body.Start(size, &s.body)
	return true
}

// receive takes what has come of the request. The caller holds the lock.
func (s *stream) receive() {
	switch {
	case s.err != nil:
	case s.take != nil:
		s.err = s.receiveRecorded()
	default:
		s.err = s.h2.Receive(&s.in)
	}
}

func (s *stream) Present() bool        { return s.h2.Err() == nil && !s.givenUp.Load() }
func (s *stream) ConfirmPresent() bool { return s.Present() }
func (s *stream) BodyErr() error       { return s.body.Err() }

func (s *stream) SendContinue() {
	s.Lock()
	defer s.Unlock()
	if s.owesContinue {
		s.owesContinue = false
		s.h2.SendContinue()
	}
}

func (s *stream) Reset() {
	if !s.givenUp.Load() {
		s.breakOff()
	}
}

func (s *stream) breakOff() {
	s.h2.Reset(http2.ErrCodeInternal)
	s.owner.Wake()
}

// readable reports whether a read of the body would not block. The caller holds the lock.
func (s *stream) readable() bool { return s.in.Body.Len() > 0 || s.in.Ended || s.err != nil }

// A bodySource is a stream as the source of its request's body.
type bodySource struct{ *stream }

func (s bodySource) Read(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	if !s.Await(s.relay.ReadTimeout, func() bool { return s.readable() || s.readsAborted }) {
		return 0, os.ErrDeadlineExceeded
	}
	if s.err != nil || s.readsAborted {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := s.in.Read(p)
	s.h2.Consume(n)
	return n, err
}

func (s bodySource) Trailer() http.Header {
	s.Lock()
	defer s.Unlock()
	return s.in.Trailer.Header()
}

// beginAnswer comes before the first part of the answer. An answer is patient if it passes through, because its device may
// stop reading for as long as the upstream lets it. Any other keeps a place of its flow's, or of the proxy's own.
// The caller holds the lock.
func (s *stream) beginAnswer(patient bool) {
	s.impatient = !patient
	if l := s.request.Link(); l != nil && s.down == nil {
		s.down = newCrossing(&l.Down, s.owner)
	}
}

// sendAnswer sends what it can of the answer, and returns how many bytes of the body that was. The caller holds the lock.
func (s *stream) sendAnswer() (sent int) {
	due := &s.answer
	if s.down != nil {
		due = s.down.carry(&s.answer)
	}
	sent, s.sentAll = s.h2.Send(due)

	stalled := s.impatient && due.Body.Len() > 0
	switch {
	case stalled && s.stall == nil:
		s.stall = time.AfterFunc(s.relay.IdleTimeout, s.breakOff)
	case stalled && sent > 0:
		s.stall.Reset(s.relay.IdleTimeout)
	case !stalled:
		s.stopStallTimer()
	}
	return sent
}

func (s *stream) stopStallTimer() {
	if s.stall != nil {
		s.stall.Stop()
		s.stall = nil
	}
}

// close ends the stream, and releases its buffers. The caller holds the lock.
func (s *stream) close() {
	s.h2.Close()
	s.err = cmp.Or(s.err, h2.ErrClosed)
	s.stopStallTimer()
	s.in.Body.Release()
	s.answer.Body.Release()
	s.down.release()
	s.Signal()
}
