package grpcrig

import (
	"compress/zlib"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/simdc/deviceflow/internal/rig"
)

// A Client is one connection, and the context and options of the calls that it makes.
type Client struct {
	t       testing.TB
	conn    *grpc.ClientConn
	ctx     context.Context
	options []grpc.CallOption
}

// Dial returns a client whose calls give up after [rig.Patience]. With a nil config it speaks no TLS.
func Dial(t testing.TB, address string, config *tls.Config) Client {
	t.Helper()
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(raw{}), grpc.MaxCallRecvMsgSize(maxMessage)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return Client{t: t, conn: conn, ctx: t.Context()}
}

// In returns a client on the same connection whose calls have this context.
func (c Client) In(ctx context.Context) Client {
	c.ctx = ctx
	return c
}

// With returns a client on the same connection whose calls have more metadata, given as keys and values.
func (c Client) With(pairs ...string) Client {
	return c.In(metadata.AppendToOutgoingContext(c.ctx, pairs...))
}

// Gzip returns a client on the same connection that compresses its messages.
func (c Client) Gzip() Client {
	c.options = append(slices.Clip(c.options), grpc.UseCompressor("gzip"))
	return c
}

// Deflate is Gzip with the other compression that gRPC's C core offers.
func (c Client) Deflate() Client {
	c.options = append(slices.Clip(c.options), grpc.UseCompressor(deflate{}.Name()))
	return c
}

type deflate struct{}

func init() { encoding.RegisterCompressor(deflate{}) }

func (deflate) Name() string                                 { return "deflate" }
func (deflate) Compress(w io.Writer) (io.WriteCloser, error) { return zlib.NewWriter(w), nil }
func (deflate) Decompress(r io.Reader) (io.Reader, error)    { return zlib.NewReader(r) }

// A Result is all that a client learns from a call.
type Result struct {
	Status          *status.Status
	Header, Trailer metadata.MD
	Messages        []string
}

// Body returns the messages, joined by "+".
func (r Result) Body() string { return strings.Join(r.Messages, "+") }

// Dropped reports whether the proxy marked the call as dropped.
func (r Result) Dropped() bool {
	return slices.Contains(metadata.Join(r.Header, r.Trailer).Get("x-deviceflow-dropped"), "true")
}

// Try makes a unary call. Any goroutine may use it.
func (c Client) Try(method, message string) (r Result) {
	ctx, cancel := c.limitedContext()
	defer cancel()
	var answer string
	err := c.conn.Invoke(ctx, method, message, &answer, append(slices.Clip(c.options), grpc.Header(&r.Header), grpc.Trailer(&r.Trailer))...)
	r.Status = status.Convert(err)
	if err == nil {
		r.Messages = []string{answer}
	}
	return r
}

// limitedContext returns a context that is cancelled after [rig.Patience]. It has no deadline, since gRPC would send that to the server.
func (c Client) limitedContext() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.ctx)
	timer := time.AfterFunc(rig.Patience, cancel)
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

// Call makes a unary call that must end with the given code.
func (c Client) Call(method, message string, code codes.Code) Result {
	c.t.Helper()
	return want(c.t, c.Try(method, message), code)
}

func want(t testing.TB, r Result, code codes.Code) Result {
	t.Helper()
	if r.Status.Code() != code {
		t.Fatalf("the call ended with %v %q, want %v", r.Status.Code(), r.Status.Message(), code)
	}
	return r
}

// A Stream is a call under way. On the wire the four kinds differ only in how many messages each side sends.
type Stream struct {
	grpc.ClientStream
	Cancel func()

	t testing.TB
}

// Open begins a call, and sends nothing but its metadata.
func (c Client) Open(method string) *Stream {
	c.t.Helper()
	ctx, cancel := c.limitedContext()
	c.t.Cleanup(cancel)
	stream, err := c.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method, c.options...)
	if err != nil {
		c.t.Fatalf("open %s: %v", method, err)
	}
	return &Stream{ClientStream: stream, Cancel: cancel, t: c.t}
}

// Start begins a call, sends all its messages, and does not wait for the answer. Only the last message
// may be large, since the next waits until the peer has taken most of it.
func (c Client) Start(method string, messages ...string) *Stream {
	c.t.Helper()
	s := c.Open(method).Say(messages...)
	_ = s.CloseSend() // it never fails
	return s
}

// Say sends messages, and returns s. If the call has ended, End says how.
func (s *Stream) Say(messages ...string) *Stream {
	s.t.Helper()
	for _, message := range messages {
		if err := s.SendMsg(message); err != nil && !errors.Is(err, io.EOF) {
			s.t.Fatalf("send %.60q: %v", message, err)
		}
	}
	return s
}

// Hear reads the next message, which must equal the given message, and returns s.
func (s *Stream) Hear(message string) *Stream {
	s.t.Helper()
	var got string
	if err := s.RecvMsg(&got); err != nil || got != message {
		s.t.Fatalf("heard %.60q (error: %v), want %.60q", got, err, message)
	}
	return s
}

// Wait reads to the end of the call, and leaves the client's side as it is.
func (s *Stream) Wait() (r Result) {
	for {
		var message string
		err := s.RecvMsg(&message)
		if err == nil {
			r.Messages = append(r.Messages, message)
			continue
		}
		if !errors.Is(err, io.EOF) {
			r.Status = status.Convert(err)
		}
		r.Header, _ = s.Header() // Status has the error
		r.Trailer = s.Trailer()
		return r
	}
}

// End waits for the end of a call, which must have the given code.
func (s *Stream) End(code codes.Code) Result {
	s.t.Helper()
	return want(s.t, s.Wait(), code)
}

// Finish closes the client's side, and then calls End.
func (s *Stream) Finish(code codes.Code) Result {
	s.t.Helper()
	_ = s.CloseSend() // it never fails
	return s.End(code)
}
