package profile

import (
	"sync/atomic"
	"time"
)

// A Coverage finds out whether a table lists any of the devices that come. The zero Coverage is ready for use, and is
// safe for concurrent use.
type Coverage struct {
	// settled says that a listed device has come, or that the miss has been reported.
	settled   atomic.Bool
	firstMiss atomic.Pointer[miss]
}

type miss struct {
	device string
	at     time.Time
}

// Note records that a device has come, and whether the table lists it.
func (c *Coverage) Note(device []byte, listed bool) {
	switch {
	case c.settled.Load():
	case listed:
		c.settled.Store(true)
	case c.firstMiss.Load() == nil:
		c.firstMiss.Store(&miss{string(device), time.Now()})
	}
}

// TakeMiss returns the first device that came, if it came at least grace ago and the table has listed no device so far.
// It does so only once.
func (c *Coverage) TakeMiss(grace time.Duration) (device string, ok bool) {
	first := c.firstMiss.Load()
	if first == nil || time.Since(first.at) < grace || c.settled.Swap(true) {
		return "", false
	}
	return first.device, true
}
