//go:build linux

package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"time"
)

const (
	sendersPerKind = 8
	maxBurst       = 5 // messages that a sender sends together
)

// A sender is a device that sends its messages inside connections, and has one of those at a time.
type sender struct {
	site   *site
	ledger *ledger
	kind   *kind
	device int
}

// restless reports whether a sender hangs up in the middle of things. The others give the proxy no excuse for a loss.
func restless(device int) bool { return device%2 == 1 }

// run connects again and again until ctx ends. A sender keeps to one replica, as MQTT asks of a balancer.
func (s *sender) run(ctx context.Context) {
	converse := s.stream
	if s.kind.protocol == mqtt {
		converse = (&publisher{sender: s}).converse
	}
	for ctx.Err() == nil {
		err := converse(ctx, s.site.replica(s.device/2))
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			s.ledger.fault("device %d of %s had no answer: %v", s.device, s.kind.id, err)
		case err != nil:
			s.ledger.recordBreak(s.kind, err)
			sleep(ctx, rand.N(300*time.Millisecond))
		}
	}
}

// bursts draws how many bursts the next connection carries. One sender stays for minutes, so that a leak in a connection shows.
func (s *sender) bursts() int {
	if s.device == 0 {
		return 200
	}
	return 1 + rand.IntN(5)
}

// longestPause is the most time between two bursts of one sender.
func (k *kind) longestPause() time.Duration {
	const meanBurst = (1 + maxBurst) / 2
	return 2 * min(sendersPerKind*meanBurst*time.Second/time.Duration(k.perSecond), *duration/5)
}

// nextBurst waits for a while, and returns the messages that are then to be sent.
func (s *sender) nextBurst(ctx context.Context) []*message {
	sleep(ctx, rand.N(s.kind.longestPause()))
	burst := make([]*message, 1+rand.IntN(maxBurst))
	for i := range burst {
		burst[i] = s.ledger.newMessage(s.kind, s.device)
	}
	return burst
}

// hangsUp draws whether the sender hangs up after a burst. If so, it first lets the messages get some of their way.
func (s *sender) hangsUp() bool {
	if !restless(s.device) || !oneIn(4) {
		return false
	}
	time.Sleep(rand.N(400 * time.Millisecond))
	return true
}
