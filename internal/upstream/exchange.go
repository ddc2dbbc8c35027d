package upstream

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
)

const (
	maxAnswerHead = 256 << 10
	// wantedGap is how often Request.Wanted is called while an answer is awaited.
	wantedGap = 2 * time.Second
	// uploadGrace is how long an upload may go on after it has been refused.
	uploadGrace = 500 * time.Millisecond
)

// An Exchange is a request that has got the head of its answer. The caller must close it, and not use it afterwards,
// because the Exchange stays with its connection and serves for that connection's next request.
type Exchange struct {
	Answer wire.Head
	// Body reads the answer's body until Close.
	Body *wire.Body
	// Sent is when the request began to leave.
	Sent time.Time

	pool     *Pool
	endpoint *endpoint
	// The exchange has conn to itself in HTTP/1.1, and has stream in HTTP/2.
	conn   *wire.Conn
	stream *stream
	// release gives the connection's file back to the budget.
	release   func()
	idleSince time.Time
	reused    bool
	// streak counts the reuses in a row that each came within busyGap.
	streak int

	// wanted and abort are those of the current Request.
	wanted func() bool
	abort  func()
	// uploading is closed when the upload has ended. It is nil if the request left in one write.
	uploading chan struct{}
	uploadErr error
	// mustArrive says that the request is a flow's message, and is too large for the upstream's socket to take at once.
	mustArrive bool
}

func newExchange(p *Pool, e *endpoint, conn *wire.Conn, release func()) *Exchange {
	x := &Exchange{Body: &conn.Body, pool: p, endpoint: e, conn: conn, release: release}
	conn.KeepWaiting = x.keepWaiting
	return x
}

// keepWaiting reports whether to go on waiting for the answer after a read has timed out.
func (x *Exchange) keepWaiting() bool {
	if x.wanted != nil {
		return x.wanted()
	}
	return !x.Uploaded()
}

var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Do sends a request and reads the head of its answer.
func (p *Pool) Do(r *Request) (*Exchange, error) {
	if p.usesHTTP2() {
		return p.doHTTP2(r)
	}
	x, err := p.doHTTP1(r)
	if err != nil && p.detectHTTP2(err) && r.rewind() {
		return p.doHTTP2(r)
	}
	return x, err
}

func (p *Pool) doHTTP1(r *Request) (*Exchange, error) {
	x, err := connect(p, p.candidates(), r.Wanted, func(e *endpoint) (*Exchange, error) { return p.get(e, r) })
	if err != nil {
		return nil, err
	}
	mayResend, err := x.send(r)
	if mayResend && r.rewind() {
		x, err = connect(p, p.candidates(), r.Wanted, func(e *endpoint) (*Exchange, error) { return p.open(e, r) })
		if err == nil {
			_, err = x.send(r)
		}
	}
	if err != nil {
		return nil, err
	}
	return x, nil
}

// send sends a request and reads the head of its answer. On an error it closes the connection, and
// reports whether the request may be sent again on a new one.
func (x *Exchange) send(r *Request) (mayResend bool, err error) {
	x.conn.ReadTimeout, x.conn.WriteTimeout = r.Timeout, r.Timeout
	x.wanted, x.abort = r.Wanted, r.Abort
	x.uploading, x.uploadErr = nil, nil
	x.mustArrive = len(r.ID) > 0 && r.Size > smallBody
	if r.Wanted != nil {
		x.conn.ReadTimeout = wantedGap
	}

	buffer := requestBuffers.Get().(*[]byte)
	*buffer = r.appendStart((*buffer)[:0], x.pool.address.Host)
	x.Sent = time.Now()
	if r.Rest == nil {
		// After a failed write there may still be an answer that says why.
		_, x.uploadErr = x.conn.Write(*buffer)
		requestBuffers.Put(buffer)
	} else {
		x.uploading = make(chan struct{})
		go x.upload(buffer, r.Rest, r.Size == wire.Chunked, r.Uplink)
	}

	method, _ := r.Lines.Request()
	err = x.uploadFailure()
	if !wire.IsTimeout(err) {
		err = x.conn.ReadAnswer(&x.Answer, maxAnswerHead, method)
	}
	if err == nil {
		if !x.pool.spokeHTTP1.Load() { // a store on every request would make the cores fight over the cache line
			x.pool.spokeHTTP1.Store(true)
		}
		return false, nil
	}

	closedInSilence := x.reused && !wire.IsTimeout(err) && x.Answer.Status == 0 && x.conn.Buffered() == 0
	// An orderly close acknowledges all that came before it, so the server cannot have had the whole request.
	unread := errors.Is(err, io.EOF) && x.conn.Unacknowledged()
	x.finish(false)
	repeatIsHarmless := unread || x.uploadErr != nil || r.idempotent()
	return closedInSilence && repeatIsHarmless, explain(err, x.uploadErr)
}

