package grpcrig

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/simdc/deviceflow/internal/rig"
)

// A Call is one call as the server sees it.
type Call struct {
	grpc.ServerStream
	Method   string
	Metadata metadata.MD
	// Timeout is the time that the call had left when it arrived, or zero if it has no deadline.
	Timeout time.Duration

	server *Server
	heard  []string // guarded by server.mu
}

// Get returns the values of a metadata key, joined by commas.
func (c *Call) Get(key string) string { return strings.Join(c.Metadata.Get(key), ",") }

// ID returns the call's x-deviceflow-id.
func (c *Call) ID() string { return c.Get("x-deviceflow-id") }

// Recv reads the next message. After the last, it returns io.EOF.
func (c *Call) Recv() (message string, err error) {
	if err = c.RecvMsg(&message); err == nil {
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		c.heard = append(c.heard, message)
	}
	return message, err
}

// Each calls do with every message until the client has finished, or there is an error.
func (c *Call) Each(do func(message string) error) error {
	for {
		message, err := c.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = do(message)
		}
		if err != nil {
			return err
		}
	}
}

// Heard returns the messages that the handler has read so far.
func (c *Call) Heard() []string {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	return slices.Clone(c.heard)
}

// A Handler serves one call of any kind, and returns its status.
type Handler func(*Call) error

// Echo sends back each message as it comes.
func Echo(c *Call) error { return c.Each(func(message string) error { return c.SendMsg(message) }) }

// A Server takes calls of any method, and records each before it handles it.
type Server struct {
	Address string // host:port
	URL     string
	// Stop breaks off all calls and connections, as the end of the test otherwise does.
	Stop func()

	t       testing.TB
	mu      sync.Mutex
	handler Handler
	calls   []*Call
}

// NewServer starts a server whose handler is [Echo]. With a nil config it speaks no TLS.
func NewServer(t testing.TB, config *tls.Config, more ...grpc.ServerOption) *Server {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: l.Addr().String(), URL: "grpc://" + l.Addr().String(), t: t, handler: Echo}
	options := []grpc.ServerOption{
		grpc.ForceServerCodec(raw{}), grpc.UnknownServiceHandler(s.serve), grpc.MaxRecvMsgSize(maxMessage), grpc.WaitForHandlers(true),
	}
	if config != nil {
		s.URL = "grpcs://" + s.Address
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	server := grpc.NewServer(append(options, more...)...)
	go func() { _ = server.Serve(l) }() // it ends with Stop
	s.Stop = server.Stop
	t.Cleanup(s.Stop)
	return s
}

func (s *Server) serve(_ any, stream grpc.ServerStream) error {
	c := &Call{ServerStream: stream, server: s}
	c.Method, _ = grpc.MethodFromServerStream(stream)
	c.Metadata, _ = metadata.FromIncomingContext(stream.Context())
	if deadline, ok := stream.Context().Deadline(); ok {
		c.Timeout = time.Until(deadline)
	}
	s.mu.Lock()
	s.calls = append(s.calls, c)
	handle := s.handler
	s.mu.Unlock()
	return handle(c)
}

// Handle sets how calls are served from now on.
func (s *Server) Handle(h Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = h
}

// Calls returns the calls so far, in the order in which they began.
func (s *Server) Calls() []*Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Await waits until at least n calls have begun, and returns all so far.
func (s *Server) Await(n int) []*Call {
	s.t.Helper()
	rig.Until(s.t, "the server has its calls", func() bool { return len(s.Calls()) >= n })
	return s.Calls()
}

// Want checks that the calls so far have exactly these bodies, in any order. A body is a call's
// messages, joined by "+".
func (s *Server) Want(bodies ...string) {
	s.t.Helper()
	var got []string
	for _, c := range s.Calls() {
		got = append(got, strings.Join(c.Heard(), "+"))
	}
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(bodies)); !slices.Equal(got, want) {
		s.t.Errorf("the server has the calls %.60q, want %.60q", got, want)
	}
}

// Refusing returns a grpc:// URL at which connections are refused.
func Refusing(t testing.TB) string {
	t.Helper()
	return "grpc" + strings.TrimPrefix(rig.Refusing(t), "http")
}
