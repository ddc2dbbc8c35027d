package http1

import (
	"time"

	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/gate"
)

// A device that has closed only its sending side looks like a device that has gone, until something is
// written to it: a device that has gone answers with a reset. Every answer begins with statusLineStart,
// so those bytes can be sent ahead as probes.
const statusLineStart = "HTTP/1.1 "

// probeEnds divide statusLineStart into two probes. The first is sent when the device's input is first seen to
// have ended, and the second just before its request is forwarded.
var probeEnds = [...]int{len("HTTP/1."), len("HTTP/1.1")}

const (
	// maxProbeWait bounds the wait for a probe's acknowledgement or its reset.
	maxProbeWait = time.Second
	// blindProbeWait is that wait on systems that do not show acknowledgements.
	blindProbeWait = 100 * time.Millisecond
)

// presence is what a connection knows of its device during one request.
//
// It needs no lock. Besides the connection's own goroutine only the gate probes, and only while that goroutine waits
// for a verdict. The gate's lock orders the two.
type presence struct {
	probes   int // how many have been sent
	probedAt time.Time
	// answering says that the answer has begun, so no probe may be written.
	answering bool
	// openWhileAnswering says that the device's sending side was seen open after the answer had begun.
	openWhileAnswering bool
}

// reset starts the wait for an answer. Until the answer begins, probes may be sent.
func (p *presence) reset() { *p = presence{} }

// sentAhead returns how many bytes of statusLineStart have been sent as probes.
func (p *presence) sentAhead() int {
	if p.probes == 0 {
		return 0
	}
	return probeEnds[p.probes-1]
}

// beginAnswer ends the probing. It returns the start of an answer without the bytes that the probes have sent.
func (p *presence) beginAnswer(start []byte) []byte {
	p.answering = true
	return start[p.sentAhead():]
}

// mayProbe reports whether another probe is due, if maxProbes are allowed so far.
func (p *presence) mayProbe(maxProbes int) bool {
	if p.answering || p.probes >= maxProbes {
		return false
	}
	return p.probes == 0 || time.Since(p.probedAt) >= gate.WatchInterval
}

func (c *connection) Present() bool { return c.probe(1) }

// probe reports whether the device may still be waiting. If the device's input has ended, probe sends the next
// probe, unless maxProbes have been sent or the last one is recent.
func (c *connection) probe(maxProbes int) bool {
	p := &c.presence
	if !c.wire.InputEnded() {
		p.openWhileAnswering = p.answering
		return true
	}
	if p.openWhileAnswering {
		return false // a device closes its sending side after its request, not in the middle of the answer
	}
	// Unacknowledged bytes already serve as a probe, and a write behind them could block.
	if p.mayProbe(maxProbes) && !c.wire.Unacknowledged() {
		if _, err := c.wire.Write([]byte(statusLineStart[p.sentAhead():probeEnds[p.probes]])); err != nil {
			return false
		}
		p.probes++
		p.probedAt = time.Now()
	}
	return !c.wire.Broken()
}

func (c *connection) ConfirmPresent() bool {
	if !c.wire.InputEnded() {
		return true
	}
	if !c.probe(len(probeEnds)) {
		return false
	}
	limit := blindProbeWait
	if wire.SeesAcknowledgements {
		limit = maxProbeWait
	}
	began := time.Now()
	for time.Since(began) < limit {
		if wire.SeesAcknowledgements && !c.wire.Unacknowledged() {
			return true
		}
		time.Sleep(time.Millisecond)
		if c.wire.Broken() {
			return false
		}
	}
	return true
}
