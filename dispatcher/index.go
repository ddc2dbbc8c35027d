package dispatcher

import (
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// indexReadLimit is how many entries are read from the index at once.
const indexReadLimit = 256

// An indexReader yields the delayed messages and retries in the shelf's index as they fall due.
//
// The index is sorted by time, and has three parts. Real times come first, and this type reads only those.
// The senders' queues begin at firstQueueTime, and are read by loadQueue. Failed messages are at [shelf.Never].
//
// Reading an entry does not remove it: only a commit does. So the reader remembers which messages the core has
// claimed, and yields none of them a second time.
type indexReader struct {
	// buffered has entries that are due and claimed, and that pop has not yet returned.
	buffered []shelf.Entry
	// cursor is where the next read begins. All entries before it are claimed.
	cursor shelf.Slot
	// nextDue is the earliest time at which an entry from the cursor on can be due. It is zero if there is no entry.
	nextDue time.Time
	// claimed has the numbers of the messages whose stored entries are out of date. A message is claimed from when
	// it is read or moved until its move is committed.
	claimed map[uint64]struct{}
}

// due returns when pop may next yield a job, or the zero time.
func (x *indexReader) due() time.Time {
	if len(x.buffered) > 0 {
		return x.buffered[0].Due
	}
	return x.nextDue
}

// claim claims a message. It returns false if the message was claimed already.
func (x *indexReader) claim(number uint64) bool {
	_, already := x.claimed[number]
	x.claimed[number] = struct{}{}
	return !already
}

// pop returns a job for the earliest entry that is due, or nil if it turns out that no entry is.
func (x *indexReader) pop(ctx context.Context, source Source, now time.Time) (*Job, error) {
	if len(x.buffered) == 0 {
		if err := x.fill(ctx, source, now); err != nil {
			return nil, err
		}
	}
	if len(x.buffered) == 0 {
		return nil, nil
	}
	job, err := jobFromEntry(&x.buffered[0])
	if err != nil {
		return nil, err
	}
	x.buffered = x.buffered[1:]
	if len(x.buffered) == 0 {
		x.buffered = nil // Let the messages' memory go.
	}
	return job, nil
}

// fill reads the next entries that are due at now, and buffers those that it can claim.
func (x *indexReader) fill(ctx context.Context, source Source, now time.Time) error {
	entries, nextDue, err := source.Due(ctx, x.cursor, now, indexReadLimit)
	if err != nil {
		return fmt.Errorf("read delayed messages and retries: %w", err)
	}
	x.nextDue = time.Time{}
	if isRealTime(nextDue) {
		x.nextDue = nextDue
	}
	for _, e := range entries {
		x.cursor = slotAfter(&e)
		if x.claim(e.Message.Number) {
			x.buffered = append(x.buffered, e)
		}
	}
	return nil
}

// rewind gives up the buffered entries, and makes the next pop read from the start of the index.
func (x *indexReader) rewind(now time.Time) {
	for _, e := range x.buffered {
		delete(x.claimed, e.Message.Number)
	}
	x.buffered = nil
	x.cursor = shelf.Slot{}
	x.nextDue = now
}

// moveCommitted ends the claim on a moved message, and makes sure that pop will find its new entry, if it has one.
func (x *indexReader) moveCommitted(m shelf.Move) {
	delete(x.claimed, m.Message.Number)
	if !isRealTime(m.To) {
		return
	}
	x.nextDue = sooner(x.nextDue, m.To)
	if !m.To.After(x.cursor.Due) {
		x.cursor = shelf.Slot{Due: m.To}
	}
}

// isRealTime reports whether t is set, and is in the part of the index whose entries fall due.
func isRealTime(t time.Time) bool { return !t.IsZero() && t.Before(firstQueueTime) }

// slotAfter returns the place in the index from which a read goes on after e.
func slotAfter(e *shelf.Entry) shelf.Slot {
	return shelf.Slot{Due: e.Due, Number: e.Message.Number + 1}
}
