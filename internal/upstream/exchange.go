package upstream

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

const (
	// IDHeader carries a shaped message's id.
	IDHeader = "X-Deviceflow-Id"

	maxAnswerHead = 256 << 10
	// wantedGap is how often a caller that waits without limit is asked whether it still does.
	wantedGap = 2 * time.Second
	// uploadGrace is how long an upload may go on after the whole answer has come.
	uploadGrace = 500 * time.Millisecond
)

// A Request is what to send. Its slices must stay unchanged until Do returns.
type Request struct {
	Lines   wire.Lines
	ID      []byte // for IDHeader; may be empty
	Upgrade []byte // the protocol to ask for; may be empty

	// The body is Body, or else what Rest reads. Size is its length, or wire.Chunked.
	Body []byte
	Rest io.Reader
	Size int64
	// Abort, if set, makes a Read of Rest that is under way return.
	Abort func()

	// Timeout bounds each wait for the upstream. If Wanted is set, the wait for an answer lasts
	// instead as long as Wanted returns true.
	Timeout time.Duration
	Wanted  func() bool
	// Whole makes [Pool.Deliver] read all of the answer within Timeout, or fail.
	Whole bool
	// Others counts the requests of the same flow that are under way.
	Others int64
}

// An Exchange is a request that has got the head of its answer. Close it.
type Exchange struct {
	Answer wire.Head
	Sent   time.Time // when the request began to leave

	pool      *Pool
	endpoint  *endpoint
	conn      *wire.Conn
	release   func()
	idleTrims int
	streak    int

	wanted    func() bool
	abort     func()
	uploading chan struct{} // nil if the request left in one write
	uploadErr error
}

func newExchange(p *Pool, e *endpoint, conn *wire.Conn, release func()) *Exchange {
	x := &Exchange{pool: p, endpoint: e, conn: conn, release: release}
	conn.Patient = func() bool {
		if x.wanted != nil {
			return x.wanted()
		}
		return !x.Uploaded()
	}
	return x
}

var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Do sends a request and reads the head of its answer.
func (p *Pool) Do(r *Request) (*Exchange, error) {
	x, err := connect(p, r, p.get)
	if err != nil {
		return nil, err
	}
	x.conn.ReadTimeout, x.conn.WriteTimeout = r.Timeout, r.Timeout
	x.wanted, x.abort, x.uploading, x.uploadErr = r.Wanted, r.Abort, nil, nil
	if r.Wanted != nil {
		x.conn.ReadTimeout = wantedGap
	}

	buffer := requestBuffers.Get().(*[]byte)
	*buffer = r.appendStart((*buffer)[:0], p.address.Host)
	x.Sent = time.Now()
	if r.Rest == nil {
		// After a failed write there may still be an answer that says why.
		_, x.uploadErr = x.conn.Write(*buffer)
		requestBuffers.Put(buffer)
	} else {
		x.uploading = make(chan struct{})
		go x.upload(buffer, r.Rest, r.Size == wire.Chunked)
	}

	method, _ := r.Lines.Request()
	if err = x.uploadFailure(); !wire.IsTimeout(err) {
		err = x.conn.ReadAnswer(&x.Answer, maxAnswerHead, method)
	}
	if err != nil {
		x.finish(false)
		return nil, describe(err, x.uploadErr)
	}
	return x, nil
}

func (r *Request) appendStart(dst []byte, host string) []byte {
	lines := append(wire.Lines(dst), r.Lines...)
	if host != "" {
		lines = lines.Without("Host").Add("Host", host)
	}
	if len(r.ID) > 0 {
		lines = lines.Add(IDHeader, string(r.ID))
	}
	if len(r.Upgrade) > 0 {
		lines = lines.AddUpgrade(r.Upgrade)
	}
	if r.Size == wire.Chunked {
		lines = lines.Add("Transfer-Encoding", "chunked")
	} else if r.Lines.Get("Content-Length") == nil && (r.Size > 0 || r.expectsBody()) {
		lines = lines.AddLength(r.Size) // it arrived in chunks
	}
	return append(lines.End(), r.Body...)
}

func (r *Request) expectsBody() bool {
	method, _ := r.Lines.Request()
	return string(method) == http.MethodPost || string(method) == http.MethodPut || string(method) == http.MethodPatch
}

// upload runs beside the reading of the answer, because a server may answer before it has read all.
func (x *Exchange) upload(start *[]byte, rest io.Reader, chunked bool) {
	defer close(x.uploading)
	defer requestBuffers.Put(start)
	// If the server has hung up, leave the connection to the reader: its answer may say why.
	if x.uploadErr = x.conn.Stream(*start, rest, chunked); x.uploadErr != nil && !x.conn.Gone() {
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

func (x *Exchange) uploadFailure() error {
	if x.Uploaded() {
		return x.uploadErr
	}
	return nil
}

// ErrTimeout means that the upstream was silent for too long.
var ErrTimeout = errors.New("the upstream did not answer in time")

func describe(readErr, uploadErr error) error {
	switch {
	case wire.IsTimeout(readErr), wire.IsTimeout(uploadErr):
		return ErrTimeout
	case errors.Is(readErr, io.EOF):
		return errors.New("the upstream closed the connection without answering")
	case uploadErr != nil:
		return fmt.Errorf("send the request: %w", uploadErr)
	default:
		return fmt.Errorf("read the answer: %w", readErr)
	}
}

// Conn is the connection, from which the answer's Body can be read until Close.
func (x *Exchange) Conn() *wire.Conn { return x.conn }

// Close ends the exchange. Once it returns, the request's Rest is no longer read.
func (x *Exchange) Close() {
	x.finish(x.conn.Body.Done() && !x.Answer.Close && x.Answer.Status != http.StatusSwitchingProtocols)
}

func (x *Exchange) finish(reuse bool) {
	if x.uploading != nil {
		select {
		case <-x.uploading:
		case <-time.After(uploadGrace):
			_ = x.conn.Close()
			reuse = false
			if x.abort != nil {
				x.abort()
			}
			<-x.uploading
		}
	}
	x.wanted, x.abort = nil, nil
	if reuse && x.uploadErr == nil {
		x.pool.put(x)
	} else {
		x.pool.discard(x)
	}
}
