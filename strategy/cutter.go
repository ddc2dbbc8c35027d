package strategy

import (
	"math"
	"time"
)

// A Backlog is the open round: the messages numbered [First, End). Store it to resume a Cutter.
type Backlog struct {
	Round int    `json:"round"` // counted from 0
	First uint64 `json:"first"`
	Ready uint64 `json:"ready"` // batches have released [First, Ready)
	End   uint64 `json:"end"`
	Batch int    `json:"batch"` // batches filled in this round

	Opened  time.Time `json:"opened"`  // when message First joined
	Waiting time.Time `json:"waiting"` // when message Ready joined
	Last    time.Time `json:"last"`    // when message End-1 joined
	// Changed is when the flow's settings last changed. Time alone cuts nothing before that, or a new time-out
	// would close the round in the past, and its whole schedule would be overdue.
	Changed time.Time `json:"changed,omitzero"`
}

// A Cut says that a round's messages [First, End) have their schedule as of At. Batches cut one
// round many times, each time further; other strategies cut it once.
type Cut struct {
	Round      int
	First, End uint64
	At         time.Time
	Closed     string // why the round closed, or empty while it stays open
	// Whole says that the messages which the schedule does not take stay in this round, and do not open the next.
	Whole bool
}

// A Cutter divides a stream of arrivals into rounds and batches. Its cuts depend on the times of
// the arrivals, and not on when it is told of them.
type Cutter struct {
	*Backlog
	Strategy *Strategy
	Rule     Round
	Emit     func(Cut)
}

// Arrive adds n messages that came at one time.
func (c Cutter) Arrive(n int, at time.Time) {
	c.Expire(at)
	if c.End == c.First {
		c.Opened = at
	}
	if c.End == c.Ready {
		c.Waiting = at
	}
	c.End += uint64(n)
	c.Last = at
	c.Fill(at)
}

// Fill cuts the rounds and batches that are full. Call it after changing Strategy or Rule.
func (c Cutter) Fill(at time.Time) {
	size := uint64(c.Rule.Messages)
	for size > 0 && c.End-c.First >= size {
		c.close(max(c.First+size, c.Ready), at, "messages")
	}
	sizes, ready := c.Strategy.batches, c.Ready
	for len(sizes) > 0 && c.End-ready >= uint64(sizes[c.Batch%len(sizes)]) {
		ready += uint64(sizes[c.Batch%len(sizes)])
		c.Batch++
	}
	if ready > c.Ready {
		c.release(ready, at)
	}
}

// NextChange returns the least End at which an arrival can cause a cut, or bring the Deadline forward.
// It is [math.MaxUint64] if no arrival can.
func (c Cutter) NextChange() uint64 {
	sizes := c.Strategy.batches
	startsClock := c.End == c.First || c.End == c.Ready
	if startsClock {
		return c.End + 1
	}
	end := uint64(math.MaxUint64)
	if c.Rule.Messages > 0 {
		end = c.First + uint64(c.Rule.Messages)
	}
	if len(sizes) > 0 {
		end = min(end, c.Ready+uint64(sizes[c.Batch%len(sizes)]))
	}
	return end
}

// release cuts the open round up to the number ready, and leaves it open.
func (c Cutter) release(ready uint64, at time.Time) {
	c.Ready, c.Waiting = ready, at
	c.Emit(Cut{Round: c.Round, First: c.First, End: ready, At: at})
}

// Deadline returns when time alone will next cause a cut, or the zero time.
func (c Cutter) Deadline() time.Time {
	at, _ := c.deadline()
	return at
}

// deadline is Deadline with the reason for which the round will close.
// The reason is empty if the round stays open, and only a part-filled batch leaves.
func (c Cutter) deadline() (at time.Time, reason string) {
	consider := func(since time.Time, wait time.Duration, why string) {
		if t := since.Add(wait); wait > 0 && (at.IsZero() || t.Before(at)) {
			at, reason = t, why
		}
	}
	if c.End > c.First {
		consider(c.Last, time.Duration(c.Rule.Idle), "idle")
		consider(c.Opened, time.Duration(c.Rule.Timeout), "timeout")
	}
	if c.End > c.Ready && !c.Strategy.Scheduled() {
		consider(c.Waiting, c.Strategy.maxWait, "")
	}
	if !at.IsZero() && at.Before(c.Changed) {
		at = c.Changed
	}
	return at, reason
}

// Expire makes the cuts whose time has come by now.
func (c Cutter) Expire(now time.Time) {
	for {
		at, reason := c.deadline()
		if at.IsZero() || at.After(now) {
			return
		}
		if reason != "" {
			c.close(c.End, at, reason)
		} else {
			c.Batch++
			c.release(c.End, at)
		}
	}
}

// Close closes the open round, if it holds anything.
func (c Cutter) Close(at time.Time, reason string) {
	c.Expire(at)
	if c.End > c.First {
		c.close(c.End, at, reason)
	}
}

// Flush closes the open round, and carries nothing over, whatever its schedule would take.
func (c Cutter) Flush(at time.Time) {
	c.Expire(at)
	if c.End > c.First {
		c.Emit(Cut{Round: c.Round, First: c.First, End: c.End, At: at, Closed: "flush", Whole: true})
		c.reopen(c.End, at)
	}
}

// Seal closes the part of the open round that batches have released, so that another strategy can
// take over the rest. It uses neither Strategy nor Rule.
func (c Cutter) Seal(at time.Time) {
	if c.Ready > c.First {
		c.Emit(Cut{Round: c.Round, First: c.First, End: c.Ready, At: at, Closed: "strategy changed"})
		c.reopen(c.Ready, at)
	}
}

// close ends the round at the number end. What its schedule does not take opens the next round.
func (c Cutter) close(end uint64, at time.Time, reason string) {
	c.Emit(Cut{Round: c.Round, First: c.First, End: end, At: at, Closed: reason})
	c.reopen(c.First+uint64(c.Strategy.Takes(int(end-c.First))), at)
}

// reopen opens the next round, with the messages from the number first on.
func (c Cutter) reopen(first uint64, at time.Time) {
	*c.Backlog = Backlog{Round: c.Round + 1, First: first, Ready: first, End: c.End, Opened: at, Waiting: at, Last: at}
}
