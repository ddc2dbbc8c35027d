package rig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// Script starts a server that calls serve for each connection and then closes it, and returns its URL.
// If serve waits for anything but its connection, it must give up when t.Context ends.
func Script(t testing.TB, serve func(*Conn)) string {
	t.Helper()
	l := listen(t)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := l.Accept()
			if err != nil {
				return
			}
			c := newConn(socket)
			running.Go(func() {
				defer c.Close()
				defer context.AfterFunc(t.Context(), c.Close)()
				serve(c)
			})
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		running.Wait()
	})
	return "http://" + l.Addr().String()
}

// Refusing returns a URL at which connections are refused. The port of a closed listener would not
// do, because another test or program could take it. The URL has the local port of an open connection instead.
func Refusing(t testing.TB) string {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	c, err := dialer.Dial("tcp", listen(t).Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return "http://" + c.LocalAddr().String()
}

// A Handler answers one whole request on its connection.
type Handler func(*Conn, *Message)

// Says returns a handler that sends text, such as an [Answer].
func Says(text string) Handler { return func(c *Conn, _ *Message) { _ = c.Send(text) } }

// Echo answers 200 with the request's body.
func Echo(c *Conn, request *Message) { _ = c.Send(Answer(http.StatusOK, request.Body)) }

// An Upstream is a cloud service that records every whole request before it answers.
type Upstream struct {
	URL string

	t        testing.TB
	mu       sync.Mutex
	handler  Handler
	received []*Message
	conns    []*Conn
}

// NewUpstream starts an upstream whose handler is [Echo].
func NewUpstream(t testing.TB) *Upstream {
	t.Helper()
	u := &Upstream{t: t, handler: Echo}
	u.URL = Script(t, u.serve)
	return u
}

func (u *Upstream) serve(c *Conn) {
	u.mu.Lock()
	u.conns = append(u.conns, c)
	u.mu.Unlock()
	for {
		request, err := c.ReadMessage()
		if err != nil {
			return
		}
		if strings.HasPrefix(request.Head, "PRI * HTTP/2.0") { // to a server of HTTP/1.1, the preface of HTTP/2 is no request
			_ = c.Send(Answer(http.StatusHTTPVersionNotSupported, ""))
			return
		}
		u.mu.Lock()
		u.received = append(u.received, request)
		handle := u.handler
		u.mu.Unlock()
		handle(c, request)
	}
}

// Handle sets how requests are answered from now on.
func (u *Upstream) Handle(h Handler) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.handler = h
}

// Stall leaves requests unanswered until release is called, and then echoes them.
func (u *Upstream) Stall() (release func()) {
	stalled, release := context.WithCancel(u.t.Context())
	u.Handle(func(c *Conn, request *Message) {
		<-stalled.Done()
		Echo(c, request)
	})
	return release
}

// Connections returns every connection that the upstream has accepted, open or not.
func (u *Upstream) Connections() []*Conn {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.conns)
}

// Received returns the requests so far, in the order in which they arrived.
func (u *Upstream) Received() []*Message {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.received)
}

// Await waits for at least n requests, and returns all so far.
func (u *Upstream) Await(n int) []*Message {
	u.t.Helper()
	Eventually(u.t, func() error {
		if got := len(u.Received()); got < n {
			return fmt.Errorf("the upstream has %d requests, want %d", got, n)
		}
		return nil
	})
	return u.Received()
}

// Want checks that the requests so far have exactly these bodies, in any order.
func (u *Upstream) Want(bodies ...string) {
	u.t.Helper()
	var got []string
	for _, request := range u.Received() {
		got = append(got, request.Body)
	}
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(bodies)); !slices.Equal(got, want) {
		u.t.Errorf("the upstream has the bodies %.60q, want %.60q", got, want)
	}
}
