package wire

import (
	"errors"
	"sync"
	"sync/atomic"
)

// ErrNoFiles means that a Budget is used up.
var ErrNoFiles = errors.New("too many files and connections are open")

// smallFlowFiles is how many files a flow may have and still draw on a Budget's reserve.
const smallFlowFiles = 16

// A Budget shares out the files that a process may open, so that connections cannot take the ones
// that the shelf needs, and stalled flows cannot take the ones that other flows need.
// A nil *Budget has no limit.
type Budget struct {
	free atomic.Int64
	// reserve is how many files a flow that has many must leave free. New devices must leave half as many,
	// so that there are always some files for reaching the upstream.
	reserve int64
}

// NewBudget returns a budget of n files, of which some are in reserve.
func NewBudget(n, reserve int) *Budget {
	b := &Budget{reserve: int64(reserve)}
	b.free.Store(int64(n))
	return b
}

// Take claims a file for a flow that already has this many others, and returns the function that gives the file
// back. That function may be called more than once.
func (b *Budget) Take(others int64) (release func(), err error) {
	if !b.Allows(others) {
		return nil, ErrNoFiles
	}
	return b.Count(), nil
}

// Allows reports whether Take would succeed.
func (b *Budget) Allows(others int64) bool {
	if b == nil {
		return true
	}
	free := b.free.Load()
	return free > b.reserve || others < smallFlowFiles && free > 0
}

// Admit is Take for a new device, whose flow is not known yet.
func (b *Budget) Admit() (release func(), err error) {
	if b != nil && b.free.Load() <= b.reserve/2 {
		return nil, ErrNoFiles
	}
	return b.Count(), nil
}

// Count is Take for a file that is open already.
func (b *Budget) Count() (release func()) {
	if b == nil {
		return func() {}
	}
	b.free.Add(-1)
	return sync.OnceFunc(func() { b.free.Add(1) })
}
