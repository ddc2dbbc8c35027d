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
	call := p.newCall(ctx, r)

	// A connection may be told to go away between its reservation and its use.
	const maxTries = 5
	for tries := 1; ; tries++ {
		c, err := connect(p, r, p.reserve)
		if err != nil {
			return nil, err
		}
		try := *call
		try.Body = &callBody{Reader: r.bodyReader(), abort: r.Abort, sent: &sent}
		answer, err := c.RoundTrip(&try)
		if err == nil || sent.Load() || ctx.Err() != nil || tries == maxTries {
			return answer, err
		}
	}
}

// newCall returns r as a request for net/http, without its body.
func (p *Pool) newCall(ctx context.Context, r *Request) *http.Request {
	method, target := r.Lines.Request()
	call := (&http.Request{
		Method:        string(method),
		URL:           &url.URL{Scheme: "http", Opaque: string(target)},
		Header:        http.Header{"User-Agent": nil}, // otherwise net/http would add its own
		ContentLength: -1,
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
	deviceHost := call.Header.Get("Host")
	call.URL.Host = cmp.Or(p.address.Host, deviceHost, p.endpoints[0].hostPort)
	return call
}

// A callBody is the body of a call. Closing it stops a read that is under way. Otherwise a server that ends a stream
// first would hang the call, since closing the answer waits for the request's reader.
type callBody struct {
	io.Reader
	abort func()
	// sent says that the call's headers have been written. Until then the body is untouched, and another try may need it.
	sent   *atomic.Bool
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

// A settingsWatcher is a connection that shows when net/http has dealt with the server's settings, which are the first
// thing that a server sends. Until then the connection would take more calls than the server allows.
type settingsWatcher struct {
	net.Conn
	reads int
	// settled is closed when the second read begins, or the first has failed.
	settled chan struct{}
	// protocolErr is set before settled is closed, if the server speaks another protocol.
	protocolErr error
}

func (w *settingsWatcher) Read(p []byte) (int, error) {
	w.reads++
	if w.reads == 2 {
		close(w.settled)
	}
	n, err := w.Conn.Read(p)
	if w.reads == 1 && bytes.HasPrefix(p[:n], []byte("HTTP/1")) {
		w.protocolErr = errors.New("the upstream answers in HTTP/1, not gRPC; its URL must begin with http:// or https://")
		n, err = 0, w.protocolErr
	}
	if err != nil && w.reads == 1 {
		w.reads = 2 // so that no later read closes the channel again
		close(w.settled)
	}
	return n, err
}

// reserve returns a connection that has room for one more call.
func (p *Pool) reserve(e *endpoint) (*http.ClientConn, error) {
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
		return nil, e.failure // this call has waited for the dial that failed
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

// dialShared opens an HTTP/2 connection, and waits for the server's settings.
func (p *Pool) dialShared(e *endpoint) (*http.ClientConn, error) {
	socket, release, err := p.dial(e.hostPort, 0, "h2")
	if err != nil {
		return nil, err
	}
	w := &settingsWatcher{Conn: wire.NewConn(socket).Multiplex(release), settled: make(chan struct{})}
	transport := &http.Transport{
		Protocols: wire.PlainHTTP2(), HTTP2: wire.HTTP2Config(), DisableCompression: true, IdleConnTimeout: time.Minute,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return w, nil },
	}
	ctx, cancel := context.WithTimeoutCause(p.closing, dialTimeout, errors.New("the upstream does not answer in HTTP/2"))
	defer cancel()
	c, err := transport.NewClientConn(ctx, "http", e.hostPort)
	if err == nil {
		select {
		case <-w.settled:
			if w.protocolErr == nil {
				return c, nil
			}
			err = w.protocolErr
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return nil, errors.Join(err, w.Close())
}

func (e *endpoint) closeShared() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.shared {
		_ = c.Close() // this breaks off its calls, as intended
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
