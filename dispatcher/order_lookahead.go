package dispatcher

import (
	"context"
	"fmt"
	"math"
	"sort"
)

// A lookahead knows the senders of messages that their rounds have yet to release.
//
// Rounds may overlap in time, so a later round can release a message while an earlier round still has a message of the
// same sender. The later message must then wait. To find that out, the core reads the earlier rounds ahead of their
// release. While messages are released in the order of their numbers, it never has to.
type lookahead struct {
	// scannedTo says how far the lookahead reaches: every unreleased message below this number that needs
	// an order is in unreleased.
	scannedTo uint64
	// unreleased has each sender's message numbers, in ascending order. The first of each list is still unreleased.
	unreleased map[senderID][]uint64
}

// behindRound reports whether a round has yet to release an earlier message of the job's sender.
// If known is false, the lookahead does not reach the job yet, and scanAhead must extend it.
func (c *Core) behindRound(job *Job) (behind, known bool) {
	l := &c.ordering.lookahead
	number := job.Message.Number
	// Released messages need not be read, so the lookahead skips them. The job's own message is one of them.
	if l.scannedTo < number {
		l.scannedTo = min(c.nextUnreleased(l.scannedTo), number)
	}
	if l.scannedTo == number {
		l.scannedTo++
	}
	unreleased := l.unreleased[job.sender]
	behind = len(unreleased) > 0 && unreleased[0] < number
	return behind, l.scannedTo > number
}

// nextUnreleased returns the first number, from n on, that a round has yet to release, or MaxUint64 if there is none.
func (c *Core) nextUnreleased(n uint64) uint64 {
	rounds := c.state.Rounds
	first := sort.Search(len(rounds), func(i int) bool { return rounds[i].End > n })
	for _, r := range rounds[first:] {
		if next := c.state.Live.next(max(n, r.next)); next < r.End {
			return next
		}
	}
	return math.MaxUint64
}

func (c *Core) isUnreleased(number uint64) bool { return c.nextUnreleased(number) == number }

// scanAhead extends the lookahead by one read of the log, but not beyond the number end.
func (c *Core) scanAhead(ctx context.Context, end uint64) error {
	l := &c.ordering.lookahead
	messages, err := c.readLog(ctx, l.scannedTo, readAheadBytes)
	if err != nil {
		return fmt.Errorf("look ahead for senders: %w", err)
	}
	if l.unreleased == nil {
		l.unreleased = map[senderID][]uint64{}
	}
	for i := range messages {
		m := &messages[i]
		if m.Number >= end {
			break
		}
		if sender := c.senderOf(m); sender != 0 && c.isUnreleased(m.Number) {
			l.unreleased[sender] = append(l.unreleased[sender], m.Number)
		}
		l.scannedTo = m.Number + 1
	}
	return nil
}

// updateLookahead is called when a round has released a job. It takes released messages off the front of the
// sender's list, and lets the sender's queue try again, since that may have waited for this job.
func (c *Core) updateLookahead(job *Job) {
	l := &c.ordering.lookahead
	if len(l.unreleased) == 0 {
		return
	}
	if job.Message.Damage != nil {
		c.ordering.forgetLookahead() // The message may have had a sender when the lookahead read it.
		return
	}
	sender := c.senderOf(job.Message)
	numbers := l.unreleased[sender]
	for len(numbers) > 0 && !c.isUnreleased(numbers[0]) {
		numbers = numbers[1:]
	}
	if len(numbers) > 0 {
		l.unreleased[sender] = numbers
	} else {
		delete(l.unreleased, sender)
	}
	c.ordering.setReady(sender)
}
