package api

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxConnections keeps the control API within the open files that the proxy sets aside.
	maxConnections = 96
	// maxCalls limits the authenticated calls under way. Their connections are never evicted, so it must be
	// less than maxConnections, to leave room for health checks.
	maxCalls = 64
	// evictionGrace is the time that a new connection has to make its request before it can be evicted.
	evictionGrace = 100 * time.Millisecond

	// A client has stallTimeout to send a request's head, and to move each stallBytes of a body or an answer.
	stallTimeout = 10 * time.Second
	stallBytes   = 32 << 10
)

var errTooManyCalls = unavailable("the limit of %d calls at once is reached; try again", maxCalls)

// A listener keeps at most maxConnections open. It makes room for a new one by evicting the least recently used,
// so that idle or slow clients cannot keep others out.
type listener struct {
	net.Listener

	mu    sync.Mutex
	open  []*connection // the least recently used first
	calls int           // the number of connections that are in a call
}

// A connection is one that a listener has accepted, and may evict.
type connection struct {
	net.Conn
	listener *listener
	accepted time.Time
	inCall   bool // guarded by listener.mu
}

func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for {
		victim := l.victim()
		if victim == nil {
			break
		}
		if wait := evictionGrace - time.Since(victim.accepted); wait > 0 {
			time.Sleep(wait)
		} else {
			_ = victim.Close() // Its client may have closed it first.
		}
	}
	c := &connection{Conn: socket, listener: l, accepted: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = append(l.open, c)
	return c, nil
}

// victim returns the connection that must go before another is added, or nil if there is room.
func (l *listener) victim() *connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) < maxConnections {
		return nil
	}
	// Since maxCalls is less than maxConnections, some connection is not in a call.
	oldest := slices.IndexFunc(l.open, func(c *connection) bool { return !c.inCall })
	return l.open[oldest]
}

// remove takes c off the list, and reports whether it was there. The caller holds l.mu.
func (l *listener) remove(c *connection) bool {
	i := slices.Index(l.open, c)
	if i >= 0 {
		l.open = slices.Delete(l.open, i, i+1)
	}
	return i >= 0
}

// touch makes c the last to be evicted.
func (c *connection) touch() {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	wasOpen := l.remove(c)
	if wasOpen {
		l.open = append(l.open, c)
	}
}

// beginCall protects c from eviction until endCall. It fails if maxCalls are under way already.
func (c *connection) beginCall() error {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls == maxCalls {
		return errTooManyCalls
	}
	l.calls++
	c.inCall = true
	return nil
}

func (c *connection) endCall() {
	c.touch() // The end of the answer is still to be flushed.
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls--
	c.inCall = false
}

// Write fails if the client stalls. A deadline for the whole answer would also end a long call or a large download.
func (c *connection) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, stallBytes) {
		if err := c.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending its body.
func (c *connection) CloseWrite() error {
	if socket, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return socket.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *connection) Close() error {
	c.listener.mu.Lock()
	c.listener.remove(c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// connectionKey is the key of a request's *connection in its context.
type connectionKey struct{}

// withConnection is the server's ConnContext.
func withConnection(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, c)
}

func connectionOf(r *http.Request) *connection {
	return r.Context().Value(connectionKey{}).(*connection)
}