// upload runs beside the reading of the answer, because a server may answer before it has read all.
func (x *Exchange) upload(start *[]byte, rest io.Reader, chunked bool, uplink *link.Transfer) {
	defer close(x.uploading)
	defer requestBuffers.Put(start)
	if uplink == nil {
		x.uploadErr = wire.Stream(x.conn, *start, rest, chunked)
	} else if _, x.uploadErr = x.conn.Write(*start); x.uploadErr == nil { // a server may close a connection that stays idle
		x.uploadErr = link.WriteOver(uplink, x.conn, func(w io.Writer) error { return wire.Stream(w, nil, rest, chunked) })
	}
	// If the server has hung up, the connection is left to the reader, since the server's answer may say why.
	if x.uploadErr != nil && !x.conn.InputEnded() {
		_ = x.conn.Close() // the server would wait for ever for the rest
	}
}

// Uploaded reports whether the sending of the request has ended.
func (x *Exchange) Uploaded() bool {
	if x.uploading == nil {
		return true
	}
	select {
	case <-x.uploading:
		return true
	default:
		return false
	}
}

// AwaitUpload reports whether the whole request has been sent, or is sent within a moment. The answer can overtake the
// goroutine that has written the last byte.
func (x *Exchange) AwaitUpload() bool {
	if !x.Uploaded() {
		select {
		case <-x.uploading:
		case <-time.After(uploadGrace):
			return false
		}
	}
	return x.uploadErr == nil
}

// uploadFailure returns the error of an upload that has ended, and nil while the upload goes on.
func (x *Exchange) uploadFailure() error {
	if x.Uploaded() {
		return x.uploadErr
	}
	return nil
}

// ErrTimeout means that the upstream was silent for too long.
var ErrTimeout = errors.New("the upstream did not answer in time")

var (
	errAnswersInHTTP2 = errors.New("the upstream answers in HTTP/2")
	errUnanswered     = errors.New("the upstream closed the connection without answering")
)

// explain turns the errors of a failed exchange into one error for users.
func explain(readErr, uploadErr error) error {
	foreign, isForeign := errors.AsType[*wire.ProtocolError](readErr)
	switch {
	case isForeign && foreign.Protocol == wire.HTTP2:
		return errAnswersInHTTP2
	case isForeign && foreign.Protocol == wire.TLS:
		return errors.New("the upstream answers in TLS; its URL must begin with https://")
	case wire.IsTimeout(readErr), wire.IsTimeout(uploadErr):
		return ErrTimeout
	case errors.Is(readErr, io.EOF):
		return errUnanswered
	case uploadErr != nil:
		return fmt.Errorf("send the request: %w", uploadErr)
	default:
		return fmt.Errorf("read the answer: %w", readErr)
	}
}

// Conn is the connection of an answer that switches protocols.
func (x *Exchange) Conn() *wire.Conn { return x.conn }

// Close ends the exchange. Once it returns, the request's Rest is no longer read. An upstream may
// accept a request before it has read it, so Close then lets the upload end. If that fails, the error
// is an [ErrIncomplete].
func (x *Exchange) Close() (err error) {
	answered := x.Body.Done()
	accepted := x.Answer.Status/100 == 2
	if accepted && answered && x.uploading != nil {
		<-x.uploading
	}
	if accepted && !x.sentWhole() {
		err = ErrIncomplete
	}
	staysOpen := !x.Answer.Close && x.Answer.Status != http.StatusSwitchingProtocols
	x.finish(err == nil && answered && staysOpen)
	return err
}

// sentWhole reports whether the whole request has been sent. It may wait for a large message to leave.
func (x *Exchange) sentWhole() bool {
	if !x.Uploaded() || x.uploadErr != nil {
		return false
	}
	return !x.mustArrive || x.awaitSent()
}

// awaitSent waits until all that was written has left this machine, whose buffers can hold megabytes. It reports false
// if the connection breaks or the time runs out first.
func (x *Exchange) awaitSent() bool {
	const longestPause = 20 * time.Millisecond
	began := time.Now()
	pause := 50 * time.Microsecond
	for x.conn.Unsent() {
		if x.conn.Broken() || time.Since(began) > x.conn.WriteTimeout {
			return false
		}
		time.Sleep(pause)
		pause = min(2*pause, longestPause)
	}
	return true
}

// finish gives an upload a moment to end, and then keeps the connection for reuse or closes it.
func (x *Exchange) finish(reuse bool) {
	if x.uploading != nil {
		select {
		case <-x.uploading:
		case <-time.After(uploadGrace):
			x.breakOff()
			reuse = false
			if x.abort != nil {
				x.abort()
			}
			<-x.uploading
		}
	}
	x.wanted, x.abort = nil, nil
	switch {
	case x.stream != nil:
		x.stream.close()
	case reuse && x.uploadErr == nil:
		x.pool.put(x)
	default:
		x.pool.discard(x)
	}
}

// breakOff makes the reads and writes that are under way fail.
func (x *Exchange) breakOff() {
	if x.stream != nil {
		x.stream.close()
	} else {
		_ = x.conn.Close()
	}
}
