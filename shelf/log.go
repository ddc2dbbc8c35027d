package shelf

import (
	"context"
	"time"
)

// A Log is the part of a Shelf that numbers messages in the order of their arrival.
type Log interface {
	// Append adds all of a batch's pages to the log, or none. Use an [Appender] to gather them.
	Append(ctx context.Context, b *Batch) (Receipt, error)
	// Tail reports how far the log reaches.
	Tail(ctx context.Context) (Tail, error)
	// Watch has the shelf call appended after appends, with the new Tail.Next, or math.MaxUint64 if it does not know that.
	// Calls may merge. The function replaces any earlier one, and may be nil. It must not block or call the store.
	// Only a process that has acquired the shelf hears of the appends of other processes.
	Watch(appended func(next uint64))

	// Pages lists up to limit pages that end after the number from, without reading them.
	Pages(ctx context.Context, from uint64, limit int) ([]Page, error)
	// Read returns the messages of whole pages, beginning with the first page that ends after from
	// and stopping once maxBytes are read. The caller owns them.
	Read(ctx context.Context, from uint64, maxBytes int) ([]Message, error)
}

// A Page is a run of messages that arrived together. They are stored, read and freed as one.
type Page struct {
	// The page has the messages numbered [First, End).
	First, End uint64
	// At is when the page was appended, by the store's clock. It is never before the time of the previous page.
	At time.Time
}

// Tail describes the end of a log.
type Tail struct {
	// Next is the number that the next message will get, and so the count of all messages ever received.
	Next uint64
	// Bytes is the weight of the messages on the shelf: all that was appended, less all that commits have freed.
	Bytes int64
}

// A Batch is the argument of an append. The store keeps no reference to it.
type Batch struct {
	Drafts []Draft
	// Durable asks that the append survive a crash once it has returned. Tickets do not need that.
	Durable bool
}

// A Draft is a page that has no numbers yet.
type Draft struct {
	// Data has Count messages, one after the other, as [Message.Encode] writes them.
	Data  []byte
	Count int
	// Weight is the sum of the messages' weights.
	Weight int64
	// Bodies names the bodies of the Large messages. The append claims them, so that the store keeps them.
	Bodies []Origin

	// Key and Ticket are set when the draft is a single ticket that has a key. If that key is live,
	// the draft is not appended, and Ticket becomes the key's owner. See [Keys].
	Key    string
	Ticket Origin
}

// A Receipt is the result of an append.
type Receipt struct {
	Tail Tail
	// Displaced maps each ticket that took over a live key to the key's previous owner.
	Displaced map[Origin]Origin
}
