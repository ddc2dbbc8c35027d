package dispatcher

import (
	"context"
	"time"
)

// Counts says where every message is. Received is always the sum of the others.
type Counts struct {
	Received  uint64 `json:"received"`
	Shelved   uint64 `json:"shelved"`
	InFlight  uint64 `json:"in_flight"`
	Delivered uint64 `json:"delivered"`
	Dropped   uint64 `json:"dropped"`
	Failed    uint64 `json:"failed"`
	Abandoned uint64 `json:"abandoned"`
}

// Status describes a flow at one instant.
type Status struct {
	Counts
	Answers
	// ShelvedBytes is the weight of all messages on the shelf.
	ShelvedBytes int64 `json:"shelved_bytes"`
	// Planned counts the messages that have fallen due so far.
	Planned uint64 `json:"planned"`
	// Released counts the planned messages that have been sent at least once, or dropped.
	Released uint64 `json:"released"`
	// Delayed counts the shelved messages that wait out a delay, or wait for their device to be available.
	Delayed uint64 `json:"delayed"`
	// Queued counts the shelved messages that wait for their sender's earlier messages.
	Queued uint64 `json:"queued"`
	// Retrying counts the shelved messages that wait for another attempt.
	Retrying uint64 `json:"retrying"`
	// Retries counts the attempts so far that led to another attempt.
	Retries uint64 `json:"retries"`
	// FailedKept counts the failed messages that can be resent.
	FailedKept uint64 `json:"failed_kept"`
	Paused     bool   `json:"paused"`

	// Round is the number of the open round, counted from 1.
	Round int `json:"round"`
	// RoundMessages is how many messages the open round has so far.
	RoundMessages uint64 `json:"round_messages"`
	// RunningRounds counts the rounds that have closed and not yet ended.
	RunningRounds int `json:"running_rounds"`
	// NextDue is when a message is next due for its first attempt. It is zero if no such time is known.
	NextDue time.Time `json:"next_due,omitzero"`
	// Unscheduled counts the open round's messages that no batch or schedule has taken yet. A new strategy takes them over.
	Unscheduled uint64 `json:"unscheduled"`
}

// Empty reports whether the shelf holds no message.
func (s *Status) Empty() bool { return s.Shelved+s.InFlight+s.FailedKept == 0 }

// Status describes the flow at now.
func (c *Core) Status(ctx context.Context, now time.Time) (Status, error) {
	if err := c.readTail(ctx); err != nil {
		return Status{}, err
	}
	return c.status(now), nil
}

// readTail learns how many messages the source has received. Other replicas append to it too, so only it can tell.
func (c *Core) readTail(ctx context.Context) error {
	tail, err := c.source.Tail(ctx)
	// Of two reads that overlap, the older may return last.
	if err == nil && tail.Next >= c.tail.Next {
		c.tail = tail
	}
	return err
}

// status describes the flow at now, from memory.
func (c *Core) status(now time.Time) Status {
	s := &c.state
	received := max(c.tail.Next, s.Backlog.End) // The rounds may have taken in pages since the tail was read.

	// The state counts a job in flight as still being in the log or the index. These four counts leave such jobs out.
	inLog := s.Live.count(0, received) - uint64(c.inFlight.fromLog())
	retrying := s.Deferred - s.Delayed - s.Queued - uint64(c.inFlight.retries)
	delayedInIndex := s.Delayed - uint64(c.inFlight.delayed)
	queuedInIndex := s.Queued - uint64(c.inFlight.queued)

	status := Status{
		Counts: Counts{
			Received:  received,
			Shelved:   inLog + retrying + delayedInIndex + queuedInIndex,
			InFlight:  uint64(c.inFlight.all),
			Delivered: s.Fates[Delivered],
			Dropped:   s.Fates[Dropped],
			Failed:    s.Fates[Failed],
			Abandoned: s.Fates[Abandoned],
		},
		Answers:       c.answers(),
		ShelvedBytes:  c.tail.Bytes,
		Released:      received - inLog - delayedInIndex - queuedInIndex,
		Delayed:       delayedInIndex + uint64(c.delays.Len()-c.delays.fromIndex),
		Queued:        queuedInIndex + uint64(c.ordering.unspilled.jobs),
		Retrying:      retrying,
		Retries:       s.Fates[Retry],
		FailedKept:    s.Kept,
		Paused:        s.paused(),
		Round:         s.Backlog.Round + 1,
		RoundMessages: received - s.Backlog.First,
		Unscheduled:   received - s.Backlog.Ready,
	}
	status.Planned = status.Released + status.Queued
	for _, r := range s.Rounds {
		if r.closed() {
			status.RunningRounds++
		}
		status.Planned += c.overdue(r, now)
	}

	if len(c.dueRounds) > 0 {
		status.NextDue = c.dueRounds[0].due
	}
	status.NextDue = sooner(status.NextDue, c.delayDue())
	if delayedInIndex > 0 {
		status.NextDue = sooner(status.NextDue, c.indexDue())
	}
	return status
}

// overdue returns how many of a round's messages have fallen due by now and are not yet released.
func (c *Core) overdue(r *round, now time.Time) uint64 {
	var dueEnd uint64 // one past the last number that is due
	switch {
	case c.flushed(r):
		dueEnd = r.End
	case !r.untimed:
		// A schedule stands still during a pause.
		dueEnd = r.First + uint64(r.schedule.DueBy(sooner(c.state.PausedAt, now)))
	case r.period.strategy.Paced():
		dueEnd = r.next // Under a rate, a message gets its time only when its turn comes.
	default:
		dueEnd = r.End // A batch is due as soon as it is cut.
	}
	return c.state.Live.count(r.next, dueEnd)
}
