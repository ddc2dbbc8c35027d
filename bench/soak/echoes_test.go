//go:build linux

package soak

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
)

// startEchoes starts the upstream of WebSockets and gRPC streams, and returns its address. It fails only at an unwanted message,
// so that any other break is the proxy's.
func startEchoes(t *testing.T, ledger *ledger) string {
	calls := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(call)
		return echo(ledger, method, callStream{call})
	}))
	upgrader := websocket.Upgrader{EnableCompression: true}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			calls.ServeHTTP(w, r)
			return
		}
		if conn, err := upgrader.Upgrade(w, r, nil); err == nil {
			defer conn.Close()
			_ = echo(ledger, r.URL.Path, webSocketStream{conn}) // the device's Close has been answered, if there was one
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// echo writes each message of a stream in the ledger, and sends it back.
func echo(ledger *ledger, path string, s stream) error {
	for {
		body, err := s.receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if m := ledger.arrived(path, "", body); m == nil || m.unwanted {
			return errors.New("the upstream never wants this")
		}
		if err := s.send(body); err != nil {
			return err
		}
	}
}
