package upstream

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// probeGap is the least time between two probes of an upstream's protocol.
const probeGap = 10 * time.Second

// detection is what a pool has found out about an http:// or https:// upstream. Such an upstream gets plain requests in
// HTTP/1.1, unless it turns out to speak only HTTP/2.
type detection struct {
	// spokeHTTP1 is set by the first answer in HTTP/1, and onlyHTTP2 by a probe.
	spokeHTTP1, onlyHTTP2 atomic.Bool

	// probing is held during a probe, and guards probedAt.
	probing  sync.Mutex
	probedAt time.Time
}

// usesHTTP2 reports whether plain requests go in HTTP/2.
func (p *Pool) usesHTTP2() bool { return p.GRPC() || p.Options.HTTP2 || p.onlyHTTP2.Load() }

// refusesProtocol reports whether a TLS server has ended the handshake because it does not speak the protocol asked for.
// Package tls has no value for this alert.
func refusesProtocol(err error) bool {
	return err != nil && strings.HasSuffix(err.Error(), "tls: no application protocol")
}

// detectHTTP2 follows a request in HTTP/1.1 that has failed with err. It reports whether the upstream speaks only HTTP/2,
// and so cannot have taken that request. Such servers answer with frames, end the TLS handshake, or just hang up.
func (p *Pool) detectHTTP2(err error) bool {
	plainSign := errors.Is(err, errAnswersInHTTP2) || refusesProtocol(err)
	if !plainSign && (p.spokeHTTP1.Load() || !hungUp(err)) {
		return false
	}

	p.probing.Lock()
	defer p.probing.Unlock()
	if !p.onlyHTTP2.Load() && time.Since(p.probedAt) > probeGap {
		e := p.candidates()[0]
		p.onlyHTTP2.Store(p.answersHTTP2(e) && (plainSign || p.ignoresHTTP1(e)))
		p.probedAt = time.Now()
	}
	return p.onlyHTTP2.Load()
}

// hungUp reports whether an error shows that a server has closed or reset a connection in place of answering.
func hungUp(err error) bool {
	call, ok := errors.AsType[*os.SyscallError](err)
	return ok && !strings.HasPrefix(call.Syscall, "connect") || errors.Is(err, errUnanswered)
}

func (p *Pool) answersHTTP2(e *endpoint) bool {
	c, err := p.dialShared(e)
	if err == nil {
		c.GoAway()
	}
	return err == nil
}

// ignoresHTTP1 reports whether an endpoint hangs up on the one request that asks nothing of it.
func (p *Pool) ignoresHTTP1(e *endpoint) bool {
	r := &Request{Lines: wire.Lines(http.MethodOptions+" * HTTP/1.1\r\n").Add("Host", e.hostPort), Timeout: dialTimeout}
	x, err := p.open(e, r)
	if err != nil {
		return false
	}
	if _, err = x.send(r); err == nil {
		x.finish(false)
	}
	return hungUp(err) || errors.Is(err, errAnswersInHTTP2)
}
