package target

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
)

// farewellTime is how long the packet that ends a session may take to be written.
const farewellTime = 200 * time.Millisecond

// A Dialer opens a connection, beneath any TLS.
type Dialer func(ctx context.Context, network, hostPort string) (net.Conn, error)

// Connections are those of one device, or those that devices share. Each is opened when a request needs it, and again if it
// has broken. They are safe for concurrent use.
type Connections struct {
	options upstream.Options
	open    context.Context // ends at Close
	close   context.CancelFunc

	mu sync.Mutex
	// to has an *upstream.Pool, a *broker or a *socketList for each endpoint.
	to map[*endpoint]closer
}

type closer interface{ Close() }

// SharedConnections returns connections for many devices.
func SharedConnections() *Connections {
	return newConnections(upstream.Options{Dial: new(net.Dialer).DialContext})
}

// DeviceConnections returns connections that stay open between one device's requests.
func DeviceConnections(dial Dialer) *Connections {
	return newConnections(upstream.Options{KeepIdle: true, Dial: dial})
}

func newConnections(options upstream.Options) *Connections {
	c := &Connections{options: options, to: map[*endpoint]closer{}}
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Close breaks off the requests that are under way, ends the sessions, and makes further requests fail.
func (c *Connections) Close() {
	c.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, connection := range c.to {
		connection.Close()
	}
}

// lookUp returns what c has for an endpoint, which create makes the first time.
func lookUp[T closer](c *Connections, e *endpoint, create func() T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found, ok := c.to[e]; ok {
		return found.(T)
	}
	made := create()
	c.to[e] = made
	if c.open.Err() != nil {
		made.Close()
	}
	return made
}

func (c *Connections) pool(e *endpoint) *upstream.Pool {
	return lookUp(c, e, func() *upstream.Pool {
		pool := upstream.NewPool(e.address, nil)
		pool.Options = c.options
		pool.Options.HTTP2 = e.http2
		return pool
	})
}

// dial opens the connection of a session.
func (c *Connections) dial(ctx context.Context, e *endpoint) (net.Conn, error) {
	conn, err := c.options.Dial(ctx, "tcp", e.address.Hosts)
	if err != nil || !e.address.Secure() {
		return conn, err
	}
	config, err := e.address.TLS.Config()
	if config.ServerName == "" {
		config.ServerName = (&url.URL{Host: e.address.Hosts}).Hostname()
	}
	secure := tls.Client(conn, config)
	if err == nil {
		err = secure.HandshakeContext(ctx)
	}
	if err != nil {
		_ = conn.Close() // nothing has been sent
		return nil, err
	}
	return secure, nil
}

// closeOnEnd closes a connection when ctx ends, unless stop is called first. That ends the reads and writes that take no context.
func closeOnEnd(ctx context.Context, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}

// A Client is one visit's use of connections. The zero Client uses the shared ones, and cannot have a session.
type Client struct {
	// Device has the device's own connections. Sessions always use them, and other requests do if Own is set.
	Device *Connections
	Own    bool

	// sockets are the WebSockets that the visit has to itself until it ends.
	sockets []*socket
}

// End gives the visit's WebSockets back to its device.
func (c *Client) End() {
	for _, s := range c.sockets {
		s.list.giveBack(s)
	}
	c.sockets = nil
}
