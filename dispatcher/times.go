package dispatcher

import "time"

// Throughout this package, a due time of zero means that nothing is due.

// isDue reports whether the time due is set, and has come by now.
func isDue(due, now time.Time) bool { return !due.IsZero() && !due.After(now) }

// sooner returns the earlier of two times. If one of them is zero, it returns the other.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// later returns the later of two times. If one of them is zero, it returns the other.
func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
