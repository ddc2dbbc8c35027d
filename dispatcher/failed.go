package dispatcher

import (
	"context"
	"math"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Failure is a failed message, and why its last attempt failed.
type Failure struct {
	Message  shelf.Message
	Round    int // counted from 0
	Attempts int
	Status   int
	Error    string
}

// Failures reads up to limit failed messages from the number from on, and reports whether more follow.
// It shows what has been committed.
func Failures(ctx context.Context, s Source, from uint64, limit int) (failures []Failure, more bool, err error) {
	entries, next, err := s.Due(ctx, shelf.Slot{Due: shelf.Never, Number: from}, shelf.Never, limit)
	for _, e := range entries {
		n, err := noteOf(&e)
		if err != nil {
			return nil, false, err
		}
		failures = append(failures, Failure{Message: e.Message, Round: n.Round, Attempts: n.Attempts, Status: n.Status, Error: n.Error})
	}
	return failures, !next.IsZero(), err
}

// A Selection picks the failed messages numbered [From, To).
type Selection struct {
	From, To uint64
}

// AllFailed selects every failed message.
var AllFailed = Selection{To: math.MaxUint64}

// Refate gives some of the selected failed messages a new fate: Shelved to send them again, or
// Abandoned to purge them. It returns how many it changed, and what is left to do.
func (c *Core) Refate(ctx context.Context, sel Selection, fate Fate, now time.Time) (int, Selection, error) {
	s := &c.state
	sel.To = min(sel.To, s.Backlog.End) // or new failures could keep the caller busy for ever
	if sel.From >= sel.To {
		return 0, Selection{}, nil
	}
	failures, more, err := Failures(ctx, c.source, sel.From, int(min(indexPage, sel.To-sel.From)))
	if err != nil {
		return 0, sel, err
	}
	changed := 0
	for i := range failures {
		m := &failures[i].Message
		sel.From = m.Number + 1
		if m.Number >= sel.To || !c.index.take(m.Number) {
			continue
		}
		move := shelf.Move{Message: m, From: shelf.Never}
		if fate == Retry {
			move.To, move.Note = now, c.enterIndex(note{Round: failures[i].Round, Planned: now.UnixNano()})
			if sender := c.senderOf(m); sender != 0 {
				move.To = sender.slot()
			}
			c.history.at(now).resent++
		} else {
			c.free(m)
			s.Fates[Abandoned]++
		}
		c.move(move)
		s.Fates[Failed]--
		s.Kept--
		s.KeptBytes = max(s.KeptBytes-m.Weight(), 0)
		changed++
	}
	if !more {
		sel = Selection{}
	}
	return changed, sel, nil
}
