package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
)

// ErrOnlyGRPC means that an upstream has refused a plain request because it is a gRPC server and nothing else.
var ErrOnlyGRPC = errors.New("the upstream answers in HTTP/2, and takes only gRPC calls; for those its URL must begin with grpc://")

// A stream is a [Call] for goroutines that wait. One may upload the request while another reads the answer.
type stream struct {
	// The monitor guards the other fields.
	h2.Monitor
	call Call
	err  error
	// discarding says that nobody reads the answer's body.
	discarding bool
	// keep, if set, gets the body that is discarded.
	keep *KeptAnswer

	// timeout bounds each wait for more of a plain answer, unless keepWaiting then returns true.
	timeout     time.Duration
	keepWaiting func() bool
}

func (s *stream) Wake() {
	s.Lock()
	defer s.Unlock()
	s.advance()
}

// advance moves what it can, and signals whoever waits. The caller holds the lock.
func (s *stream) advance() {
	if s.err == nil {
		_, s.err = s.call.Advance()
	}
	if s.discarding {
		s.call.Consume(s.call.Answer.Body.Len())
		s.keep.take(&s.call.Answer.Body)
		s.call.Answer.Body.Release()
	}
	s.Signal()
}

// fail cancels the call if it is still under way, and ends all waits with err. What has not been read of the answer is lost.
func (s *stream) fail(err error) {
	s.Lock()
	defer s.Unlock()
	s.failLocked(err)
}

func (s *stream) failLocked(err error) {
	s.call.Close()
	s.call.Answer.Ended = false
	s.keep = nil // Its owner may reuse it, and the stream may still be woken.
	s.err = cmp.Or(s.err, err)
	s.Signal()
}

func (s *stream) close() { s.fail(h2.ErrClosed) }

// over reports whether there is no point in sending more. The caller holds the lock.
func (s *stream) over() bool { return s.err != nil || s.discarding && s.call.Answer.Ended }

// write sends part of the request, and waits up to timeout for the upstream to take it.
func (s *stream) write(part []byte, last bool, timeout time.Duration) error {
	s.Lock()
	defer s.Unlock()
	request := &s.call.Request
	if s.over() {
		return cmp.Or(s.err, ErrIncomplete)
	}
	_, _ = request.Body.Write(part)
	request.Ended = last
	s.advance()
	taken := func() bool { return s.call.SentAll() || !last && request.Body.Len() == 0 }
	switch {
	case !s.Await(timeout, func() bool { return taken() || s.over() }):
		s.failLocked(ErrTimeout)
		return ErrTimeout
	case s.call.SentAll() || !s.over():
		return nil
	default:
		return cmp.Or(s.err, ErrIncomplete)
	}
}

// An uploadBuffer has room for a piece of a body, and for a read that looks for the body's end.
type uploadBuffer [smallBody + 1]byte

var uploadBuffers = sync.Pool{New: func() any { return new(uploadBuffer) }}

// upload sends a request's body, which is in memory or else is rest. If that cannot be read, or the upstream does not take it in
// time, the stream is reset. So the upstream never takes part of a body for all of it. The size may be wire.Chunked.
func (s *stream) upload(body []byte, rest io.Reader, size int64, timeout time.Duration) error {
	if rest == nil {
		for ; len(body) > smallBody; body = body[smallBody:] {
			if err := s.write(body[:smallBody], false, timeout); err != nil {
				return err
			}
		}
		return s.write(body, true, timeout)
	}

	buffer := uploadBuffers.Get().(*uploadBuffer)
	defer uploadBuffers.Put(buffer)
	for read := int64(0); ; {
		n, readErr := rest.Read(buffer[:smallBody])
		read += int64(n)
		if read == size && readErr == nil {
			// The end must leave with the last bytes. A server may answer as soon as it has those, and the request would
			// then look incomplete, and be repeated.
			var more int
			more, readErr = rest.Read(buffer[n:])
			n += more
		}
		last := errors.Is(readErr, io.EOF)
		if readErr != nil && !last {
			s.fail(fmt.Errorf("read the request's body: %w", readErr))
			return readErr
		}
		if framed, ok := rest.(*wire.Body); ok && last {
			s.Lock()
			s.call.Request.Trailer = h2.FieldsOf(framed.Trailer)
			s.Unlock()
		}
		if err := s.write(buffer[:n], last, timeout); err != nil || last {
			return err
		}
	}
}

// uploadOver is upload for a body that must cross a link.
func (s *stream) uploadOver(uplink *link.Transfer, rest io.Reader, timeout time.Duration) error {
	err := link.WriteOver(uplink, bodyWriter{s, timeout}, func(w io.Writer) error {
		_, err := io.Copy(w, rest)
		return err
	})
	if err == nil {
		err = uplink.Wait(context.Background()) // if the body is empty, the head may still be on the link
	}
	if err == nil {
		return s.upload(nil, rest, wire.Chunked, timeout) // only the trailer and the end are left
	}

	s.Lock()
	defer s.Unlock()
	if !s.over() { // an upstream that has stopped reading may have said why, and a reset would discard that
		s.failLocked(fmt.Errorf("read the request's body: %w", err))
	}
	return err
}

