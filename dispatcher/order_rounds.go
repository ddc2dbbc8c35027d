package dispatcher

import (
	"context"
	"fmt"
	"math"
	"sort"
)

// Rounds may overlap, so a message can fall due while an earlier round still has one of its sender's.
// Only then are the earlier rounds read ahead, to learn whose messages they have.

// unreleased knows the senders of the messages that their rounds have yet to release.
type unreleased struct {
	scanned uint64              // every such message below this number is in numbers
	numbers map[sender][]uint64 // ascending; the first of each list is still unreleased
}

// behindRound reports whether a round has yet to release an earlier message of the job's sender.
// If that is not known, call scanRounds.
func (c *Core) behindRound(job *Job) (known, behind bool) {
	u, number := &c.ordering.unreleased, job.Message.Number
	if u.scanned < number {
		u.scanned = min(c.nextUnreleased(u.scanned), number)
	}
	if u.scanned == number {
		u.scanned++
	}
	earlier := u.numbers[job.sender]
	return u.scanned > number, len(earlier) > 0 && earlier[0] < number
}

// nextUnreleased returns the first number, from n on, that a round has yet to release.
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

// scanRounds reads the next of the unreleased messages below the number end.
func (c *Core) scanRounds(ctx context.Context, end uint64) error {
	u := &c.ordering.unreleased
	messages, err := c.read(ctx, u.scanned, readAhead)
	if err != nil {
		return fmt.Errorf("look ahead for senders: %w", err)
	}
	if u.numbers == nil {
		u.numbers = map[sender][]uint64{}
	}
	for i := 0; i < len(messages) && messages[i].Number < end; i++ {
		m := &messages[i]
		if s := c.senderOf(m); s != 0 && c.nextUnreleased(m.Number) == m.Number {
			u.numbers[s] = append(u.numbers[s], m.Number)
		}
		u.scanned = m.Number + 1
	}
	return nil
}

// noteRelease lets the messages that waited for a job's release go on.
func (c *Core) noteRelease(job *Job) {
	u := &c.ordering.unreleased
	if len(u.numbers) == 0 {
		return
	}
	s := c.senderOf(job.Message)
	numbers := u.numbers[s]
	for len(numbers) > 0 && c.nextUnreleased(numbers[0]) != numbers[0] {
		numbers = numbers[1:]
	}
	if len(numbers) > 0 {
		u.numbers[s] = numbers
	} else {
		delete(u.numbers, s)
	}
	c.ordering.wake(s)
}
