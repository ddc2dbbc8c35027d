package shelf

import (
	"context"
	"math"
	"time"
)

// Progress is the part of a Shelf that records what its dispatcher has done: a state, and an index of the
// messages that have left the log to wait for a due time.
type Progress interface {
	// Acquire makes a replica the shelf's dispatcher, unless another of the given members is that already (ErrOwned).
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

// A Fence proves that a dispatcher is the latest to have acquired a shelf.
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
	Due time.Time
	// Note is what the dispatcher stored with the message. The store does not read it.
	Note    []byte
	Message Message
}

// A Move puts a message into the index, gives it another time there, or takes it out.
// A commit moves a message at most once.
type Move struct {
	Message *Message
	// From is the message's present due time. It is zero if the message comes from the log.
	From time.Time
	// To is the message's new due time. It is zero if the message is to be deleted.
	To time.Time
	// Note becomes the new entry's Note.
	Note []byte
}

// A Commit is one atomic change by a shelf's dispatcher.
type Commit struct {
	Fence Fence
	// Version is one more than the version of the previous commit.
	Version uint64
	// State replaces the dispatcher's stored state. The store does not read it.
	State []byte

	Moves []Move
	// Pages and Bodies are the pages and the large bodies to delete.
	Pages  []Page
	Bodies []Origin
	// Freed is the weight of the messages that are gone for good.
	Freed int64
	// Floor says that after this commit, the log has no page that ends at or below this number.
	Floor uint64
}
