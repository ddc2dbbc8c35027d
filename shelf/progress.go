package shelf

import (
	"context"
	"math"
	"time"
)

// Progress is the part of a Shelf that records what its dispatcher has done: a state, and an index of the
// messages that have left the log to wait for a due time.
type Progress interface {
	// Acquire makes a replica the shelf's dispatcher, unless another of the members is (ErrOwned).
	// The fence that it returns makes all earlier ones stale.
	Acquire(ctx context.Context, replica ReplicaID, members []ReplicaID) (Fence, error)

	// Release gives the shelf up. With a stale fence it does nothing.
	Release(ctx context.Context, f Fence) error
	// State returns the last commit's state and version: nil and zero before the first.
	State(ctx context.Context) ([]byte, uint64, error)
	// Commit applies c atomically and durably. Repeating the last commit does nothing and succeeds.
	Commit(ctx context.Context, c *Commit) error
	// Due returns index entries in order from the slot from, up to the time until, stopping after
	// limit entries or about [MaxBatch] bytes. It also returns when the entry after them is due, or
	// the zero time if there is none.
	Due(ctx context.Context, from Slot, until time.Time, limit int) ([]Entry, time.Time, error)
}

// A Fence proves that its bearer is the latest to have acquired a shelf.
type Fence uint64

// Never is the due time of failed messages, which wait for an operator.
var Never = time.Unix(0, math.MaxInt64)

// A Slot is a place in the due-time index, which is ordered by time and then by number.
// The zero Slot stands before all others.
type Slot struct {
	Due    time.Time
	Number uint64
}

// An Entry is a message in the due-time index.
type Entry struct {
	Due     time.Time
	Note    []byte // the dispatcher's own
	Message Message
}

// A Move puts a message into the index, shifts it there, or takes it out.
// A commit moves a message at most once.
type Move struct {
	Message *Message
	From    time.Time // its present due time; zero if it comes from the log
	To      time.Time // its new due time; zero to delete it
	Note    []byte
}

// A Commit is one atomic change by a shelf's dispatcher.
type Commit struct {
	Fence   Fence
	Version uint64 // one more than that of the commit before
	State   []byte // the dispatcher's own

	Moves  []Move
	Pages  []Page   // pages to free
	Bodies []Origin // large bodies to free
	Freed  int64    // the weight of the messages that are gone for good
	Floor  uint64   // no page that ends at or below this number is left
}
