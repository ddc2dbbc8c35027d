package dispatcher

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// indexPage is how many entries are read from the due-time index at once.
const indexPage = 256

// index is the dispatcher's view of the shelf's due-time index, where delays, retries and failures wait.
// The senders' queues are there too, but they are read by [Core.load].
type index struct {
	ready  []shelf.Entry // read, due, and not yet released
	cursor shelf.Slot    // all entries before it are taken
	next   time.Time     // no entry from the cursor on is due before this; zero if there is none
	// taken has the messages whose stored entries are out of date: from when they are read or moved
	// until that move is committed.
	taken map[uint64]struct{}
}

// A note is stored beside each entry.
type note struct {
	Round    int    `json:"round"`
	Drop     bool   `json:"drop,omitempty"`
	Delayed  bool   `json:"delayed,omitempty"`
	Queued   bool   `json:"queued,omitempty"`
	HeadOf   sender `json:"head_of,omitempty"`
	Limited  int    `json:"limited,omitempty"`
	Planned  int64  `json:"planned,omitempty"` // when the first attempt was due, in Unix nanoseconds
	Attempts int    `json:"attempts,omitempty"`
	Status   int    `json:"status,omitempty"`
	Error    string `json:"error,omitempty"`
}

// note describes a job that has not been attempted since it was last stored.
func (j *Job) note() note {
	n := note{Round: j.Round, Drop: j.Drop, Planned: j.planned.UnixNano(), Attempts: j.Attempt - 1, Limited: j.limited}
	if j.head {
		n.HeadOf = j.sender
	}
	return n
}

func (n note) encode() []byte {
	data, _ := json.Marshal(n) // numbers and a string cannot fail
	return data
}

func noteOf(e *shelf.Entry) (n note, err error) {
	if err := json.Unmarshal(e.Note, &n); err != nil {
		return n, fmt.Errorf("note on message %d: %w", e.Message.Number, err)
	}
	return n, nil
}

func jobOf(e *shelf.Entry) (*Job, error) {
	n, err := noteOf(e)
	job := &Job{
		Message: &e.Message, Round: n.Round, Attempt: n.Attempts + 1, Due: e.Due, Drop: n.Drop,
		slot: e.Due, delayed: n.Delayed, queued: n.Queued, planned: e.Due, limited: n.Limited,
		sender: n.HeadOf, head: n.HeadOf != 0, storedAsHead: n.HeadOf != 0,
	}
	if n.Planned != 0 {
		job.planned = time.Unix(0, n.Planned)
	}
	return job, err
}

// rewind gives back the entries that have been read and not released.
func (x *index) rewind(now time.Time) {
	for _, e := range x.ready {
		delete(x.taken, e.Message.Number)
	}
	x.ready, x.cursor, x.next = nil, shelf.Slot{}, now
}

// due returns when the index may next yield a message, or the zero time.
func (x *index) due() time.Time {
	if len(x.ready) > 0 {
		return x.ready[0].Due
	}
	return x.next
}

// take claims a message's entry, unless it is already claimed.
func (x *index) take(number uint64) bool {
	_, taken := x.taken[number]
	x.taken[number] = struct{}{}
	return !taken
}

// pop returns a job for the earliest entry that is due, or nil if it turns out that there is none.
func (x *index) pop(ctx context.Context, from Source, now time.Time) (*Job, error) {
	if len(x.ready) == 0 {
		entries, next, err := from.Due(ctx, x.cursor, now, indexPage)
		if err != nil {
			return nil, fmt.Errorf("read delayed messages and retries: %w", err)
		}
		x.next = next
		if !next.Before(firstQueueSlot) {
			x.next = time.Time{}
		}
		for _, e := range entries {
			x.cursor = shelf.Slot{Due: e.Due, Number: e.Message.Number + 1}
			if x.take(e.Message.Number) {
				x.ready = append(x.ready, e)
			}
		}
		if len(x.ready) == 0 {
			return nil, nil
		}
	}
	job, err := jobOf(&x.ready[0])
	if err != nil {
		return nil, err
	}
	x.ready = x.ready[1:]
	if len(x.ready) == 0 {
		x.ready = nil
	}
	return job, nil
}

// moved notes that a move has been committed.
func (x *index) moved(m shelf.Move) {
	delete(x.taken, m.Message.Number)
	if m.To.IsZero() || !m.To.Before(firstQueueSlot) {
		return
	}
	x.next = sooner(x.next, m.To)
	if !m.To.After(x.cursor.Due) {
		x.cursor = shelf.Slot{Due: m.To}
	}
}
