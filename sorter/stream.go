package sorter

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
)

// A stream is one request on an HTTP/2 connection. Unless it is a gRPC call, it goes on as HTTP/1.1.
type stream struct {
	request
	w       http.ResponseWriter
	r       *http.Request
	arrived time.Time

	// unbounded is set once a call is being forwarded. It may then be silent, and go on, for as long
	// as both ends like.
	unbounded bool
	read      int64
	readErr   error
}

func serveStream(s *Sorter, w http.ResponseWriter, r *http.Request) {
	c := &stream{w: w, r: r, arrived: time.Now()}
	c.sorter, c.device = s, c
	c.peer = r.Context().Value(peerKey{}).(*peer)
	r.Header.Del("Proxy-Authorization")
	c.body = body{request: &c.request, size: r.ContentLength, rest: c}
	if kind, ok := strings.CutPrefix(r.Header.Get("Content-Type"), "application/grpc"); ok && !strings.HasPrefix(kind, "-web") {
		c.device, c.protocol, c.body.size = &call{stream: c}, shelf.GRPC, wire.Chunked
	} else {
		r.Header.Del("Te")
	}
	h := w.Header()
	h["Date"], h["Content-Length"], h["Content-Type"] = nil, nil, nil // or net/http would invent them
	// HTTP/2 allows in these what would end them in HTTP/1.1.
	if r.ProtoMajor != 2 || strings.ContainsAny(r.Method+r.RequestURI+r.Host, " \t") || !httpguts.ValidHeaderFieldName(r.Method) {
		c.device.refuse(refusal{http.StatusBadRequest, "the request is malformed"})
		return
	}

	c.lines = fmt.Appendf(make([]byte, 0, 512), "%s %s HTTP/1.1\r\n", r.Method, r.RequestURI)
	c.lines = c.lines.Add("Host", r.Host)
	for name, values := range r.Header {
		if name == "Host" || name == "Content-Length" { // the length that counts is the one that net/http enforces
			continue
		}
		for _, value := range values {
			c.lines = c.lines.Add(name, value)
		}
	}
	c.sort()
}

func (c *stream) Read(p []byte) (int, error) {
	n, err := c.readBody(p)
	if c.passed != nil {
		c.passed.Add(int64(n))
	}
	return n, err
}

func (c *stream) readBody(p []byte) (int, error) {
	if c.unbounded {
		return c.r.Body.Read(p)
	}
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(c.sorter.ReadTimeout)) // HTTP/2 supports it
	n, err := c.r.Body.Read(p)
	_ = control.SetReadDeadline(time.Time{})
	c.read += int64(n)
	if c.read > c.sorter.MaxBody {
		n, err = 0, wire.ErrBodyTooLarge
	}
	if !errors.Is(err, io.EOF) {
		c.readErr = err
	}
	return n, err
}

func (c *stream) present() bool        { return c.r.Context().Err() == nil }
func (c *stream) confirmPresent() bool { return c.present() }
func (c *stream) bodyErr() error       { return c.readErr }
func (*stream) invite()                {}

func (c *stream) refuse(r refusal) {
	c.sorter.Refused(r.status)
	c.answer(r.answer())
}

func (c *stream) answer(a answer) {
	for name, value := range a.fields(&c.request) {
		c.w.Header().Add(name, value)
	}
	c.w.WriteHeader(a.status)
	_, _ = c.w.Write(a.body) // fails only if the device has left
}

func (*stream) reset() {
	panic(http.ErrAbortHandler) // net/http's way to reset one stream
}

func (c *stream) forward(to *upstream.Pool, others int64, done func(Result)) {
	out, began := c.upstreamRequest(others), time.Now()
	out.Wanted, out.Abort = c.present, func() { _ = c.r.Body.Close() }
	x, err := to.Do(&out)
	if err != nil {
		c.unanswered(err, began, done)
		return
	}
	status, body := x.Answer.Status, &x.Conn().Body
	for name, value := range x.Answer.Lines.Fields() {
		c.w.Header().Add(string(name), string(value))
	}
	c.w.WriteHeader(status)
	err = c.copyBody(body)
	c.setTrailer(body.Trailer)
	done(answered(status, began, x.Close()))
	if err != nil {
		c.reset() // so that the device does not take part of an answer for all of it
	}
}

var relayBuffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// copyBody passes on the head at once, and the body as it comes.
func (c *stream) copyBody(body io.Reader) error {
	buffer := relayBuffers.Get().(*[16 << 10]byte)
	defer relayBuffers.Put(buffer)
	for n, err := 0, error(nil); ; n, err = body.Read(buffer[:]) {
		if gone := c.write(buffer[:n], err == nil); gone != nil || errors.Is(err, io.EOF) {
			return gone
		} else if err != nil {
			return err
		}
	}
}

func (c *stream) write(p []byte, flush bool) (err error) {
	control := http.NewResponseController(c.w)
	if len(c.id) > 0 { // a device that has stopped reading must not keep its flow's slot
		_ = control.SetWriteDeadline(time.Now().Add(c.sorter.IdleTimeout)) // HTTP/2 supports it
		defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	}
	if len(p) > 0 {
		_, err = c.w.Write(p)
	}
	if err == nil && flush {
		err = control.Flush()
	}
	return err
}

func (c *stream) setTrailer(trailer http.Header) {
	for name, values := range trailer {
		if len(values) > 0 { // not just announced, which would wipe out a status, and leave the stream with no end
			c.w.Header()[http.TrailerPrefix+name] = values
		}
	}
}
