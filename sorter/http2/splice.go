package http2

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/relay"
)

// loadedPiece is how much of a loaded body is put into the upstream's buffer at a time. The body may be a large file.
const loadedPiece = 64 << 10

// A splice joins a call to its upstream.
type splice struct {
	upstream upstream.Call
	deadline time.Time // zero if the call has none

	// loaded has the unsent part of what the relay has read of the body, or is nil. It goes before the device's other bytes.
	loaded *io.SectionReader
	// consumed is how many of the bytes that leave next were consumed when the relay read them.
	consumed int64
	// up is nil unless the sender has a link.
	up *crossing
	// messages is nil unless flows may take the call's messages.
	messages *messages

	// passedBytes counts the bytes of a call that passes through, and is nil for any other.
	passedBytes *atomic.Int64
	// reported says that the relay has the call's outcome.
	reported bool
}

func (c *call) newSplice(f *relay.Forwarding) *splice {
	s := new(splice)
	f.Request.Lines, s.deadline = keepDeadline(f.Request.Lines, c.h2.Arrived, f.Began)
	s.upstream.Init(f.To, &f.Request, c)
	return s
}

func (c *call) AwaitSpeaker(f *relay.Forwarding) (serverFirst bool) {
	s := c.newSplice(f)
	c.Lock()
	defer c.Unlock()
	c.Await(h2.NoLimit, func() bool {
		_, err := s.upstream.Advance()
		return err != nil || s.upstream.Answer.Head != nil || c.readable()
	})
	if s.upstream.Answer.Head == nil || c.err != nil {
		s.upstream.Close()
		return false
	}
	c.early = s
	return true
}

func (c *call) Forward(f *relay.Forwarding) {
	r := &c.request
	s := c.early // only this step's goroutine has written it
	if s == nil {
		s = c.newSplice(f)
	}
	s.passedBytes = r.PassedBytes()
	switch {
	case r.HasMessages():
		s.messages = newMessages(c)
	case r.Body.Loaded() > 0:
		s.loaded, s.consumed = r.Body.Peek(), r.Body.Loaded()
	}
	if l := r.Link(); l != nil {
		s.up = newCrossing(&l.Up, c)
		s.up.skipSent(r.Body.Complete())
		c.h2.Widen(s.up.window())
	}

	c.Lock()
	c.stopCounting()
	c.beginAnswer(!r.Shaped())
	c.splice, c.early = s, nil
	c.Unlock()
	c.Wake()
}

// advanceSplice moves the request and the answer, and ends the splice once either side has finished with the call.
func (c *call) advanceSplice() outcome {
	s := c.splice
	err := c.err
	if c.givenUp.Load() {
		return c.endSplice(h2.ErrClosed)
	}
	if err == nil {
		err = c.forwardRequest()
		c.answer.Append(&s.upstream.Answer)
	}
	if err != nil || c.answer.Ended {
		return c.endSplice(err)
	}

	s.upstream.Consume(c.sendAnswer())
	if c.down == nil || c.answer.Head == nil {
		return outcome{}
	}
	s.upstream.Widen(c.down.window())
	if c.down.full() { // a long download must keep no place of the dispatcher's
		return s.report(outcome{result: gate.Result{Status: c.answer.Head.Status()}})
	}
	return outcome{}
}

// forwardRequest sends what it can of the request, and receives what has come of the answer.
func (c *call) forwardRequest() error {
	s := c.splice
	from, to := &c.in, &s.upstream.Request
	if s.up != nil {
		from = s.up.carry(from)
		if !s.up.headArrived.Load() {
			return nil
		}
	}
	if s.messages != nil {
		return s.messages.advance(from, &s.upstream)
	}

	for {
		if err := s.refill(from); err != nil {
			return err
		}
		sent, err := s.upstream.Advance()
		fromDevice := max(int64(sent)-s.consumed, 0)
		s.consumed -= int64(sent) - fromDevice
		c.h2.Consume(int(fromDevice))
		if s.passedBytes != nil {
			s.passedBytes.Add(fromDevice)
		}
		if err != nil || s.loaded == nil || to.Body.Len() > 0 {
			return err
		}
	}
}

type loadedBuffer [loadedPiece]byte

var loadedBuffers = sync.Pool{New: func() any { return new(loadedBuffer) }}

// refill adds to the upstream's request the next piece of the loaded body, and after the last piece all that is in from.
func (s *splice) refill(from *h2.Message) error {
	to := &s.upstream.Request
	if s.loaded != nil && to.Body.Len() == 0 {
		buffer := loadedBuffers.Get().(*loadedBuffer)
		defer loadedBuffers.Put(buffer)
		n, err := s.loaded.Read(buffer[:])
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("read the call's body back from its temporary file: %w", err)
		}
		_, _ = to.Body.Write(buffer[:n])
		if n < len(buffer) {
			s.loaded = nil
		}
	}
	if s.loaded == nil {
		to.Append(from)
	}
	return nil
}

// endSplice closes the upstream's side. The error says why the answer has not ended, if it has not.
func (c *call) endSplice(err error) outcome {
	s := c.splice
	c.splice = nil
	s.upstream.Close()
	s.up.release()
	s.messages.close()
	if fault, ok := errors.AsType[streamFault](err); ok && !c.answer.Ended {
		c.endWith(fault)
	}

	// Servers reset a stream when its deadline passes.
	expired := !c.answer.Ended && !s.deadline.IsZero() && !time.Now().Before(s.deadline)
	switch {
	case c.answer.Head == nil && expired:
		return s.report(outcome{err: relay.ErrDeadline})
	case c.answer.Head == nil, c.givenUp.Load():
		return s.report(outcome{err: err})
	case c.answer.Ended:
	case expired:
		c.answer.Trailer = withStatus(nil, upstream.DeadlineExceeded, relay.ErrDeadline.Error())
	case c.err != nil:
		c.answer.Trailer = withStatus(nil, upstream.Cancelled, "") // nobody gets this trailer, but the counts get its code
	default:
		c.answer.Trailer = withStatus(nil, upstream.Unavailable, relay.Unreachable.Text)
	}
	c.answer.Ended = true
	return s.report(outcome{result: gate.Result{Status: c.answer.Head.Status(), Code: upstream.CodeOf(&c.answer)}})
}

// report returns o if it is the first outcome, and otherwise no news.
func (s *splice) report(o outcome) outcome {
	if s.reported {
		return outcome{}
	}
	s.reported = true
	return o
}
