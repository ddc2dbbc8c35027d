package wire

import (
	"errors"
	"sync"
	"sync/atomic"
)

// ErrNoSockets means that a Budget is used up.
var ErrNoSockets = errors.New("too many connections are open")

// A Budget shares out the files that a process may open, so that connections cannot take the ones
// that the shelf needs. The zero Budget has none; a nil one has no limit.
type Budget struct{ free atomic.Int64 }

// NewBudget returns a budget of n files.
func NewBudget(n int) *Budget {
	b := &Budget{}
	b.free.Store(int64(n))
	return b
}

// Take claims one file if more than spare are free, and returns the function that gives it back.
// That function may be called more than once.
func (b *Budget) Take(spare int) (release func(), err error) {
	if b == nil {
		return func() {}, nil
	}
	if b.free.Add(-1) < int64(spare) {
		b.free.Add(1)
		return nil, ErrNoSockets
	}
	return sync.OnceFunc(func() { b.free.Add(1) }), nil
}
