package engine

import (
	"math/rand/v2"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
)

// Link describes a connection between two places.
type Link struct {
	// Bandwidth may be zero, and then sending takes no time.
	Bandwidth Bandwidth `json:"bandwidth,omitempty"`
	Latency   Duration  `json:"latency,omitempty"`
	// Jitter makes the latency vary evenly by up to this much either way.
	Jitter Duration `json:"jitter,omitempty"`
	// Loss is the chance that a transfer never arrives.
	Loss Share `json:"loss,omitempty"`
}

// Check refuses values that are out of range, such as a jitter that could make the latency negative.
func (l Link) Check() error {
	return strict.FirstError(
		CheckNotNegative("bandwidth", float64(l.Bandwidth)),
		CheckDuration("latency", l.Latency, 0),
		CheckRange("jitter", l.Jitter, 0, l.Latency),
		CheckRange("loss", l.Loss, 0, 1),
	)
}

// DrawTransfer draws the latency of one transfer, and whether it arrives.
func (l *Link) DrawTransfer(r *rand.Rand) (latency time.Duration, arrives bool) {
	latency = time.Duration(l.Latency)
	if l.Jitter > 0 {
		latency += time.Duration(r.Int64N(2*int64(l.Jitter)+1)) - time.Duration(l.Jitter)
	}
	return latency, l.Loss == 0 || r.Float64() >= float64(l.Loss)
}

// Time returns how long it takes to send the bytes.
func (b Bandwidth) Time(bytes float64) time.Duration {
	if b == 0 {
		return 0
	}
	return FromSeconds(bytes / float64(b))
}

// A Transmitter sends one transfer at a time, in the order that they come. It needs no events.
type Transmitter struct {
	// freeAt is when the last queued transfer ends.
	freeAt time.Duration
}

// Wait returns how long a transfer that came now would queue.
func (t *Transmitter) Wait(now time.Duration) time.Duration { return max(t.freeAt-now, 0) }

// Send queues a transfer, and returns when it begins and ends.
func (t *Transmitter) Send(now, takes time.Duration) (begins, ends time.Duration) {
	begins = max(t.freeAt, now)
	t.freeAt = min(begins+takes, Never)
	return begins, t.freeAt
}
