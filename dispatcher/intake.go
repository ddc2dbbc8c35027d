package dispatcher

import (
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/strategy"
)

// This file turns arrivals into rounds. The core lists the log's new pages, and tells its strategy.Cutter how many
// messages each has and when they arrived. The cutter calls applyCut whenever a round closes or a batch is ready.
// Cuts depend only on the times of arrival, so the rounds come out the same however late the core looks.

const (
	// maxRounds bounds the rounds in the stored state. Further rounds are cut as earlier ones end, with the
	// times that they would have had.
	maxRounds = 4096
	// maxStepPages is how many new pages one step lists.
	maxStepPages = 1024
	// maxUncommittedArrivals is how many arrivals call for a commit by themselves. It bounds what a restart lists again.
	maxUncommittedArrivals = 10_000
)

// A closeRequest is a call of Close or Flush. The cutter may be behind the log at that time, so the request
// takes effect once the cutter has been told of all the messages numbered below UpTo.
type closeRequest struct {
	UpTo  uint64    `json:"up_to"`
	At    time.Time `json:"at"`
	Flush bool      `json:"flush,omitempty"`
}

// cutRounds tells the cutter of new pages and of the time. It returns when it next has work, or the zero time.
func (c *Core) cutRounds(ctx context.Context, now time.Time) (time.Time, error) {
	s := &c.state
	// The log is also listed before a deadline closes anything, to make sure that no arrival has been missed.
	if c.newPages || isDue(c.cutter.Deadline(), now) {
		if len(s.Rounds) >= maxRounds {
			return time.Time{}, nil
		}
		pages, err := c.source.Pages(ctx, s.Backlog.End, maxStepPages)
		if err != nil {
			return time.Time{}, fmt.Errorf("list new messages: %w", err)
		}
		c.newPages = true // An early return below leaves pages for the next call.
		for _, p := range pages {
			c.applyCloseRequests()
			if len(s.Rounds) >= maxRounds {
				return now, nil
			}
			count := p.End - p.First
			c.cutter.Arrive(int(count), p.At)
			c.history.second(sooner(p.At, now)).Received += uint32(count)
		}
		if s.Backlog.End-c.changes.lastBacklogEnd >= maxUncommittedArrivals {
			c.changes.dirty = true
		}
		if len(pages) == maxStepPages {
			return now, nil
		}
		c.newPages = false
		c.applyCloseRequests()
		c.cutter.Expire(now)
	}
	return sooner(c.cutter.Deadline(), c.warnIfRoundStuck(now)), nil
}

// applyCloseRequests carries out the requests that the cutter has caught up with.
func (c *Core) applyCloseRequests() {
	s := &c.state
	for len(s.CloseRequests) > 0 && s.CloseRequests[0].UpTo <= s.Backlog.End {
		request := s.CloseRequests[0]
		if request.Flush {
			c.cutter.Flush(request.At)
		} else {
			c.cutter.Close(request.At, "api")
		}
		s.CloseRequests = s.CloseRequests[1:]
		c.changes.dirty = true
	}
}

// applyCut starts a round, or extends the open round by a batch. If the cut says so, it also closes that round.
func (c *Core) applyCut(cut strategy.Cut) {
	s := &c.state
	if len(s.Rounds) == 0 || s.Rounds[len(s.Rounds)-1].Index != cut.Round {
		s.Rounds = append(s.Rounds, &round{Index: cut.Round, First: cut.First, End: cut.First, next: cut.First})
	}
	r := s.Rounds[len(s.Rounds)-1]
	// A round that is in the heap is still releasing earlier batches. It keeps its start, and this batch follows them.
	if !r.inHeap {
		r.Start = cut.At
	}
	p := s.Periods[s.periodIndex(r.Index)]
	if p.Began.IsZero() {
		p.Began = cut.At
	}

	// A schedule may take only some of the messages, and leave the rest to the next round.
	size := int(cut.End - cut.First)
	end := cut.End
	if !cut.Whole {
		end = r.First + uint64(p.strategy.Takes(size))
	}
	r.live += end - r.End
	r.End = end

	closes := cut.Closed != ""
	if closes {
		r.Size = size
		c.changes.dirty = true
		c.logger.Info("round closed", "round", r.Index+1, "messages", r.Size, "by", cut.Closed)
		if needed := p.strategy.MinMessages(); r.Size < needed {
			c.logger.Warn("round is too small for its schedule to show", "round", r.Index+1, "messages", r.Size, "needs", needed)
		}
	}
	if r.schedule == nil || closes {
		c.buildSchedule(r)
	}
	c.addToDueRounds(r)
	c.endRoundIfDone(r, cut.At)
}
