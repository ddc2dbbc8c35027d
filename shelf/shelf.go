// Package shelf is where messages wait: the contract that every store keeps, the stored form of a
// message, and the group commit that fills a store quickly.
//
// A shelf is a numbered log with a due-time index. It knows nothing of rounds or strategies.
// Messages are appended in pages and numbered densely from zero. One dispatcher at a time reads
// them and records its progress in atomic commits. A message that must wait longer than its
// neighbours is moved from the log to the index, so that its page can be freed.
//
// Package shelftest checks a store against this contract.
package shelf

import (
	"context"
	"errors"
	"io"
	"math"
	"time"
)

var (
	// ErrFull means that a message would take its shelf past the cap on shelved bytes.
	ErrFull = errors.New("the shelf is full")
	// ErrRemoved means that a shelf's flow has been removed.
	ErrRemoved = errors.New("the flow has been removed")
	// ErrDamaged means that what is stored for a shelf is not as this program wrote it.
	ErrDamaged = errors.New("its stored state cannot be used")
	// ErrOwned means that another live process dispatches the shelf.
	ErrOwned = errors.New("another process dispatches this shelf")
	// ErrStale means that a fence or a version is out of date. Nothing was changed.
	ErrStale = errors.New("changed by someone else")
)

// A Store keeps the shelves of all flows, and what the processes that share it need to cooperate.
// All its methods, and those of its shelves, are safe for concurrent use.
type Store interface {
	// Shelf returns a flow's shelf, which is empty until something is appended.
	Shelf(ctx context.Context, flow string) (Shelf, error)
	// Remove deletes all that a flow's shelf holds, unless it has received more than upTo messages
	// (ErrStale). Its fences become stale and its numbering starts again. Appends fail with
	// ErrRemoved until Shelf is called for the flow again.
	Remove(ctx context.Context, flow string, upTo uint64) error
	// Forget frees the memory that this process keeps for a flow that has been removed, by whatever process.
	// Shelves that were returned for it before are of no more use.
	Forget(flow string)

	// Records returns a set of small values, such as the flows' settings, and its revision, which is
	// zero before the first Swap. If the revision is still known, it returns a nil map.
	Records(ctx context.Context, set string, known uint64) (map[string][]byte, uint64, error)
	// Swap makes changes to a set atomically and adds one to its revision, unless that is no longer
	// revision (ErrStale). A nil value deletes its record.
	Swap(ctx context.Context, set string, revision uint64, changes map[string][]byte) error
	// DeleteSet deletes a set with its revision, which is then zero again. It is safe to repeat.
	DeleteSet(ctx context.Context, set string) error

	// Heartbeat leases h its place among the living for ttl, and returns all who have one, in
	// ascending order. A ttl of zero gives the place up. If the store may have lost writes since h's
	// last heartbeat, it does all that and returns ErrStale.
	Heartbeat(ctx context.Context, h Holder, ttl time.Duration) ([]Holder, error)
	// Post sends notes to a living holder. They are lost, or repeated, only when something fails.
	Post(ctx context.Context, to Holder, notes ...[]byte) error
	// Receive waits for notes to h, and returns them in the order they were posted.
	Receive(ctx context.Context, h Holder) ([][]byte, error)

	// Now is the time on which all users of the store agree. It does not follow steps of this
	// machine's wall clock.
	Now() time.Time
	// Check says why the store cannot take messages now, or returns nil.
	Check() error
	Close() error
}

// A Shelf holds the messages of one flow.
type Shelf interface {
	// Append adds pages to the log, all or none. Use an [Appender] to gather them.
	Append(ctx context.Context, b *Batch) (Receipt, error)
	// Tail reports how far the log reaches.
	Tail(ctx context.Context) (Tail, error)
	// Appended signals after appends. Signals may merge. The channel is for one reader: whoever last
	// acquired the shelf before this call.
	Appended() <-chan struct{}

	// Pages lists up to limit pages that end after the number from, without reading them.
	Pages(ctx context.Context, from uint64, limit int) ([]Page, error)
	// Read returns the messages of whole pages, beginning with the first page that ends after from
	// and stopping once maxBytes are read. The caller owns them.
	Read(ctx context.Context, from uint64, maxBytes int) ([]Message, error)
	// Due returns index entries in order from the slot from, up to the time until, stopping after
	// limit entries or about [MaxBatch] bytes. It also returns when the entry after them is due, or
	// the zero time if there is none.
	Due(ctx context.Context, from Slot, until time.Time, limit int) ([]Entry, time.Time, error)

	// Acquire makes h the shelf's dispatcher, unless another of the living is (ErrOwned).
	// The fence that it returns makes all earlier ones stale.
	Acquire(ctx context.Context, h Holder, living []Holder) (Fence, error)
	// Release gives the shelf up. With a stale fence it does nothing.
	Release(ctx context.Context, f Fence) error
	// State returns the last commit's state and version: nil and zero before the first.
	State(ctx context.Context) ([]byte, uint64, error)
	// Commit applies c atomically and durably. Repeating the last commit does nothing and succeeds.
	Commit(ctx context.Context, c *Commit) error
	// Redeem returns who holds a keyed ticket's place now. If that is expected, it ends the key's life,
	// so that nobody can take the place any more. For a place already redeemed it returns expected.
	Redeem(ctx context.Context, ticket *Message, expected Origin) (Origin, error)

	// WriteBody durably stores a body that is too large to go inline, and returns its size. On an
	// error nothing is kept. A body that no append claims is removed by the store in time.
	WriteBody(ctx context.Context, o Origin, r io.Reader) (int64, error)
	// OpenBody reads a body back.
	OpenBody(ctx context.Context, o Origin) (io.ReadCloser, error)
}

// A Holder names one run of one process. It is random, and never zero.
type Holder uint64

// A Fence proves that its bearer is the latest to have acquired a shelf.
type Fence uint64

// A Page is a run of messages that arrived together. They are stored, read and freed as one.
type Page struct {
	First, End uint64    // numbers; End is one past the last
	At         time.Time // by the store's clock; never before the page ahead of it
}

// Tail describes the end of a log.
type Tail struct {
	Next  uint64 // the next number, and so the count of messages ever received
	Bytes int64  // weight appended, less weight freed
}

// A Batch is the argument of an append. The store keeps no reference to it.
type Batch struct {
	Drafts []Draft
	// Durable asks that the append survive a crash once it has returned. Tickets do not need it.
	Durable bool
}

// A Draft is a page that has no numbers yet.
type Draft struct {
	Data   []byte
	Count  int
	Weight int64    // the sum of its messages' weights
	Bodies []Origin // the large bodies that it claims

	// Key and Ticket are set when the page is a single ticket that has a key. If that key is live,
	// the page is not appended: Ticket takes over the place of the ticket already there.
	Key    string
	Ticket Origin
}

// A Receipt is the result of an append.
type Receipt struct {
	Tail Tail
	// Displaced gives, for each ticket that took over a place, the ticket that had it.
	Displaced map[Origin]Origin
}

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
