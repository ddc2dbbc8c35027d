// Package notify wakes a goroutine without ever blocking the one that wakes it.
package notify

// A Signal is a channel for one receiver. Wake-ups that come before the receiver has looked are merged into one.
type Signal chan struct{}

// New returns a signal that has no wake-up waiting.
func New() Signal { return make(Signal, 1) }

// Wake makes the next receive from s succeed. It does nothing to a nil Signal.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}
