package sorter

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"github.com/simdc/deviceflow/internal/wire"
)

// maxHeldStreams leaves some of a connection's 2,046 streams for requests that are not held.
const maxHeldStreams = 2000

// peerKey finds a connection's peer in the contexts of its streams.
type peerKey struct{}

// An http2Server serves the connections that turn out to speak HTTP/2. It is its own server's listener.
type http2Server struct {
	server   http.Server
	arriving chan net.Conn
	closed   chan struct{}
	serving  sync.WaitGroup

	handling sync.RWMutex // read-locked by each stream, since net/http does not wait for them
	ended    bool
}

func (h *http2Server) start(s *Sorter) {
	h.arriving, h.closed = make(chan net.Conn), make(chan struct{})
	h.server = http.Server{
		Protocols: wire.PlainHTTP2(), HTTP2: wire.HTTP2Config(),
		MaxHeaderBytes: s.MaxHead, ReadHeaderTimeout: s.ReadTimeout, IdleTimeout: s.IdleTimeout,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug), // it may quote what devices send
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, s.newPeer(c.RemoteAddr()))
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.handling.RLock()
			defer h.handling.RUnlock()
			if !h.ended {
				serveStream(s, w, r)
			}
		}),
	}
	h.serving.Go(func() { _ = h.server.Serve(h) }) // it ends with goAway
}

// serve returns when the connection has closed.
func (h *http2Server) serve(c *wire.Conn) {
	closed := make(chan struct{})
	select {
	case h.arriving <- c.Multiplex(func() { close(closed) }):
		<-closed
	case <-h.closed:
	}
}

// goAway tells devices to start no more streams, and returns at once.
func (h *http2Server) goAway() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = h.server.Shutdown(now) // the sorter does the waiting
}

// wait is for when all connections have closed.
func (h *http2Server) wait() {
	h.serving.Wait()
	h.handling.Lock()
	defer h.handling.Unlock()
	h.ended = true
}

func (h *http2Server) Accept() (net.Conn, error) {
	select {
	case c := <-h.arriving:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *http2Server) Close() error {
	close(h.closed) // net/http closes a listener once
	return nil
}

func (*http2Server) Addr() net.Addr { return &net.TCPAddr{} }
