//go:build linux

package soak

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/simdc/deviceflow/internal/rig"
)

type health int32

const (
	healthy health = iota
	closed
	busy
	slow
	resetting
)

// cycle ends with a calm in which every back-off runs out, so that the gauges come down to their floors.
var cycle = []health{healthy, closed, healthy, busy, slow, healthy, resetting, healthy, healthy, healthy}

const busyText = "the upstream is busy"

// An upstream echoes HTTP requests and gRPC calls on one port, and writes what it gets in the ledger.
type upstream struct {
	address string
	ledger  *ledger
	grpc    *grpc.Server
	server  *http.Server
	health  atomic.Int32
	delay   atomic.Int64 // the longest, while it is slow
}

type connectionKey struct{}

func startUpstream(t *testing.T, ledger *ledger) *upstream {
	u := &upstream{ledger: ledger}
	u.grpc = grpc.NewServer(grpc.UnknownServiceHandler(u.serveCall))
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	u.address = l.Addr().String()

	// While the listener is closed, this connection keeps the kernel from giving its port to another program.
	near, err := net.Dial("tcp", u.address)
	if err != nil {
		t.Fatal(err)
	}
	far, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	u.serve(l)
	t.Cleanup(func() { _, _, _ = u.server.Close(), near.Close(), far.Close() })
	return u
}

func (u *upstream) serve(l net.Listener) {
	server := &http.Server{Handler: u, Protocols: new(http.Protocols), ConnContext: func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, c)
	}}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	u.server = server
	go func() { _ = server.Serve(l) }() // it ends with Close
}

// flap goes through the cycle until ctx ends, and leaves the upstream healthy.
func (u *upstream) flap(ctx context.Context, step time.Duration) {
	u.delay.Store(int64(step * 3 / 4))
	defer u.health.Store(int32(healthy))
	for i := 0; ctx.Err() == nil; i++ {
		h := cycle[i%len(cycle)]
		u.health.Store(int32(h))
		if h == closed {
			_ = u.server.Close()
		}
		sleep(ctx, step)
		if h == closed {
			u.reopen()
		}
	}
}

// reopen may have to wait, since a program that the test is just starting has a copy of the old listener.
func (u *upstream) reopen() {
	for giveUp := time.Now().Add(rig.Patience); ; time.Sleep(10 * time.Millisecond) {
		l, err := net.Listen("tcp", u.address)
		if err == nil {
			u.serve(l)
			return
		}
		if time.Now().After(giveUp) {
			u.ledger.fault("the upstream cannot listen again: %v", err)
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if health(u.health.Load()) == resetting && oneIn(2) {
		reset(r.Context()) // with the body unread
		return
	}
	if r.ProtoMajor == 2 {
		u.grpc.ServeHTTP(w, r)
		return
	}
	var body strings.Builder
	body.Grow(int(max(r.ContentLength, 0)))
	if _, err := io.CopyBuffer(&body, r.Body, make([]byte, 4<<10)); err != nil {
		panic(http.ErrAbortHandler) // the proxy or the device has gone
	}
	code, answer := u.take(r.Context(), r.URL.Path, r.Header.Get("X-Deviceflow-Id"), body.String())
	switch code {
	case codes.OK:
		w.WriteHeader(http.StatusOK)
	case codes.Unavailable:
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		w.WriteHeader(http.StatusBadRequest)
	}
	_, _ = io.WriteString(w, answer)
}

func (u *upstream) serveCall(_ any, stream grpc.ServerStream) error {
	var request wrapperspb.BytesValue
	if err := stream.RecvMsg(&request); err != nil {
		return status.Error(codes.Unavailable, "the call was cut short")
	}
	method, _ := grpc.MethodFromServerStream(stream)
	id := strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "x-deviceflow-id"), ",")
	if code, answer := u.take(stream.Context(), method, id, string(request.Value)); code != codes.OK {
		return status.Error(code, answer)
	}
	return stream.SendMsg(&request)
}

// take decides on a request that has come whole, in either protocol.
func (u *upstream) take(ctx context.Context, path, id, body string) (_ codes.Code, answer string) {
	m := u.ledger.arrived(path, id, body)
	switch health(u.health.Load()) {
	case resetting:
		reset(ctx)
		fallthrough
	case busy:
		return codes.Unavailable, busyText
	case slow:
		sleep(ctx, rand.N(time.Duration(u.delay.Load())))
		if ctx.Err() != nil { // the proxy has given up
			return codes.Unavailable, busyText
		}
	}
	if m == nil {
		return codes.InvalidArgument, "no device sent this"
	}
	u.ledger.taken(m)
	if m.unwanted {
		return codes.InvalidArgument, "the upstream never wants this"
	}
	return codes.OK, body
}

func reset(ctx context.Context) {
	c := ctx.Value(connectionKey{}).(*net.TCPConn)
	_, _ = c.SetLinger(0), c.Close()
}
