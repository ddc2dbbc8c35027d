package upstream

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// Call begins a gRPC call, and returns once the upstream has sent its metadata or its status.
// The request's Rest may go on being read until Abort is called. The call lasts as long as ctx, and
// the request's Timeout does not apply. Close the answer's body.
func (p *Pool) Call(ctx context.Context, r *Request) (*http.Response, error) {
	method, target := r.Lines.Request()
	call := (&http.Request{
		Method: string(method), URL: &url.URL{Scheme: "http", Opaque: string(target)},
		Header: http.Header{"User-Agent": nil}, ContentLength: -1,
	}).WithContext(ctx)
	if p.address.Secure() {
		call.URL.Scheme = "https"
	}
	for name, value := range r.Lines.Fields() {
		call.Header.Add(string(name), string(value))
	}
	if len(r.ID) > 0 {
		call.Header.Set(IDHeader, string(r.ID))
	}
	call.URL.Host = cmp.Or(p.address.Host, call.Header.Get("Host"), p.endpoints[0].hostPort)
	call.Body = callBody{cmp.Or[io.Reader](r.Rest, bytes.NewReader(r.Body)), r.Abort}

	c, err := connect(p, r, p.reserve)
	if err != nil {
		return nil, err
	}
	return c.RoundTrip(call)
}

// A callBody must be able to stop a read that is under way. Otherwise a server that ends a stream
// first would hang it, since closing the answer waits for the request's reader.
type callBody struct {
	io.Reader
	abort func()
}

func (b callBody) Close() error {
	if b.abort != nil {
		b.abort()
	}
	return nil
}

// reserve returns a connection that has room for one more call.
func (p *Pool) reserve(e *endpoint, _ *Request) (*http.ClientConn, error) {
	asked := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.shared = slices.DeleteFunc(e.shared, func(c *http.ClientConn) bool { return c.Err() != nil })
	for _, c := range e.shared {
		if c.Reserve() == nil {
			return c, nil
		}
	}
	if e.failedAt.After(asked) {
		return nil, e.failure // of the dial that this call waited for
	}

	transport := &http.Transport{
		Protocols: wire.PlainHTTP2(), HTTP2: wire.HTTP2Config(), DisableCompression: true, IdleConnTimeout: time.Minute,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			socket, release, err := p.dial(e.hostPort, 0, "h2")
			if err != nil {
				return nil, err
			}
			return wire.NewConn(socket).Multiplex(release), nil
		},
	}
	c, err := transport.NewClientConn(p.closing, "http", e.hostPort)
	if err != nil {
		e.failure, e.failedAt = err, time.Now()
		return nil, err
	}
	e.shared = append(e.shared, c)
	return c, c.Reserve()
}

func (e *endpoint) closeShared() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.shared {
		_ = c.Close() // its calls are to be broken off
	}
}

// A Code is a gRPC status.
type Code int

// The codes that the proxy gives or acts on.
const (
	OK                Code = 0
	Unknown           Code = 2
	InvalidArgument   Code = 3
	DeadlineExceeded  Code = 4
	ResourceExhausted Code = 8
	Aborted           Code = 10
	Unimplemented     Code = 12
	Unavailable       Code = 14
)

var codeNames = strings.Fields(`OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS
	PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE
	DATA_LOSS UNAUTHENTICATED`)

func (c Code) String() string {
	if c < 0 || int(c) >= len(codeNames) {
		return strconv.Itoa(int(c))
	}
	return codeNames[c]
}

// ParseCode reads a code's name, in any letter case.
func ParseCode(name string) (Code, bool) {
	i := slices.Index(codeNames, strings.ToUpper(name))
	return Code(i), i >= 0
}

// callResult says how a call whose answer has been read to its end went.
func callResult(answer *http.Response) Result {
	r, final := Result{Status: answer.StatusCode}, answer.Trailer
	if answer.Header.Get("Grpc-Status") != "" {
		final = answer.Header
	}
	number, err := strconv.Atoi(final.Get("Grpc-Status"))
	code := Code(number)
	switch {
	case err != nil:
		r.Err, r.Retry = fmt.Errorf("the answer has HTTP status %d and no gRPC status", r.Status), retryable(r.Status)
	case code == OK:
		r.Accepted = true
	default:
		// A message that is too large shares its code with a server that is too busy.
		tooLarge := strings.Contains(final.Get("Grpc-Message"), "larger than max")
		r.Err = fmt.Errorf("gRPC status %v", code)
		r.Retry = code == Unavailable || code == DeadlineExceeded || code == ResourceExhausted && !tooLarge
	}
	return r
}
