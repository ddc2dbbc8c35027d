package upstream_test

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

// The names in callLines have capitals, as those of the calls that earlier versions stored do.
const (
	callLines  = "POST /a.B/C HTTP/1.1\r\nContent-Type: application/grpc\r\nTe: trailers\r\n"
	plainLines = "POST /upload HTTP/1.1\r\nContent-Type: text/plain\r\n"
	oneMessage = "\x00\x00\x00\x00\x01a"
)

func poolFor(t *testing.T, url string) *upstream.Pool {
	t.Helper()
	address, err := upstream.Parse(url)
	if err != nil {
		t.Fatal(err)
	}
	pool := upstream.NewPool(address, nil)
	t.Cleanup(pool.Close)
	return pool
}

// A framedCall is what a frameServer has seen of a call that has ended in a DATA frame.
type framedCall struct {
	socket    net.Conn
	body      string
	lastFrame int // bytes
}

// A frameServer shows the frames that real servers hide. It turns away the first calls on each connection, and accepts the others.
type frameServer struct {
	refusals int
	calls    chan framedCall
}

func startFrameServer(t *testing.T, refusals int) (*upstream.Pool, <-chan framedCall) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	s := frameServer{refusals: refusals, calls: make(chan framedCall, 10)}
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go s.serve(socket)
		}
	}()
	return poolFor(t, "grpc://"+listener.Addr().String()), s.calls
}

// serve takes one call at a time, until the client hangs up.
func (s frameServer) serve(socket net.Conn) {
	defer func() { _ = socket.Close() }()
	_, _ = io.CopyN(io.Discard, socket, int64(len(http2.ClientPreface)))
	framer := http2.NewFramer(socket, socket)
	_ = framer.WriteSettings()
	var head strings.Builder
	encoder := hpack.NewEncoder(&head)
	_ = encoder.WriteField(hpack.HeaderField{Name: ":status", Value: "200"})
	_ = encoder.WriteField(hpack.HeaderField{Name: "grpc-status", Value: "0"})

	var body []byte
	for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
		data, isData := frame.(*http2.DataFrame)
		if !isData {
			continue
		}
		body = append(body, data.Data()...)
		if !data.StreamEnded() {
			continue
		}
		s.calls <- framedCall{socket, string(body), len(data.Data())}
		body = nil
		if s.refusals > 0 {
			s.refusals--
			_ = framer.WriteRSTStream(data.StreamID, http2.ErrCodeRefusedStream)
			continue
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{
			StreamID: data.StreamID, BlockFragment: []byte(head.String()), EndHeaders: true, EndStream: true,
		})
	}
}

func mustDeliver(t *testing.T, pool *upstream.Pool, lines, body string) {
	t.Helper()
	r := &upstream.Request{Lines: wire.Lines(lines), Rest: strings.NewReader(body), Size: int64(len(body)), Timeout: 10 * time.Second}
	if result := pool.Deliver(r); !result.Accepted {
		t.Fatalf("the result is %+v", result)
	}
}

func TestARefusedCallIsSentAgainWhole(t *testing.T) {
	pool, calls := startFrameServer(t, 2)
	body := strings.Repeat("abc", 7000)
	mustDeliver(t, pool, callLines, body)
	if len(calls) != 3 {
		t.Fatalf("the call was sent %d times", len(calls))
	}
	for range 3 {
		if got := (<-calls).body; got != body {
			t.Errorf("a try has another body, of %d bytes", len(got))
		}
	}
}

func TestACallEndsInADataFrameThatHasItsLastBytes(t *testing.T) {
	pool, calls := startFrameServer(t, 0)
	for _, body := range []string{"", oneMessage} {
		mustDeliver(t, pool, callLines, body)
		if got := (<-calls).lastFrame; got != len(body) {
			t.Errorf("the last frame has %d of %d bytes", got, len(body))
		}
	}
}

func TestALargeHeadSharesNoConnectionWithOrdinaryCalls(t *testing.T) {
	pool, calls := startFrameServer(t, 0)
	var sockets []net.Conn
	for _, lines := range []string{callLines, callLines + "X-Long: " + strings.Repeat("x", 9000) + "\r\n", callLines} {
		mustDeliver(t, pool, lines, oneMessage)
		sockets = append(sockets, (<-calls).socket)
	}
	if sockets[0] != sockets[2] || slices.Index(sockets, sockets[1]) != 1 {
		t.Errorf("the connections are %v", sockets)
	}
}

// A trailedSource is a body with a trailer.
type trailedSource struct{ io.Reader }

func (trailedSource) Trailer() http.Header { return http.Header{"X-Sum": {"1"}} }

func TestARequestsTrailerEndsNoOtherCall(t *testing.T) {
	server := grpcrig.NewServer(t, nil)
	waiting, finish := make(chan struct{}), make(chan struct{})
	server.Handle(func(c *grpcrig.Call) error {
		return c.Each(func(message string) error {
			if message == "w" {
				close(waiting)
				<-finish
			}
			return nil
		})
	})
	pool := poolFor(t, server.URL)
	other := make(chan upstream.Result)
	go func() {
		other <- pool.Deliver(&upstream.Request{Lines: wire.Lines(callLines), Body: []byte("\x00\x00\x00\x00\x01w"), Timeout: time.Minute})
	}()
	<-waiting

	for _, lines := range []string{plainLines, plainLines, callLines} {
		body := new(wire.Body)
		body.BeginFrom(trailedSource{strings.NewReader(oneMessage)}, wire.Chunked)
		result := pool.Deliver(&upstream.Request{Lines: wire.Lines(lines), Rest: body, Size: wire.Chunked, Timeout: time.Minute})
		if result.Accepted != (lines == callLines) {
			t.Errorf("the result of %q is %+v", lines, result)
		}
	}
	close(finish)
	if result := <-other; !result.Accepted {
		t.Errorf("the other call's result is %+v", result)
	}
}
