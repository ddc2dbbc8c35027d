package h2

import (
	"time"

	"golang.org/x/net/http2"
)

// An allowance bounds how often a peer may do something that costs work and carries no message. Time and real traffic
// both earn more. The zero allowance is full.
type allowance struct {
	spent  float64
	lastAt time.Time
}

const (
	// allowanceBurst lets a client cancel all its streams twice over.
	allowanceBurst = 2 * MaxStreams
	// allowanceRate is what each second earns.
	allowanceRate = 100
)

// spend reports whether the peer is still within the allowance.
func (a *allowance) spend(now time.Time) bool {
	a.spent = max(a.spent-now.Sub(a.lastAt).Seconds()*allowanceRate, 0) + 1
	a.lastAt = now
	return a.spent <= allowanceBurst
}

func (a *allowance) earn() { a.spent = max(a.spent-1, 0) }

// countChatter counts a frame such as PING or SETTINGS. Each DATA frame that this side sends earns one, because gRPC answers
// such frames with pings, to measure the bandwidth. The caller holds mu.
func (c *Conn) countChatter() error {
	if !c.chatter.spend(c.now) {
		return Violation{http2.ErrCodeEnhanceYourCalm, "too many frames carry no message"}
	}
	return nil
}

// countData counts a DATA frame with size bytes of body. The caller holds mu.
func (c *Conn) countData(size int) error {
	if size == 0 {
		return c.countChatter()
	}
	if c.isClient() {
		c.client.keepalive.sawMessage()
	}
	return nil
}

// countIgnored counts a header block for a closed stream. A client gets these whenever it cancels a stream.
func (c *Conn) countIgnored() error {
	if c.isClient() {
		return nil
	}
	return c.countChatter()
}

// countReset counts a stream that a client has cancelled or spoiled before its answer. Such streams would otherwise get
// round the limit on open streams. Each stream that ends in good order earns one. The caller holds mu.
func (c *Conn) countReset() error {
	if !c.isClient() && !c.resets.spend(c.now) {
		return Violation{http2.ErrCodeEnhanceYourCalm, "too many streams were reset"}
	}
	return nil
}

// shed resets a stream whose bytes pile up, and reports whether it did. It is for when the process is past heldMemory.
func (c *Conn) shed(s *Stream) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.err != nil || s.ended() || s.unconsumed <= chunkSizes[0] || s.moved && buffered.Load() <= maxMemory {
		return false
	}
	s.reset(http2.ErrCodeEnhanceYourCalm, Violation{http2.ErrCodeEnhanceYourCalm, "too many bytes of streams are waiting in the proxy"})
	return true
}
