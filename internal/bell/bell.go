// Package bell tells one goroutine that there is something to look at, without ever waiting for it.
package bell

// A Bell is heard by receiving from it. Rings that have not been heard yet merge into one.
type Bell chan struct{}

// New returns a bell that has not rung.
func New() Bell { return make(Bell, 1) }

// Ring never blocks. On a nil Bell it does nothing.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
