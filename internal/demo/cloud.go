package demo

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// A Cloud stands in for a cloud service. It takes any request, and counts those that are not reads.
type Cloud struct {
	server  http.Server
	serving sync.WaitGroup

	mu       sync.Mutex
	received int
	arrived  func()
}

// StartCloud serves l until Close. It calls arrived for each message, one call at a time.
func StartCloud(l net.Listener, arrived func()) *Cloud {
	c := &Cloud{arrived: arrived}
	c.server.Handler, c.server.ReadHeaderTimeout = http.HandlerFunc(c.take), time.Minute
	c.serving.Go(func() { _ = c.server.Serve(l) }) // it ends with Close
	return c
}

func (c *Cloud) take(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	c.mu.Lock()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		c.received++
		c.arrived()
	}
	received := c.received
	c.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, "{\"received\": %d}\n", received)
}

// Close stops the service. Once it returns, arrived is not called again.
func (c *Cloud) Close() {
	_ = c.server.Close() // only the listener can complain, of being closed already
	c.serving.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.arrived = func() {}
}
