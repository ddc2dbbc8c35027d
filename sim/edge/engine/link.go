package engine

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Link describes a connection between two places.
type Link struct {
	Bandwidth Bandwidth `json:"bandwidth,omitempty"` // none: sending takes no time
	Latency   Duration  `json:"latency,omitempty"`
	Jitter    Duration  `json:"jitter,omitempty"` // the latency varies evenly by up to this much either way
	Loss      Share     `json:"loss,omitempty"`   // each transfer's chance never to arrive
}

// Check refuses a link whose latency could be negative.
func (l Link) Check() error {
	return cmp.Or(NotNegative("bandwidth", float64(l.Bandwidth)), Lasting("latency", l.Latency, 0),
		Within("jitter", l.Jitter, 0, l.Latency), Within("loss", l.Loss, 0, 1))
}

// Cross draws the latency of one transfer, and whether it arrives.
func (l *Link) Cross(r *rand.Rand) (latency time.Duration, arrives bool) {
	latency = time.Duration(l.Latency)
	if l.Jitter > 0 {
		latency += time.Duration(r.Int64N(2*int64(l.Jitter)+1)) - time.Duration(l.Jitter)
	}
	return latency, l.Loss == 0 || r.Float64() >= float64(l.Loss)
}

// Time returns how long so many bytes take to send.
func (b Bandwidth) Time(bytes float64) time.Duration {
	if b == 0 {
		return 0
	}
	return FromSeconds(bytes / float64(b))
}

// A Transmitter sends one transfer at a time, in the order that they come. It needs no events.
type Transmitter struct{ free time.Duration }

// Wait returns how long a transfer that came now would queue.
func (t *Transmitter) Wait(now time.Duration) time.Duration { return max(t.free-now, 0) }

// Send queues a transfer, and returns when it begins and ends.
func (t *Transmitter) Send(now, takes time.Duration) (begins, ends time.Duration) {
	begins = max(t.free, now)
	t.free = min(begins+takes, Never)
	return begins, t.free
}
