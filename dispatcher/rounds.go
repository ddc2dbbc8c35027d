package dispatcher

import (
	"container/heap"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

const (
	// maxRounds bounds the stored state. Further rounds are cut as earlier ones end, with the
	// times that they would have had.
	maxRounds = 4096
	// intakePages is how many pages one step takes in.
	intakePages = 1024
	// commitArrivals bounds how many arrivals a restart has to go over again.
	commitArrivals = 10_000
	// stuckAfter is how long a round may stand short before the log says so.
	stuckAfter = 30 * time.Second
	// readAhead is shared by the running rounds, in bytes. Each reads at least one page.
	readAhead = 256 << 10
)

// A round is a range of the log that has a schedule.
type round struct {
	Index   int       `json:"index"`
	First   uint64    `json:"first"`
	End     uint64    `json:"end"`  // of what its schedule takes
	Size    int       `json:"size"` // messages that it held when it closed; zero while it is open
	Start   time.Time `json:"start"`
	Fates   tally     `json:"fates"`             // of first attempts
	Delayed uint64    `json:"delayed,omitempty"` // messages that went on to wait in the index
	Latest  int64     `json:"latest"`            // the worst lateness, in nanoseconds

	rule     *rule
	schedule *strategy.Schedule
	dice     strategy.Dice
	batched  bool
	byDevice bool
	left     uint64          // live messages
	next     uint64          // the number to release next
	due      time.Time       // of next
	queued   bool            // in Core.queue
	ahead    []shelf.Message // read and not yet released
}

// A mark is a close through the API. It takes effect when intake reaches its place in the log.
type mark struct {
	UpTo  uint64    `json:"up_to"`
	At    time.Time `json:"at"`
	Flush bool      `json:"flush,omitempty"`
}

// intake tells the cutter of new pages and of the time, and returns when it next has work.
func (c *Core) intake(ctx context.Context, now time.Time) (time.Time, error) {
	s := &c.state
	// Before a deadline closes anything, make sure that no arrival has been missed.
	if deadline := c.cutter.Deadline(); c.unseen || !deadline.IsZero() && !deadline.After(now) {
		if len(s.Rounds) >= maxRounds {
			return time.Time{}, nil
		}
		pages, err := c.source.Pages(ctx, s.Backlog.End, intakePages)
		if err != nil {
			return time.Time{}, fmt.Errorf("list new messages: %w", err)
		}
		c.unseen = true
		for _, p := range pages {
			c.applyMarks()
			if len(s.Rounds) >= maxRounds {
				return now, nil
			}
			c.cutter.Arrive(int(p.End-p.First), p.At)
			c.history.at(sooner(p.At, now)).Received += uint32(p.End - p.First)
		}
		c.changes.dirty = c.changes.dirty || s.Backlog.End-c.changes.seen >= commitArrivals
		if len(pages) == intakePages {
			return now, nil
		}
		c.unseen = false
		c.applyMarks()
		c.cutter.Expire(now)
	}
	return sooner(c.cutter.Deadline(), c.warnIfStuck(now)), nil
}

func (c *Core) applyMarks() {
	s := &c.state
	for ; len(s.Marks) > 0 && s.Marks[0].UpTo <= s.Backlog.End; s.Marks = s.Marks[1:] {
		if m := s.Marks[0]; m.Flush {
			c.cutter.Flush(m.At)
		} else {
			c.cutter.Close(m.At, "api")
		}
		c.changes.dirty = true
	}
}

// warnIfStuck returns when to look again.
func (c *Core) warnIfStuck(now time.Time) time.Time {
	b, rule := &c.state.Backlog, c.config.Round
	onlyByCount := rule.Messages > 0 && rule.Idle == 0 && rule.Timeout == 0
	if !onlyByCount || !c.config.Strategy.Scheduled() || b.End == b.First || c.warnedStuck == b.Round+1 {
		return time.Time{}
	}
	if at := b.Last.Add(stuckAfter); at.After(now) {
		return at
	}
	c.warnedStuck = b.Round + 1
	c.log.Warn("round is stuck short; close it with `deviceflow flows close`, or give `round` an idle or a timeout",
		"round", b.Round+1, "messages", b.End-b.First, "needs", rule.Messages)
	return time.Time{}
}

// cut starts a round, or extends the open one by a batch.
func (c *Core) cut(cut strategy.Cut) {
	s := &c.state
	if n := len(s.Rounds); n == 0 || s.Rounds[n-1].Index != cut.Round {
		s.Rounds = append(s.Rounds, &round{Index: cut.Round, First: cut.First, End: cut.First, next: cut.First})
	}
	r := s.Rounds[len(s.Rounds)-1]
	if !r.queued {
		r.Start = cut.At // otherwise earlier batches are still late, and this one leaves behind them
	}
	rule := s.Rules[s.ruleOf(r.Index)]
	if rule.Began.IsZero() {
		rule.Began = cut.At
	}
	end := cut.End
	if !cut.Whole {
		end = r.First + uint64(rule.strategy.Takes(int(cut.End-cut.First)))
	}
	r.End, r.left = end, r.left+end-r.End

	if cut.Closed != "" {
		r.Size, c.changes.dirty = int(cut.End-cut.First), true
		c.log.Info("round closed", "round", r.Index+1, "messages", r.Size, "by", cut.Closed)
		if least := rule.strategy.MinMessages(); r.Size < least {
			c.log.Warn("round is too small for its schedule to show", "round", r.Index+1, "messages", r.Size, "needs", least)
		}
	}
	if r.schedule == nil || cut.Closed != "" {
		c.plan(r)
	}
	c.enqueue(r)
	c.endIfDone(r, cut.At)
}

func (c *Core) plan(r *round) {
	rule := c.state.Rules[c.state.ruleOf(r.Index)]
	r.rule, r.dice = rule, strategy.NewDice(rule.Seed, c.flow).Round(r.Index)
	r.schedule = rule.strategy.Schedule(r.Index-rule.Since, r.Size, r.Start).Seed(r.dice)
	r.batched, r.byDevice = !rule.strategy.Scheduled(), rule.strategy.UsesDevices()
}

func (c *Core) endIfDone(r *round, now time.Time) {
	if r.Size == 0 || r.left > 0 {
		return
	}
	i, _ := slices.BinarySearchFunc(c.state.Rounds, r.Index, func(r *round, index int) int { return r.Index - index })
	c.state.Rounds = slices.Delete(c.state.Rounds, i, i+1)
	c.history.ended(r, now)
	c.log.Info("round ended", "round", r.Index+1,
		"delivered", r.Fates[Delivered], "dropped", r.Fates[Dropped], "failed", r.Fates[Failed],
		"abandoned", r.Fates[Abandoned], "retrying", r.Fates[Retry], "waiting", r.Delayed,
		"max_lateness", time.Duration(r.Latest).Round(10*time.Microsecond))
}

func (c *Core) flushed(r *round) bool { return r.First < c.state.FlushUpTo }

// running reports whether the round's messages may leave.
func (c *Core) running(r *round) bool {
	return c.state.Paused.IsZero() || c.state.FlushedSincePause && c.flushed(r)
}

// scheduled reports whether the round's next message has a place in a schedule. Batches have none,
// and nor have the leftovers that a flush took along.
func (r *round) scheduled() bool { return !r.batched && r.position() < r.schedule.Len() }

func (r *round) position() int { return int(r.next - r.First) }

// aim moves the round on to its next live message, and reports whether it has one.
func (c *Core) aim(r *round) bool {
	r.next = c.state.Live.next(r.next)
	if r.next >= r.End {
		r.next, r.ahead = r.End, nil
		return false
	}
	r.due = r.Start
	if r.scheduled() {
		r.due = r.schedule.Due(r.position())
	} else if r.rule.strategy.Paced() {
		r.due = later(r.due, r.rule.Pace.Time(r.rule.origin()))
	}
	if c.flushed(r) {
		r.due = sooner(r.due, c.state.Flushed)
	}
	return true
}

func (c *Core) enqueue(r *round) {
	if !r.queued && c.running(r) && c.aim(r) {
		heap.Push(&c.queue, r)
	}
}

// requeue rebuilds the queue after due times have changed.
func (c *Core) requeue() {
	c.queue = nil
	for _, r := range c.state.Rounds {
		r.queued = false
		c.enqueue(r)
	}
}

// peek returns the round's next message.
func (c *Core) peek(ctx context.Context, r *round) (*shelf.Message, error) {
	for len(r.ahead) > 0 && r.ahead[0].Number < r.next {
		r.ahead = r.ahead[1:]
	}
	if len(r.ahead) > 0 && r.ahead[0].Number == r.next {
		return &r.ahead[0], nil
	}
	messages, err := c.read(ctx, r.next, readAhead/len(c.queue))
	if err != nil {
		return nil, err
	}
	r.ahead = messages
	return &r.ahead[0], nil
}

// read returns the live message with the number from, and about maxBytes of those after it.
func (c *Core) read(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error) {
	messages, err := c.source.Read(ctx, from, maxBytes)
	if err == nil && (len(messages) == 0 || messages[0].Number > from) {
		err = shelf.ErrStale
	}
	if err != nil {
		return nil, fmt.Errorf("read message %d: %w", from, err)
	}
	return messages[from-messages[0].Number:], nil
}

// queue is a heap of the running rounds that have messages to release, by due time.
type queue []*round

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].due.Before(q[j].due) }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }

func (q *queue) Push(r any) {
	r.(*round).queued = true
	*q = append(*q, r.(*round))
}

func (q *queue) Pop() any {
	r := (*q)[len(*q)-1]
	r.queued, *q = false, (*q)[:len(*q)-1]
	return r
}
