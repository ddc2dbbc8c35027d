package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// Call begins a gRPC call, and returns once the upstream has sent its metadata or its status.
// The request's Rest may go on being read until Abort is called. The call lasts as long as ctx, and
// the request's Timeout does not apply. Close the answer's body.
func (p *Pool) Call(ctx context.Context, r *Request) (*http.Response, error) {
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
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

	// A connection may be told to go away between its reservation and its use.
	for tries := 1; ; tries++ {
		c, err := connect(p, r, p.reserve)
		if err != nil {
			return nil, err
		}
		try := *call
		try.Body = &callBody{Reader: cmp.Or[io.Reader](r.Rest, bytes.NewReader(r.Body)), abort: r.Abort, sent: &sent}
		answer, err := c.RoundTrip(&try)
		if err == nil || sent.Load() || ctx.Err() != nil || tries == 5 {
			return answer, err
		}
	}
}

// A callBody must be able to stop a read that is under way. Otherwise a server that ends a stream
// first would hang it, since closing the answer waits for the request's reader.
type callBody struct {
	io.Reader
	abort  func()
	sent   *atomic.Bool // the headers; until then the body is untouched, and may be needed for another try
	closed atomic.Bool
}

func (b *callBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, net.ErrClosed
	}
	return b.Reader.Read(p)
}

func (b *callBody) Close() error {
	b.closed.Store(true)
	if b.abort != nil && b.sent.Load() {
		b.abort()
	}
	return nil
}

// A greeting tells when net/http has dealt with the first that a server sends, which is its settings.
// Until then a connection would take more calls than the server allows.
type greeting struct {
	net.Conn
	reads int
	over  chan struct{}
	wrong error // set before over is closed, if the server speaks another protocol
}

func (g *greeting) Read(p []byte) (int, error) {
	g.reads++
	if g.reads == 2 {
		close(g.over)
	}
	n, err := g.Conn.Read(p)
	if g.reads == 1 && bytes.HasPrefix(p[:n], []byte("HTTP/1")) {
		g.wrong = errors.New("the upstream answers in HTTP/1, not gRPC; its URL must begin with http:// or https://")
		n, err = 0, g.wrong
	}
	if err != nil && g.reads == 1 {
		g.reads++
		close(g.over)
	}
	return n, err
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

	c, err := p.dialShared(e)
	if err == nil {
		e.shared = append(e.shared, c)
		err = c.Reserve()
	}
	if err != nil {
		e.failure, e.failedAt = err, time.Now()
	}
	return c, err
}

func (p *Pool) dialShared(e *endpoint) (*http.ClientConn, error) {
	socket, release, err := p.dial(e.hostPort, 0, "h2")
	if err != nil {
		return nil, err
	}
	g := &greeting{Conn: wire.NewConn(socket).Multiplex(release), over: make(chan struct{})}
	transport := &http.Transport{
		Protocols: wire.PlainHTTP2(), HTTP2: wire.HTTP2Config(), DisableCompression: true, IdleConnTimeout: time.Minute,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return g, nil },
	}
	ctx, cancel := context.WithTimeoutCause(p.closing, dialTimeout, errors.New("the upstream does not answer in HTTP/2"))
	defer cancel()
	c, err := transport.NewClientConn(ctx, "http", e.hostPort)
	if err == nil {
		select {
		case <-g.over:
			if g.wrong == nil {
				return c, nil
			}
			err = g.wrong
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return nil, errors.Join(err, g.Close())
}

func (e *endpoint) closeShared() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.shared {
		_ = c.Close() // its calls are to be broken off
	}
}

// calling reports whether a call is under way, or waits for a connection.
func (e *endpoint) calling() bool {
	if !e.mu.TryLock() {
		return true
	}
	defer e.mu.Unlock()
	return slices.ContainsFunc(e.shared, func(c *http.ClientConn) bool { return c.InFlight() > 0 })
}
