// Package sorter owns the devices' connections. For each request it picks a flow, and then shelves
// the request and acknowledges it, or holds it until a verdict comes. The rest pass through.
package sorter

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
)

// Options are a sorter's fixed settings.
type Options struct {
	Replica shelf.ReplicaID
	TLS     *tls.Config // towards devices; may be nil
	Log     *slog.Logger
	// Forwarded adds X-Forwarded-For and X-Forwarded-Proto to every request.
	Forwarded bool

	MaxBody         int64
	MaxHead         int
	ReadTimeout     time.Duration // for a whole head, and for each part of a body
	IdleTimeout     time.Duration // between requests, and for a device to take more of an answer
	UpstreamTimeout time.Duration // for the upstream to take each part of a request

	Files      *wire.Budget // shared with the upstream pools
	MaxSpooled int64        // bytes of large bodies that are being searched for a field

	// Displaced is told of a ticket, held here or elsewhere, whose place a retry has taken.
	Displaced func(shelf.Origin)
	// Refused is told the status of each request that the sorter itself turns down.
	Refused func(status int)
}

// A Sorter serves devices.
type Sorter struct {
	Options
	table       atomic.Pointer[table]
	passTo      atomic.Pointer[upstream.Pool]
	serial      atomic.Uint64 // of messages
	accepted    atomic.Uint64 // connections
	passedPaths passedPaths
	passed      atomic.Uint64
	passing     atomic.Int64
	spooled     atomic.Int64
	resident    atomic.Int64
	tickets     tickets
	http2       http2Server
	countPassed func(Result)

	// These keep the log readable when every request fails.
	storeErrors, upstreamErrors, tlsErrors, protocolErrors, searchErrors, limitErrors rate.Sometimes

	closing     atomic.Bool
	stopping    chan struct{} // closed when closing is set
	mu          sync.Mutex
	connections map[*connection]struct{}
	serving     sync.WaitGroup
}

// New returns a sorter that has no routes yet.
func New(o Options) *Sorter {
	s := &Sorter{Options: o, connections: map[*connection]struct{}{}}
	s.tickets.held, s.tickets.departed = map[uint64]*ticket{}, map[uint64]*FlowState{}
	s.stopping, s.passedPaths.paths = make(chan struct{}), map[string]*passedPath{}
	for _, complaints := range []*rate.Sometimes{
		&s.storeErrors, &s.upstreamErrors, &s.tlsErrors, &s.protocolErrors, &s.searchErrors, &s.limitErrors,
	} {
		complaints.Interval = 10 * time.Second
	}
	s.countPassed = func(e Result) {
		if e.Status != 0 {
			s.passed.Add(1)
		}
	}
	s.SetRoutes(nil)
	return s
}

// SetRoutes replaces the routes. The first that fits a request takes it.
// Requests that are held already go to their flow's new upstream.
func (s *Sorter) SetRoutes(routes []*Route) {
	for _, r := range routes {
		if old := r.State.route.Swap(r); old != nil && old != r && old.Matcher.String() != r.Matcher.String() {
			r.State.taken.Store(false)
		}
	}
	s.table.Store(newTable(routes))
}

// SetUpstream says where the requests go that no flow takes. While it is nil, they get 404.
func (s *Sorter) SetUpstream(to *upstream.Pool) { s.passTo.Store(to) }

// Passed counts the requests that no flow took and the upstream answered.
func (s *Sorter) Passed() uint64 { return s.passed.Load() }

// Serve serves l until ctx ends, and closes it. It then turns held requests away, gives the other
// requests up to grace to finish, and closes all connections.
func (s *Sorter) Serve(ctx context.Context, l net.Listener, grace time.Duration) {
	s.http2.start(s)
	defer s.http2.wait()
	var background sync.WaitGroup
	background.Go(func() { s.accept(l) })
	s.tickets.watch(ctx)
	s.closing.Store(true)
	close(s.stopping)
	_ = l.Close()
	background.Wait()

	s.tickets.stop()
	s.http2.goAway()
	s.eachConnection((*connection).closeIfIdle)
	force := time.AfterFunc(grace, func() {
		s.eachConnection(func(c *connection) { c.wire.Abort() })
	})
	defer force.Stop()
	s.serving.Wait()
}

func (s *Sorter) accept(l net.Listener) {
	for failing := false; ; {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			if !failing {
				s.Log.Error("cannot accept connections; trying again", "error", err)
			}
			failing = true
			time.Sleep(50 * time.Millisecond)
			continue
		}
		failing = false

		c := newConnection(s, socket)
		release, err := s.Files.Admit()
		if err != nil {
			if s.TLS == nil {
				c.refuse(tooManyConnections) // a fresh socket takes so short an answer without waiting
			}
			_ = socket.Close()
			continue
		}
		s.mu.Lock()
		s.connections[c] = struct{}{}
		s.mu.Unlock()
		s.serving.Go(func() {
			c.serve()
			release()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.connections, c)
		})
	}
}

func (s *Sorter) eachConnection(do func(*connection)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.connections {
		do(c)
	}
}
