// Package upstream talks to the cloud service: it dials, keeps connections for reuse, and makes one
// exchange at a time on each. It never retries, because only its callers know whether that is safe.
package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

const (
	dialTimeout   = 10 * time.Second
	shortagePause = 100 * time.Millisecond
	// maxIdle is under the five seconds after which common servers close an idle connection, so that
	// a request seldom crosses such a close on the wire.
	maxIdle = 4 * time.Second
	// A connection is checked for a close before it is reused, unless it has been reused busyStreak
	// times running, each within busyGap. No server closes such a one as idle.
	busyStreak = 16
	busyGap    = 50 * time.Millisecond
)

// An Address is where an upstream listens.
type Address struct {
	HostPort string
	TLS      bool
	Host     string // replaces each request's Host header, if set
}

// String returns the address as a URL.
func (a Address) String() string {
	if a.TLS {
		return "https://" + a.HostPort
	}
	return "http://" + a.HostPort
}

// Parse checks an upstream's URL.
func Parse(text string) (Address, error) {
	u, err := url.Parse(text)
	if !strings.Contains(text, "://") || err != nil || u.Hostname() == "" {
		return Address{}, errors.New("must be a URL such as http://127.0.0.1:9000")
	}
	port, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	switch {
	case !known:
		return Address{}, fmt.Errorf("must begin with http:// or https://, not %s://", u.Scheme)
	case u.User != nil:
		return Address{}, errors.New("cannot hold a user or password: devices send their own")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "":
		return Address{}, fmt.Errorf("cannot have a path or query, because each request keeps its own; use %s://%s", u.Scheme, u.Host)
	case u.Port() != "":
		port = u.Port()
	}
	if n, err := net.LookupPort("tcp", port); err != nil || n == 0 {
		return Address{}, fmt.Errorf("%s is not a port", port)
	}
	return Address{HostPort: net.JoinHostPort(u.Hostname(), port), TLS: u.Scheme == "https"}, nil
}

// A Pool has the connections to one upstream. It opens as many as its callers need at once.
type Pool struct {
	address Address
	budget  *wire.Budget
	closing context.Context
	close   context.CancelFunc

	mu      sync.Mutex
	idle    []*Exchange // the longest idle first
	all     map[*Exchange]struct{}
	trimmer *time.Timer // set while there may be idle connections
}

// NewPool returns a pool whose connections count against budget.
func NewPool(address Address, budget *wire.Budget) *Pool {
	p := &Pool{address: address, budget: budget, all: map[*Exchange]struct{}{}}
	p.closing, p.close = context.WithCancel(context.Background())
	return p
}

// Close breaks off all exchanges, and refuses new ones.
func (p *Pool) Close() {
	p.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for x := range p.all {
		_ = x.conn.Close()
	}
	if p.trimmer != nil {
		p.trimmer.Stop()
	}
}

// get waits if the process is short of files, since that is no fault of the request or the upstream.
func (p *Pool) get(r *Request) (*Exchange, error) {
	for {
		p.mu.Lock()
		if len(p.idle) == 0 {
			p.mu.Unlock()
			x, err := p.dial(r.Others)
			if !errors.Is(err, wire.ErrNoFiles) || p.closing.Err() != nil || r.Wanted != nil && !r.Wanted() {
				return x, err
			}
			time.Sleep(shortagePause)
			continue
		}
		x := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		p.mu.Unlock()
		x.streak++
		if time.Since(x.Sent) > busyGap {
			x.streak = 0
		}
		if x.conn.Buffered() == 0 && (x.streak > busyStreak || x.conn.Quiet()) {
			return x, nil
		}
		p.discard(x)
	}
}

func (p *Pool) dial(others int64) (*Exchange, error) {
	release, err := p.budget.Take(others)
	if err != nil {
		return nil, err
	}
	tcp := &net.Dialer{Timeout: dialTimeout}
	dial := tcp.DialContext
	if p.address.TLS {
		dial = (&tls.Dialer{NetDialer: tcp}).DialContext
	}
	socket, err := dial(p.closing, "tcp", p.address.HostPort)
	if err != nil {
		release()
		return nil, err
	}
	x := newExchange(p, wire.NewConn(socket), release)
	p.mu.Lock()
	p.all[x] = struct{}{}
	p.mu.Unlock()
	if err := p.closing.Err(); err != nil {
		p.discard(x)
		return nil, err
	}
	return x, nil
}

func (p *Pool) put(x *Exchange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	x.idleTrims = 0
	p.idle = append(p.idle, x)
	if p.trimmer == nil && p.closing.Err() == nil {
		p.trimmer = time.AfterFunc(maxIdle/trimsPerIdle, p.trim)
	}
}

// trimsPerIdle lets idle time be counted in trims, which spares each exchange a look at the clock.
const trimsPerIdle = 4

func (p *Pool) trim() {
	p.mu.Lock()
	stale := 0
	for _, x := range p.idle {
		x.idleTrims++
		if x.idleTrims >= trimsPerIdle {
			stale++
		}
	}
	old := slices.Clone(p.idle[:stale])
	p.idle = slices.Delete(p.idle, 0, stale)
	if len(p.idle) > 0 && p.closing.Err() == nil {
		p.trimmer.Reset(maxIdle / trimsPerIdle)
	} else {
		p.trimmer = nil
	}
	p.mu.Unlock()
	for _, x := range old {
		p.discard(x)
	}
}

func (p *Pool) discard(x *Exchange) {
	_ = x.conn.Close() // nothing is waiting to be sent
	x.release()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, x)
}
