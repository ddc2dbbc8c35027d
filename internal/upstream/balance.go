package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/wire"
)

const (
	dialTimeout = 5 * time.Second
	// downFor is how long an endpoint is skipped after a connection to it could not be made.
	downFor = 2 * time.Second
	// shortagePause is the wait between attempts to connect while the process is short of files.
	shortagePause = 100 * time.Millisecond
)

// An endpoint is one of an upstream's hosts.
type endpoint struct {
	hostPort  string
	downUntil atomic.Pointer[time.Time] // nil while the endpoint is up

	idle   idleList
	shared [requestKinds]sharedList
}

// candidates returns the endpoints in the order in which to try them. First comes at most one endpoint that is down
// and is due another chance. Then come the endpoints that are up, in rotation, and last the others that are down.
func (p *Pool) candidates() []*endpoint {
	if len(p.endpoints) == 1 {
		return p.endpoints
	}
	var retried, up, down []*endpoint
	for _, e := range p.endpoints {
		until := e.downUntil.Load()
		switch {
		case until == nil:
			up = append(up, e)
		case retried == nil && e.claimRetry(until):
			retried = append(retried, e)
		default:
			down = append(down, e)
		}
	}
	turn := int(p.turn.Add(1) % uint32(max(len(up), 1)))
	return slices.Concat(retried, up[turn:], up[:turn], down)
}

// claimRetry reports whether the caller is to try an endpoint that has been down until this time. Other callers go on
// skipping the endpoint for as long as that dial may take.
func (e *endpoint) claimRetry(until *time.Time) bool {
	now := time.Now()
	return now.After(*until) && e.downUntil.CompareAndSwap(until, new(now.Add(dialTimeout)))
}

// connect gets a connection from the first endpoint that gives one. Nothing has been sent by then, so
// moving on repeats no request. It waits if the process is short of files, since that is no fault of
// the request or the upstream, for as long as wanted is nil or returns true.
func connect[C any](p *Pool, candidates []*endpoint, wanted func() bool, get func(*endpoint) (C, error)) (c C, err error) {
	for {
		for _, e := range candidates {
			if c, err = get(e); err == nil {
				if e.downUntil.Load() != nil { // a store on every request would make the cores fight over the cache line
					e.downUntil.Store(nil)
				}
				return c, nil
			}
			if isOutage(err) {
				e.downUntil.Store(new(time.Now().Add(downFor)))
			}
		}
		if !errors.Is(err, wire.ErrNoFiles) || p.closing.Err() != nil {
			return c, err
		}
		if wanted != nil && !wanted() {
			return c, err
		}
		time.Sleep(shortagePause)
	}
}

// isOutage reports whether an error in connecting shows that an endpoint is down.
func isOutage(err error) bool {
	_, tooLarge := errors.AsType[h2.HeadTooLargeError](err)
	return !tooLarge && !errors.Is(err, wire.ErrNoFiles) && !errors.Is(err, ErrNoHTTP2)
}

// dial returns a socket, and the function that gives its file back to the budget.
func (p *Pool) dial(hostPort string, others int64, protocol string) (_ net.Conn, release func(), err error) {
	if release, err = p.budget.Take(others); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(p.closing, dialTimeout)
	defer cancel()
	socket, err := p.dialSocket(ctx, hostPort, protocol)
	if err != nil {
		release()
	}
	return socket, release, err
}

func (p *Pool) dialSocket(ctx context.Context, hostPort, protocol string) (net.Conn, error) {
	dial := p.Options.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	if !p.address.Secure() {
		return dial(ctx, "tcp", hostPort)
	}
	config, err := p.address.TLS.Config()
	if err != nil {
		return nil, err
	}
	if protocol != "" {
		config.NextProtos = []string{protocol}
	}
	if config.ServerName == "" {
		config.ServerName = (&url.URL{Host: cmp.Or(p.address.Host, hostPort)}).Hostname()
	}

	socket, err := dial(ctx, "tcp", hostPort)
	if err != nil {
		return nil, err
	}
	secure := tls.Client(wire.UnderTLS(socket), config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return secure, nil
}
