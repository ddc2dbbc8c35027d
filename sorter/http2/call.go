package http2

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A call is the [relay.Call] of a stream that speaks gRPC. The stream's monitor guards its fields.
//
// Whatever happens to a call, on whichever goroutine, changes its fields and then leads to Wake, which works out what follows.
type call struct {
	stream
	// splice is set from when the call is forwarded until the upstream has no more to do with it.
	splice *splice
	// early is a splice that AwaitSpeaker has opened, until Forward takes it over.
	early *splice
	ended bool

	// While the call is held, its unread bytes count towards heldTotal, which may not pass heldLimit.
	// So far, counted bytes have been added to it.
	heldTotal          *atomic.Int64
	heldLimit, counted int64
}

func (c *call) start() {
	if c.readHead(wire.Chunked, true) {
		c.beginRecording()
		c.request.Start()
	}
}

// Wake moves all that can move, and then tells the relay what has come of that.
func (c *call) Wake() {
	outcome, ended := c.advance()
	switch {
	case outcome.err != nil:
		c.request.Unanswered(outcome.err)
	case outcome.result.Status != 0:
		c.request.Answered(outcome.result)
	}
	if ended {
		c.request.End()
	}
}

// An outcome is what has come of forwarding a call. The zero outcome has no news.
type outcome struct {
	result gate.Result
	// err says why the upstream has not answered.
	err error
}

// advance is the part of Wake that needs the lock. It returns each piece of news once.
func (c *call) advance() (o outcome, ended bool) {
	c.Lock()
	defer c.Unlock()
	c.receive()
	if c.heldTotal != nil && !c.countHeld() {
		c.givenUp.Store(true)
		c.stopCounting()
		c.setAnswer(c.request.Overflow())
	}
	if c.splice != nil {
		o = c.advanceSplice()
	}
	if c.splice == nil && c.err == nil && c.answer.Ended {
		c.sendAnswer()
	}
	c.Signal()

	if c.ended || c.err == nil && !c.sentAll {
		return o, false
	}
	c.ended = true
	c.stopCounting()
	if c.early != nil {
		c.early.upstream.Close()
	}
	c.close()
	return o, true
}

func (c *call) AwaitBody(limit time.Duration) (available int64, arrived bool) {
	c.Lock()
	defer c.Unlock()
	arrived = c.Await(limit, c.readable)
	return int64(c.in.Body.Len()), arrived
}

func (c *call) CountTowards(total *atomic.Int64, limit int64) (fits bool) {
	c.Lock()
	defer c.Unlock()
	if c.ended {
		return true
	}
	c.heldTotal, c.heldLimit = total, limit
	fits = c.countHeld()
	if !fits {
		c.stopCounting()
	}
	return fits
}

// countHeld adds the bytes that have newly come to heldTotal, and reports whether they fit.
func (c *call) countHeld() (fits bool) {
	more := int64(c.in.Body.Len()) - c.counted
	c.counted += more
	return more == 0 || c.heldTotal.Add(more) <= c.heldLimit || more < 0
}

func (c *call) stopCounting() {
	if c.heldTotal != nil {
		c.heldTotal.Add(-c.counted)
		c.heldTotal = nil
	}
}

func (c *call) Answer(a relay.Answer) {
	c.Lock()
	if !c.ended && !c.answer.Ended {
		c.stopCounting()
		c.setAnswer(a)
	}
	c.Unlock()
	c.Wake()
}

// setAnswer ends the call with a code. With OK it sends the body as one message; an empty message is valid for every
// protobuf type.
func (c *call) setAnswer(a relay.Answer) {
	c.beginAnswer(false)
	m := &c.answer
	m.Head, m.Ended = answerHead(http.StatusOK).Add("content-type", "application/grpc"), true
	if a.Refusal != (relay.Refusal{}) {
		m.Head = withStatus(m.Head, codeOfRefusal(a.Refusal.Status), a.Refusal.Text)
		return
	}

	m.Head = append(m.Head, h2.FieldsOf(a.Header)...).Add(a.MarkName, a.MarkValue)
	if code := upstream.Code(a.Status); code != upstream.OK {
		m.Head = withStatus(m.Head, code, relay.DroppedText) // an acknowledgement is always OK
		return
	}
	_, _ = m.Body.Write(appendMessage(nil, a.Body))
	m.Trailer = withStatus(nil, upstream.OK, "")
}

// withStatus appends a status of the proxy's own.
func withStatus(fields h2.Fields, code upstream.Code, text string) h2.Fields {
	fields = fields.Add("grpc-status", strconv.Itoa(int(code)))
	if text == "" {
		return fields
	}
	return fields.Add("grpc-message", "deviceflow: "+strings.ReplaceAll(text, "%", "%25"))
}

// codeOfRefusal returns the gRPC code for a refusal's HTTP status.
func codeOfRefusal(status int) upstream.Code {
	switch status {
	case http.StatusBadRequest:
		return upstream.InvalidArgument
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType:
		return upstream.Unimplemented
	case http.StatusRequestTimeout:
		return upstream.DeadlineExceeded
	case http.StatusConflict:
		return upstream.Aborted
	case http.StatusRequestEntityTooLarge, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge:
		return upstream.ResourceExhausted
	default:
		return upstream.Unavailable
	}
}
