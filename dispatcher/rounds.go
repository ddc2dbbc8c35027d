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

// readAheadBytes is how much of the log the rounds read ahead, all together. Each round reads at least one page.
const readAheadBytes = 256 << 10

// A round is a range of the log whose messages are released in order, at the times that a strategy gives them.
//
// Under a strategy of points or curves, a round starts when it closes, and its schedule gives each message a time.
// Under batches or a rate, a round starts while it is still open, and grows by a batch at a time. A round ends once it
// has closed and all its messages have left the log. The exported fields are part of the stored state.
type round struct {
	// Index counts the flow's rounds from 0.
	Index int `json:"index"`
	// The round releases the messages numbered [First, End).
	First uint64 `json:"first"`
	End   uint64 `json:"end"`
	// Size is how many messages the round had when it closed, with any that it left to the next round.
	// It is zero while the round is open.
	Size int `json:"size"`
	// Start is the time from which the schedule counts. A pause moves it later.
	Start time.Time `json:"start"`
	// Fates counts the drops and first attempts of the messages that did not go to the index before that.
	Fates fateCounts `json:"fates"`
	// Postponed counts the messages that went to the index before their first attempt.
	Postponed   uint64 `json:"delayed,omitempty"`
	MaxLateness int64  `json:"latest"` // nanoseconds

	// buildSchedule sets the next five fields.
	period   *period
	schedule *strategy.Schedule
	// dice makes the round's random draws.
	dice strategy.Dice
	// untimed says that the strategy has batches or a rate, so the schedule gives no times.
	untimed bool
	// usesDevices says that the strategy's decisions depend on which device sent a message.
	usesDevices bool

	// live counts the round's messages that are still in the log, whether or not they have been released.
	live uint64
	// next is the number of the message to release next, and due is when.
	next uint64
	due  time.Time
	// inHeap says that the round is in Core.dueRounds.
	inHeap bool
	// buffered has messages that were read from the log ahead of their release.
	buffered []shelf.Message
}

func (r *round) closed() bool { return r.Size > 0 }

// position returns the place of the next message within the round, counted from 0.
func (r *round) position() int { return int(r.next - r.First) }

// buildSchedule gives a round what it needs from its period's strategy. It is called again when the round's
// size, start or strategy has changed.
func (c *Core) buildSchedule(r *round) {
	p := c.state.Periods[c.state.periodIndex(r.Index)]
	r.period = p
	r.dice = strategy.NewDice(p.Seed, c.flow).Round(r.Index)
	r.schedule = p.strategy.Schedule(r.Index-p.FirstRound, r.Size, r.Start).Seed(r.dice)
	r.untimed = !p.strategy.Scheduled()
	r.usesDevices = p.strategy.UsesDevices()
}

// endRoundIfDone removes a round from the state if it has closed and has no message left in the log.
func (c *Core) endRoundIfDone(r *round, now time.Time) {
	if !r.closed() || r.live > 0 {
		return
	}
	i, _ := slices.BinarySearchFunc(c.state.Rounds, r.Index, func(r *round, index int) int { return r.Index - index })
	c.state.Rounds = slices.Delete(c.state.Rounds, i, i+1)
	c.history.addEndedRound(r, now)
	c.logger.Info("round ended", "round", r.Index+1,
		"delivered", r.Fates[Delivered], "dropped", r.Fates[Dropped], "failed", r.Fates[Failed],
		"abandoned", r.Fates[Abandoned], "retrying", r.Fates[Retry], "waiting", r.Postponed,
		"max_lateness", time.Duration(r.MaxLateness).Round(10*time.Microsecond))
}

// flushed reports whether a flush has made all the round's messages due.
func (c *Core) flushed(r *round) bool { return r.First < c.state.FlushUpTo }

// mayRelease reports whether a round may release messages. In a pause, only a later flush lets it.
func (c *Core) mayRelease(r *round) bool {
	if !c.state.paused() {
		return true
	}
	return c.state.FlushedSincePause && c.flushed(r)
}

// seekLive moves r.next on to a message that is still in the log, and sets r.due for that message.
// It returns false if the round has no such message left.
func (c *Core) seekLive(r *round) bool {
	r.next = c.state.Live.next(r.next)
	if r.next >= r.End {
		r.next = r.End
		r.buffered = nil
		return false
	}
	// A flush can put more messages into a round than its schedule has times for.
	hasScheduledTime := !r.untimed && r.position() < r.schedule.Len()
	switch {
	case hasScheduledTime:
		r.due = r.schedule.Due(r.position())
	case r.period.strategy.Paced():
		r.due = later(r.Start, r.period.Pace.Time(r.period.origin()))
	default:
		r.due = r.Start
	}
	if c.flushed(r) {
		r.due = sooner(r.due, c.state.FlushedAt)
	}
	return true
}

// addToDueRounds puts a round into the heap, if it is not there and has a message that it may release.
func (c *Core) addToDueRounds(r *round) {
	if r.inHeap || !c.mayRelease(r) {
		return
	}
	if c.seekLive(r) {
		heap.Push(&c.dueRounds, r)
	}
}

// advanceFirstRound moves the round at the top of the heap past the message that it has just released.
func (c *Core) advanceFirstRound() {
	r := c.dueRounds[0]
	r.next++
	if c.seekLive(r) {
		heap.Fix(&c.dueRounds, 0)
	} else {
		heap.Pop(&c.dueRounds)
	}
}

// rebuildDueRounds makes the heap anew, after something has changed when or whether rounds may release messages.
func (c *Core) rebuildDueRounds() {
	c.dueRounds = nil
	for _, r := range c.state.Rounds {
		r.inHeap = false
		c.addToDueRounds(r)
	}
}

// peek returns the next message of a round that is in the heap. It reads the log if the round's buffer has run out.
func (c *Core) peek(ctx context.Context, r *round) (*shelf.Message, error) {
	for len(r.buffered) > 0 && r.buffered[0].Number < r.next {
		r.buffered = r.buffered[1:]
	}
	if len(r.buffered) > 0 && r.buffered[0].Number == r.next {
		return &r.buffered[0], nil
	}
	messages, err := c.readLog(ctx, r.next, readAheadBytes/len(c.dueRounds))
	if err != nil {
		return nil, err
	}
	r.buffered = messages
	return &r.buffered[0], nil
}

// readLog returns the live message that has the number from, and about maxBytes of the messages after it.
func (c *Core) readLog(ctx context.Context, from uint64, maxBytes int) ([]shelf.Message, error) {
	messages, err := c.source.Read(ctx, from, maxBytes)
	if err == nil && (len(messages) == 0 || messages[0].Number > from) {
		err = shelf.ErrStale // This core has not freed the message's page, so someone else has changed the shelf.
	}
	if err != nil {
		return nil, fmt.Errorf("read message %d: %w", from, err)
	}
	// Read returns whole pages, so the first page may begin before from.
	return messages[from-messages[0].Number:], nil
}

// A roundHeap has the rounds that have a message to release, with the soonest due on top. It is a [heap.Interface].
type roundHeap []*round

func (h roundHeap) Len() int           { return len(h) }
func (h roundHeap) Less(i, j int) bool { return h[i].due.Before(h[j].due) }
func (h roundHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }

func (h *roundHeap) Push(x any) {
	r := x.(*round)
	r.inHeap = true
	*h = append(*h, r)
}

func (h *roundHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	r.inHeap = false
	*h = (*h)[:last]
	return r
}
