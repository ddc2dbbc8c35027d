package visit

import (
	"context"
	"sync"
	"time"
	"unique"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/shelf"
)

// A dueIndex holds the messages that are waiting out a delay, in order of their due times.
type dueIndex struct {
	mu      sync.Mutex
	waiting *btree.BTreeG[dueEntry]
}

// A dueEntry is one delayed message. It is small, since the generator can make the message again from its number.
type dueEntry struct {
	due    int64 // in Unix nanoseconds
	number uint64
	// note is the dispatcher's note on the message. It is interned, since nearly all notes are alike.
	note unique.Handle[string]
}

func (a dueEntry) before(b dueEntry) bool {
	if a.due != b.due {
		return a.due < b.due
	}
	return a.number < b.number
}

// Commit implements [dispatcher.Committer]. It applies the moves into and out of the index, and ignores the rest.
func (g *generator) Commit(_ context.Context, c *shelf.Commit) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range c.Moves {
		if !m.From.IsZero() {
			g.waiting.Delete(dueEntry{due: m.From.UnixNano(), number: m.Message.Number})
		}
		if !m.To.IsZero() {
			g.waiting.Set(dueEntry{due: m.To.UnixNano(), number: m.Message.Number, note: unique.Make(string(m.Note))})
		}
	}
	return nil
}

// Due implements [dispatcher.Source].
func (g *generator) Due(_ context.Context, from shelf.Slot, until time.Time, limit int) (entries []shelf.Entry, next time.Time, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var first dueEntry
	if !from.Due.IsZero() {
		first = dueEntry{due: from.Due.UnixNano(), number: from.Number}
	}
	g.waiting.Ascend(first, func(e dueEntry) bool {
		due := time.Unix(0, e.due)
		if due.After(until) || len(entries) == limit {
			next = due
			return false
		}
		message := g.message(e.number, g.page(e.number))
		entries = append(entries, shelf.Entry{Due: due, Note: []byte(e.note.Value()), Message: message})
		return true
	})
	return entries, next, nil
}