// A bodyWriter adds to the body of a stream's request.
type bodyWriter struct {
	stream  *stream
	timeout time.Duration
}

func (w bodyWriter) Write(p []byte) (int, error) {
	if err := w.stream.write(p, false, w.timeout); err != nil {
		return 0, err
	}
	return len(p), nil
}

// deliverCall is Deliver for gRPC. The time-out starts again each time the upstream takes more of a large body.
func (p *Pool) deliverCall(r *Request) Result {
	s := &stream{discarding: true, keep: r.Keep}
	if r.Keep != nil {
		r.Keep.begin(wire.Lines("HTTP/2\r\n"))
	}
	s.call.Init(p, r, s)
	defer s.close()
	uploadErr := s.upload(r.Body, r.Rest, r.Size, r.Timeout)

	s.Lock()
	defer s.Unlock()
	if !s.Await(r.Timeout, s.over) {
		return Result{Err: ErrTimeout}
	}
	if !s.call.Answer.Ended {
		return Result{Err: s.err}
	}
	r.Keep.addFields(&s.call.Answer)
	result := callResult(&s.call.Answer)
	if result.Accepted && r.Size > smallBody && uploadErr != nil {
		result.Accepted, result.Err = false, ErrIncomplete
	}
	return result
}

// doHTTP2 is Do on a shared connection.
func (p *Pool) doHTTP2(r *Request) (*Exchange, error) {
	s := new(stream)
	s.call.Init(p, r, s)
	s.call.Request.Head = r.withLength(s.call.Request.Head)
	x := &Exchange{Sent: time.Now(), Body: new(wire.Body), pool: p, stream: s, wanted: r.Wanted, abort: r.Abort}
	x.uploading = make(chan struct{})
	s.timeout, s.keepWaiting = r.Timeout, x.keepWaiting
	if r.Wanted != nil {
		s.timeout = wantedGap
	}

	// A closure that used r would move every caller's Request to the heap.
	body, rest := r.Body, r.Rest
	size, timeout, uplink := r.Size, r.Timeout, r.Uplink
	if rest != nil {
		s.Wake() // the head leaves now, since the body may be slow to begin
	}
	go func() {
		defer close(x.uploading)
		if uplink != nil {
			x.uploadErr = s.uploadOver(uplink, rest, timeout)
			return
		}
		// As in HTTP/1.1, an upstream that answers has had its chance at a small body.
		if err := s.upload(body, rest, size, timeout); rest != nil || len(body) > smallBody {
			x.uploadErr = err
		}
	}()

	method, _ := r.Lines.Request()
	if err := s.readHead(&x.Answer, method); err != nil {
		s.close()
		x.finish(false)
		return nil, err
	}
	x.Body.BeginFrom(s, x.Answer.Length)
	return x, nil
}

// await waits until part of the answer is there, or the stream has broken. The caller holds the lock.
func (s *stream) await(arrived func() bool) error {
	for !s.Await(s.timeout, func() bool { return arrived() || s.err != nil }) {
		s.Unlock()
		wanted := s.keepWaiting()
		s.Lock()
		if !wanted {
			return ErrTimeout
		}
	}
	if arrived() {
		return nil
	}
	return s.err
}

// readHead waits for the head of the answer to a request with this method, and writes it as HTTP/1.1.
func (s *stream) readHead(h *wire.Head, method []byte) error {
	s.Lock()
	defer s.Unlock()
	answer := &s.call.Answer
	if err := s.await(func() bool { return answer.Head != nil }); err != nil {
		return err
	}
	h.Status, h.Length = answer.Head.Status(), answer.Head.Length()
	if h.Status == http.StatusUnsupportedMediaType && IsGRPC(answer.Head) {
		return ErrOnlyGRPC
	}
	if !wire.AnswerHasBody(method, h.Status) {
		h.Length = 0
	}
	h.Lines = fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n", h.Status, http.StatusText(h.Status))
	for _, f := range answer.Head.Regular() {
		h.Lines = h.Lines.Add(http.CanonicalHeaderKey(f.Name), f.Value)
	}
	return nil
}

// Read reads the answer's body.
func (s *stream) Read(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	answer := &s.call.Answer
	if err := s.await(func() bool { return answer.Body.Len() > 0 || answer.Ended }); err != nil {
		return 0, err
	}
	n, err := answer.Read(p)
	s.call.Consume(n)
	return n, err
}

// Trailer returns the answer's trailer, once Read has returned io.EOF.
func (s *stream) Trailer() http.Header {
	s.Lock()
	defer s.Unlock()
	return s.call.Answer.Trailer.Header()
}
