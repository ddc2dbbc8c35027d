package http2

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A stream is the [relay.Device] of one request on an HTTP/2 connection. Unless the request is a gRPC call, it goes to
// the upstream as HTTP/1.1.
type stream struct {
	relay   *relay.Relay
	request relay.Request
	w       http.ResponseWriter
	r       *http.Request
	arrived time.Time

	// unbounded is set once a call is being forwarded. The call may then be silent, and go on, for as long as both
	// ends like.
	unbounded bool
	read      int64 // bytes of the body
	readErr   error

	// exchange has the upstream's answer after Send.
	exchange *upstream.Exchange
	// cutShort says that the device has got only part of that answer.
	cutShort bool
}

func serveStream(rel *relay.Relay, w http.ResponseWriter, r *http.Request) {
	s := &stream{relay: rel, w: w, r: r, arrived: time.Now()}
	peer := r.Context().Value(peerKey{}).(*relay.Peer)
	r.Header.Del("Proxy-Authorization")
	if isGRPC(r) {
		s.request.Init(rel, peer, shelf.GRPC, &call{stream: s})
		s.request.Body.Start(wire.Chunked, s)
	} else {
		r.Header.Del("Te")
		s.request.Init(rel, peer, shelf.HTTP, s)
		s.request.Body.Start(r.ContentLength, s)
	}
	for _, name := range [...]string{"Date", "Content-Length", "Content-Type"} {
		w.Header()[name] = nil // otherwise net/http would invent the field
	}
	if !fitsHTTP1(r) {
		s.request.Refuse(relay.Malformed)
		return
	}
	s.request.Lines = linesOf(r)
	s.request.Serve()
}

// isGRPC reports whether r is a gRPC call. A gRPC-Web request is plain HTTP.
func isGRPC(r *http.Request) bool {
	suffix, ok := strings.CutPrefix(r.Header.Get("Content-Type"), "application/grpc")
	return ok && !strings.HasPrefix(suffix, "-web")
}

// fitsHTTP1 reports whether r is an HTTP/2 request that can be written as HTTP/1.1. HTTP/2 allows spaces in the method,
// the target and the host, which would end those parts early in HTTP/1.1.
func fitsHTTP1(r *http.Request) bool {
	return r.ProtoMajor == 2 && !strings.ContainsAny(r.Method+r.RequestURI+r.Host, " \t") && httpguts.ValidHeaderFieldName(r.Method)
}

// linesOf returns the head of r as HTTP/1.1 text.
func linesOf(r *http.Request) wire.Lines {
	lines := wire.Lines(fmt.Appendf(make([]byte, 0, 512), "%s %s HTTP/1.1\r\n", r.Method, r.RequestURI))
	lines = lines.Add("Host", r.Host)
	for name, values := range r.Header {
		if name == "Host" || name == "Content-Length" { // the length that counts is the one that net/http enforces
			continue
		}
		for _, value := range values {
			lines = lines.Add(name, value)
		}
	}
	return lines
}

// Read reads the request's body.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.readBody(p)
	if counter := s.request.PassedBytes(); counter != nil {
		counter.Add(int64(n))
	}
	return n, err
}

func (s *stream) readBody(p []byte) (int, error) {
	if s.unbounded {
		return s.r.Body.Read(p)
	}
	control := http.NewResponseController(s.w)
	_ = control.SetReadDeadline(time.Now().Add(s.relay.ReadTimeout)) // HTTP/2 supports deadlines
	n, err := s.r.Body.Read(p)
	_ = control.SetReadDeadline(time.Time{})
	s.read += int64(n)
	if s.read > s.relay.MaxBody {
		n, err = 0, wire.ErrBodyTooLarge
	}
	if !errors.Is(err, io.EOF) {
		s.readErr = err
	}
	return n, err
}

// abortBody makes a Read that is under way return.
func (s *stream) abortBody() { _ = s.r.Body.Close() }

func (s *stream) Present() bool        { return s.r.Context().Err() == nil }
func (s *stream) ConfirmPresent() bool { return s.Present() }
func (s *stream) BodyErr() error       { return s.readErr }

// SendContinue does nothing, because net/http sends 100 Continue at the first read.
func (*stream) SendContinue() {}

func (s *stream) Answer(a relay.Answer) {
	for name, value := range a.Fields() {
		s.w.Header().Add(name, value)
	}
	s.w.WriteHeader(a.Status)
	_, _ = s.w.Write(a.Body) // this fails only if the device has left
}

func (*stream) Reset() {
	panic(http.ErrAbortHandler) // this is net/http's way to reset one stream
}

func (s *stream) Send(f *relay.Forwarding) (status int, err error) {
	f.Request.Wanted = s.Present
	f.Request.Abort = s.abortBody
	if s.exchange, err = f.To.Do(&f.Request); err != nil {
		return 0, err
	}
	return s.exchange.Answer.Status, nil
}

func (s *stream) CopyAnswer() (code string, err error) {
	answer, body := &s.exchange.Answer, &s.exchange.Conn().Body
	for name, value := range answer.Lines.Fields() {
		s.w.Header().Add(string(name), string(value))
	}
	s.w.WriteHeader(answer.Status)
	s.cutShort = s.copyBody(body) != nil
	s.setTrailer(body.Trailer)
	return "", s.exchange.Close()
}

func (s *stream) EndAnswer() {
	if s.cutShort {
		s.Reset() // so that the device does not take part of an answer for all of it
	}
}

const copyBufferSize = 16 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

// copyBody passes on the answer's head at once, and its body as it comes.
func (s *stream) copyBody(body io.Reader) error {
	if err := s.write(nil, true); err != nil {
		return err
	}
	buffer := copyBuffers.Get().(*[copyBufferSize]byte)
	defer copyBuffers.Put(buffer)
	for {
		n, readErr := body.Read(buffer[:])
		if err := s.write(buffer[:n], readErr == nil); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

func (s *stream) write(p []byte, flush bool) (err error) {
	control := http.NewResponseController(s.w)
	if s.request.Shaped() { // a device that has stopped reading must not keep its flow's slot
		_ = control.SetWriteDeadline(time.Now().Add(s.relay.IdleTimeout)) // HTTP/2 supports deadlines
		defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	}
	if len(p) > 0 {
		_, err = s.w.Write(p)
	}
	if err == nil && flush {
		err = control.Flush()
	}
	return err
}

func (s *stream) setTrailer(trailer http.Header) {
	for name, values := range trailer {
		// A field that was only announced has no values. Copying it would wipe out a status, and leave the stream with no end.
		if len(values) > 0 {
			s.w.Header()[http.TrailerPrefix+name] = values
		}
	}
}
