package h2

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/simdc/deviceflow/internal/wire"
)

func TestOnlyStreamsThatTheServerHasNotProcessedAreRefused(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := connect(t)
		refused, reset, kept, late := c.open(1), c.open(1), c.open(1), c.open(1)
		_ = c.WriteRSTStream(1, http2.ErrCodeRefusedStream)
		_ = c.WriteRSTStream(3, http2.ErrCodeInternal)
		_ = c.WriteGoAway(5, http2.ErrCodeNo, nil)
		equal(t, "REFUSED_STREAM", refused.failure(), ErrRefused)
		equal[error](t, "another reset", reset.failure(), ResetError{http2.ErrCodeInternal})
		equal(t, "the last stream before the GOAWAY", kept.failure(), nil)
		equal(t, "the first after it", late.failure(), ErrRefused)
		equal(t, "takes streams", c.takesStreams(), false)

		_ = c.socket.Close()
		equal(t, "a broken connection", kept.failure().Error(), "the connection was closed")
	})
}

func TestAClientKeepsToTheServersLimits(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := connect(t,
			http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2},
			http2.Setting{ID: http2.SettingInitialWindowSize, Val: 10},
			http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: 1000})
		c.open(100)
		equal(t, "bytes sent", c.heard().body[1], 10)
		_, err := c.conn.Open(&Message{Head: post("x-long", strings.Repeat("x", 1000))}, nil)
		equal[error](t, "a large head", err, HeadTooLargeError{1000})
		equal(t, "takes a second stream", c.takesStreams(), true)
		equal(t, "takes a third", c.takesStreams(), false)
	})
}

func TestNewStreamsAvoidAConnectionWhoseWindowStaysEmpty(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := connect(t)
		c.open(InitialWindow)
		equal(t, "takes streams at first", c.takesStreams(), true)
		time.Sleep(2 * stalledAfter)
		equal(t, "takes streams later", c.takesStreams(), false)
		_ = c.WriteWindowUpdate(0, 1)
		equal(t, "takes streams with new credit", c.takesStreams(), true)
	})
}

func TestInterimAnswersAreSkipped(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := connect(t)
		o := c.open(0)
		c.fields(1, fields(":status", "103"), false)
		c.fields(1, fields(":status", "200", "connection", "close"), true)
		equal(t, "error", o.failure(), nil)
		equal(t, "status", o.in.Head.Status(), 200)
		equal(t, "fields", len(o.in.Head), 1)
	})
}

func TestConnectExplainsAServerOfAnotherKind(t *testing.T) {
	for answer, want := range map[string]error{"HTTP/1.1 400 Bad Request\r\n\r\n": ErrHTTP1, "": context.DeadlineExceeded} {
		inBubble(t, func(t *testing.T) {
			p, w := newPeer(t)
			go func() { _, _ = io.Copy(p.socket, strings.NewReader(answer)) }()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			closed := make(chan struct{})
			_, err := Connect(ctx, w, func() { close(closed) })
			equal(t, "error", err, want)
			<-closed
		})
	}
}

func TestASilentConnectionIsAvoidedAndThenClosed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := connect(t)
		o := c.open(1)
		time.Sleep(4 * time.Second)
		equal(t, "pings after 4 s", c.heard().counts[http2.FramePing], 0)
		time.Sleep(5 * time.Second)
		equal(t, "pings after 9 s", c.heard().counts[http2.FramePing], 1)
		equal(t, "takes streams", c.takesStreams(), false)
		time.Sleep(15 * time.Second)
		equal(t, "error after 24 s", o.failure(), nil)
		time.Sleep(6 * time.Second)
		equal(t, "silent after 30 s", errors.Is(o.failure(), ErrSilent), true)
	})
}

func TestSilenceIsFoundLongAfterTheLastAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		then   func(connected)
		within time.Duration
	}{
		"by a new stream": {func(c connected) { c.open(1) }, 30 * time.Second},
		"with no traffic": {func(connected) {}, 6 * time.Minute},
	} {
		inBubble(t, func(t *testing.T) {
			c := connect(t)
			o := c.open(1)
			time.Sleep(10 * time.Second)
			_ = c.WritePing(true, [8]byte{})
			time.Sleep(time.Minute)
			equal(t, name+": error while the server lives", o.failure(), nil)
			test.then(c)
			time.Sleep(test.within)
			equal(t, name+": silent", errors.Is(o.failure(), ErrSilent), true)
		})
	}
}

func TestAConnectionWithoutStreamsIsClosedAndNeverPinged(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := connect(t)
		time.Sleep(55 * time.Second)
		equal(t, "closed early", c.heard().closed, false)
		time.Sleep(15 * time.Second)
		equal(t, "closed", c.heard().closed, true)
		equal(t, "pings", c.heard().counts[http2.FramePing], 0)
	})
}

// With its default policy, a gRPC server hangs up at the third ping that comes too early.
func TestGRPCsServerToleratesThePings(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		listener := make(pipeListener, 1)
		listener <- theirs
		server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
			if method, _ := grpc.MethodFromServerStream(call); method == "/a.B/Speak" {
				_ = call.SendHeader(metadata.MD{})
			}
			<-call.Context().Done()
			return nil
		}))
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		conn, err := Connect(t.Context(), wire.NewConn(ours), func() {})
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Abort()

		call := func(method string) *Stream {
			head := fields(":method", "POST", ":scheme", "http", ":authority", "a", ":path", method, "content-type", "application/grpc")
			s, _ := conn.Open(&Message{Head: head}, new(owner)) // a connection that cannot be pinged may refuse
			return s
		}
		first := call("/a.B/Wait")
		for i := range 100 {
			time.Sleep(time.Duration(i*i%97) * time.Second)
			if i%25 == 24 {
				call("/a.B/Speak")
			} else {
				call("/a.B/Wait")
			}
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		equal(t, "the first stream's error", first.Err(), nil)
		conn.mu.Lock()
		defer conn.mu.Unlock()
		equal(t, "pings go on", time.Since(conn.client.keepalive.lastPing) < 2*slowPingGap, true)
	})
}

// A pipeListener accepts the connections that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if c, open := <-l; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (pipeListener) Addr() net.Addr { return new(net.TCPAddr) }
