package shelf

import (
	"context"
	"time"
)

// A Log is the part of a Shelf that numbers messages in the order of their arrival.
type Log interface {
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
}

// Keys are the part of a Shelf that lets a device's retry take over the place of its held request.
// Appending a ticket that has a key makes that key live, and the ticket its owner. See [Draft].
type Keys interface {
	// ClaimKey returns the present owner of a ticket's key. If the owner is the expected one, the key stops
	// being live, so that no retry can take over any more. For a key that is not live, ClaimKey returns expected.
	ClaimKey(ctx context.Context, ticket *Message, expected Origin) (Origin, error)
}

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
