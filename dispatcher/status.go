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
	ShelvedBytes int64  `json:"shelved_bytes"`
	Planned      uint64 `json:"planned"`     // messages that have fallen due
	Released     uint64 `json:"released"`    // those of them that have been sent or dropped
	Delayed      uint64 `json:"delayed"`     // shelved messages that wait out a delay, or for their device
	Queued       uint64 `json:"queued"`      // shelved messages that wait for their sender's earlier ones
	Retrying     uint64 `json:"retrying"`    // shelved messages that wait for another attempt
	Retries      uint64 `json:"retries"`     // attempts that led to another
	FailedKept   uint64 `json:"failed_kept"` // failed messages that can be sent again
	Paused       bool   `json:"paused"`

	Round         int       `json:"round"`          // the open one, counted from 1
	RoundMessages uint64    `json:"round_messages"` // in it so far
	RunningRounds int       `json:"running_rounds"` // closed, and not yet ended
	NextDue       time.Time `json:"next_due,omitzero"`
}

// Empty reports whether the shelf holds no message.
func (s *Status) Empty() bool { return s.Shelved+s.InFlight+s.FailedKept == 0 }

// Status describes the flow at now.
func (c *Core) Status(ctx context.Context, now time.Time) (Status, error) {
	tail, err := c.source.Tail(ctx)
	if err != nil {
		return Status{}, err
	}
	s := &c.state
	waiting := s.Live.count(0, tail.Next) - uint64(c.inFlight-c.retrying-c.undelayed-c.unqueued)
	retrying := s.Deferred - s.Delayed - s.Queued - uint64(c.retrying)
	delayed, queued := s.Delayed-uint64(c.undelayed), s.Queued-uint64(c.unqueued)
	status := Status{
		Counts: Counts{
			Received: tail.Next, Shelved: waiting + retrying + delayed + queued, InFlight: uint64(c.inFlight),
			Delivered: s.Fates[Delivered], Dropped: s.Fates[Dropped], Failed: s.Fates[Failed], Abandoned: s.Fates[Abandoned],
		},
		Answers:      c.answers(),
		ShelvedBytes: tail.Bytes,
		Released:     tail.Next - waiting - delayed - queued,
		Queued:       queued + uint64(c.ordering.waiting.jobs),
		Delayed:      delayed + uint64(c.delays.Len()-c.delays.swept),
		Retrying:     retrying, Retries: s.Fates[Retry], FailedKept: s.Kept,
		Paused: !s.Paused.IsZero(),
		Round:  s.Backlog.Round + 1, RoundMessages: tail.Next - s.Backlog.First,
	}
	status.Planned = status.Released + status.Queued
	for _, r := range s.Rounds {
		if r.Size > 0 {
			status.RunningRounds++
		}
		end := r.End
		switch {
		case c.flushed(r):
		case !r.batched:
			end = r.First + uint64(r.schedule.DueBy(sooner(s.Paused, now)))
		case r.rule.strategy.Paced():
			end = r.next // only the next message has a time yet
		}
		status.Planned += s.Live.count(r.next, end)
	}
	if len(c.queue) > 0 {
		status.NextDue = c.queue[0].due
	}
	if status.NextDue = sooner(status.NextDue, c.delayDue()); delayed > 0 {
		status.NextDue = sooner(status.NextDue, c.indexDue())
	}
	return status, nil
}
