package sorter

import (
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/wire"
)

// A device that has closed only its sending side looks like one that has gone, until something is
// written to it: a device that has gone answers with a reset. Every answer begins with the same bytes,
// so those can be sent ahead as probes.
const statusLineStart = "HTTP/1.1 "

// probeEnds divide statusLineStart into two probes: one for when the device's input is first seen to
// have ended, and one for just before its request is forwarded.
var probeEnds = [...]int{len("HTTP/1."), len("HTTP/1.1")}

const (
	// maxProbeWait bounds the wait for a probe's acknowledgement or its reset.
	maxProbeWait = time.Second
	// blindProbeWait is that wait on systems that do not show acknowledgements.
	blindProbeWait = 100 * time.Millisecond
)

// presence is what a connection knows of its device during one request.
type presence struct {
	mu        sync.Mutex // held while a probe is written
	probes    int
	probedAt  time.Time
	answering bool // the answer has begun, so nothing else may be written
	seenOpen  bool // the device's sending side was open after that
}

// awaitAnswer starts a request. Until the request's answer begins, probes may be sent.
func (p *presence) awaitAnswer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.probes, p.answering, p.seenOpen = 0, false, false
}

// beginAnswer returns what the probes have left of an answer's first bytes.
func (p *presence) beginAnswer(start []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answering = true
	if p.probes == 0 {
		return start
	}
	return start[probeEnds[p.probes-1]:]
}

func (c *connection) present() bool { return c.probe(1) }

// probe reports whether the device may still be waiting. If its input has ended, probe sends the next
// probe, unless most have been sent or the last is recent.
func (c *connection) probe(most int) bool {
	p := &c.presence
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !c.wire.InputEnded():
		p.seenOpen = p.answering
		return true
	case p.seenOpen:
		return false // a device closes its sending side after its request, not in the middle of the answer
	case p.answering || p.probes >= most || p.probes > 0 && time.Since(p.probedAt) < watchGap:
	case c.wire.Unacknowledged(): // those bytes serve as a probe, and a write behind them could block
	default:
		from := 0
		if p.probes > 0 {
			from = probeEnds[p.probes-1]
		}
		if _, err := c.wire.Write([]byte(statusLineStart[from:probeEnds[p.probes]])); err != nil {
			return false
		}
		p.probes, p.probedAt = p.probes+1, time.Now()
	}
	return !c.wire.Broken()
}

func (c *connection) confirmPresent() bool {
	if !c.wire.InputEnded() {
		return true
	}
	limit := blindProbeWait
	if wire.SeesAcknowledgements {
		limit = maxProbeWait
	}
	present := c.probe(len(probeEnds))
	for began := time.Now(); present && time.Since(began) < limit; present = !c.wire.Broken() {
		if wire.SeesAcknowledgements && !c.wire.Unacknowledged() {
			return true
		}
		time.Sleep(time.Millisecond)
	}
	return present
}
