package dispatcher

import (
	"context"
	"math"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A stored message that fails is kept in the index, at the time shelf.Never, until an operator resends or purges it.

// A Failure is a failed message, with the Status and Error of its last attempt.
type Failure struct {
	Message  shelf.Message
	Round    int // counted from 0
	Attempts int
	Status   int
	Error    string
}

// Failures reads up to limit failed messages whose numbers are at least from, and reports whether more follow.
// It reads the store and needs no dispatcher, so it shows only the failures that have been committed.
func Failures(ctx context.Context, s Source, from uint64, limit int) (failures []Failure, more bool, err error) {
	entries, nextDue, err := s.Due(ctx, shelf.Slot{Due: shelf.Never, Number: from}, shelf.Never, limit)
	for _, e := range entries {
		n, err := decodeNote(&e)
		if err != nil {
			return nil, false, err
		}
		failures = append(failures, Failure{Message: e.Message, Round: n.Round, Attempts: n.Attempts, Status: n.Status, Error: n.Error})
	}
	return failures, !nextDue.IsZero(), err
}

// A Selection picks the failed messages numbered [From, To).
type Selection struct {
	From, To uint64
}

// AllFailed selects every failed message.
var AllFailed = Selection{To: math.MaxUint64}

// Resend makes some of the selected failed messages due at now, with no attempts counted against them.
// It returns how many messages it changed, and the part of the selection that is left for another call.
func (c *Core) Resend(ctx context.Context, sel Selection, now time.Time) (int, Selection, error) {
	failures, rest, err := c.takeFailures(ctx, sel)
	for i := range failures {
		m := &failures[i].Message
		move := shelf.Move{Message: m, From: shelf.Never, To: now}
		move.Note = c.enterIndex(entryNote{Round: failures[i].Round, FirstDue: now.UnixNano()})
		if sender := c.senderOf(m); sender != 0 {
			move.To = sender.queueTime() // The sender's messages must be sent in order again.
		}
		c.history.second(now).resent++
		c.addMove(move)
	}
	return len(failures), rest, err
}

// Purge deletes some of the selected failed messages, which then count as abandoned.
// It returns how many messages it changed, and the part of the selection that is left for another call.
func (c *Core) Purge(ctx context.Context, sel Selection) (int, Selection, error) {
	failures, rest, err := c.takeFailures(ctx, sel)
	for i := range failures {
		m := &failures[i].Message
		c.free(m)
		c.state.Fates[Abandoned]++
		c.addMove(shelf.Move{Message: m, From: shelf.Never})
	}
	return len(failures), rest, err
}

// takeFailures reads the first failed messages of a selection, and stops counting them as failed. The caller must
// move each of them. The second result is the part of the selection that takeFailures has not read.
func (c *Core) takeFailures(ctx context.Context, sel Selection) ([]Failure, Selection, error) {
	s := &c.state
	sel.To = min(sel.To, s.Backlog.End) // Otherwise new failures could keep the caller busy for ever.
	if sel.From >= sel.To {
		return nil, Selection{}, nil
	}
	failures, more, err := Failures(ctx, c.source, sel.From, int(min(indexReadLimit, sel.To-sel.From)))
	if err != nil {
		return nil, sel, err
	}
	var taken []Failure
	for i := range failures {
		m := &failures[i].Message
		sel.From = m.Number + 1
		if m.Number >= sel.To {
			continue
		}
		if !c.index.claim(m.Number) {
			continue // An earlier call has resent or purged the message, and its commit is not yet stored.
		}
		s.Fates[Failed]--
		s.Kept--
		s.KeptBytes = max(s.KeptBytes-m.Weight(), 0)
		taken = append(taken, failures[i])
	}
	if !more {
		sel = Selection{}
	}
	return taken, sel, nil
}
