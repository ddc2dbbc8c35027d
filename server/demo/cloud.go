package demo

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A Cloud stands in for a cloud service. It takes any request, and counts those that are not reads.
type Cloud struct {
	server   http.Server
	serving  sync.WaitGroup
	received atomic.Int64
}

// StartCloud serves l until Close.
func StartCloud(l net.Listener) *Cloud {
	c := &Cloud{}
	c.serve(l, c.count)
	return c
}

func (c *Cloud) serve(l net.Listener, handler http.HandlerFunc) {
	c.server.Handler = handler
	c.server.ReadHeaderTimeout = time.Minute
	c.serving.Go(func() { _ = c.server.Serve(l) }) // Serve returns an error when Close is called.
}

// count is the default handler. It answers with the number of messages so far.
func (c *Cloud) count(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	received := c.Received()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		received = c.received.Add(1)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, "{\"received\": %d}\n", received)
}

// Received counts the messages so far.
func (c *Cloud) Received() int64 { return c.received.Load() }

// Close stops the service.
func (c *Cloud) Close() {
	_ = c.server.Close() // The only possible error is that the listener is closed already.
	c.serving.Wait()
}
