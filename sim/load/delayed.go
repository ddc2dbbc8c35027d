package load

import (
	"cmp"
	"context"
	"sync"
	"time"
	"unique"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/shelf"
)

// delayed is a backlog's due-time index. It has three words for each message that waits out a delay, since
// the rest follows from the number.
type delayed struct {
	mu      sync.Mutex
	waiting *btree.BTreeG[wait]
}

type wait struct {
	due    int64 // in Unix nanoseconds
	number uint64
	note   unique.Handle[string] // nearly all are alike
}

func (a wait) before(b wait) bool {
	return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.number, b.number)) < 0
}

// Commit implements [dispatcher.Committer]. It keeps only the moves.
func (b *backlog) Commit(_ context.Context, c *shelf.Commit) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range c.Moves {
		if !m.From.IsZero() {
			b.waiting.Delete(wait{due: m.From.UnixNano(), number: m.Message.Number})
		}
		if !m.To.IsZero() {
			b.waiting.Set(wait{m.To.UnixNano(), m.Message.Number, unique.Make(string(m.Note))})
		}
	}
	return nil
}

func (b *backlog) Due(_ context.Context, from shelf.Slot, until time.Time, limit int) (entries []shelf.Entry, next time.Time, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var first wait
	if !from.Due.IsZero() {
		first = wait{due: from.Due.UnixNano(), number: from.Number}
	}
	b.waiting.Ascend(first, func(w wait) bool {
		if due := time.Unix(0, w.due); due.After(until) || len(entries) == limit {
			next = due
		} else {
			entries = append(entries, shelf.Entry{Due: due, Note: []byte(w.note.Value()), Message: b.message(w.number, b.page(w.number))})
		}
		return next.IsZero()
	})
	return entries, next, nil
}
