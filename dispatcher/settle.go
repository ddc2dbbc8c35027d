package dispatcher

import (
	"time"

	"github.com/simdc/deviceflow/shelf"
)

const (
	firstBackoff     = 100 * time.Millisecond
	maxBackoff       = 5 * time.Second
	maxTicketBackoff = 500 * time.Millisecond // a device may be waiting
	maxRetryAfter    = time.Hour

	// After failingAfter attempts in a row have failed, retries slow to probeRate a second until one
	// succeeds. A large backlog would otherwise flood an upstream that is trying to come back.
	failingAfter = 16
	probeRate    = 1000
)

// Report gives the outcome of a job from Step, which ended at now. Call Step next.
func (c *Core) Report(job *Job, o Outcome, now time.Time) {
	c.countInFlight(job, -1)
	if job.Message.Kind != shelf.Ticket {
		c.changes.unstored.all++
		if o.Fate != Delivered {
			c.changes.unstored.moved++
		}
		c.watchUpstream(o)
	} else if (o.Fate == Abandoned || o.Fate == Shelved) && o.Latency == 0 && !job.Drop {
		c.rate.refund() // or devices that have left would keep those that wait from an idle upstream
	}
	if o.Fate == Shelved && job.Message.Kind != shelf.Ticket && c.config.MaxAttempts > 0 && job.Attempt >= c.config.MaxAttempts {
		o.Fate = Failed
	}
	c.settle(job, o, now)
}

func (c *Core) watchUpstream(o Outcome) {
	if o.Fate != Shelved {
		if c.failures >= failingAfter {
			c.log.Info("upstream is answering again")
		}
		c.failures = 0
	} else if c.failures++; c.failures == failingAfter {
		c.log.Warn("upstream is failing; messages stay shelved and are retried", "status", o.Status, "error", o.Err)
	}
}

// settle records what became of a job's message.
func (c *Core) settle(job *Job, o Outcome, now time.Time) {
	s, m := &c.state, job.Message
	move := shelf.Move{Message: m}
	switch {
	case o.Fate == Shelved:
		move.To = now.Add(max(backoff(job), min(o.RetryAfter, maxRetryAfter)))
		s.Deferred++
	case o.Fate == Failed && m.Kind != shelf.Ticket:
		move.To = shelf.Never
		s.Kept++
		if s.Kept == 1 {
			c.log.Warn("a message failed and is kept; on a server, see `deviceflow flows failed`", "status", o.Status, "error", o.Err)
		}
	default:
		c.free(m)
	}
	if !move.To.IsZero() {
		n := note{Round: job.Round, Drop: job.Drop, Planned: job.planned.UnixNano(), Attempts: job.Attempt, Status: o.Status}
		if o.Err != nil {
			n.Error = o.Err.Error()
		}
		move.Note = n.encode()
	}
	s.Fates[o.Fate]++
	c.history.settled(&o, now)
	c.changes.dirty = true
	c.result = Result{
		Outcome: o, Number: m.Number, Device: m.Device, Round: job.Round, Attempt: job.Attempt, Again: job.again(),
		Received: m.Page.At, Planned: job.planned, Due: job.Due, Sent: now.Add(-o.Latency),
	}

	if r := job.round; r == nil {
		move.From = job.slot
		if s.Deferred--; job.delayed {
			s.Delayed--
		}
	} else {
		r.Fates[o.Fate]++
		r.Latest = max(r.Latest, int64(c.result.Lateness()))
		c.leaveLog(job, now)
	}
	if !move.From.IsZero() || !move.To.IsZero() {
		c.move(move)
	}
	if c.observe != nil {
		c.observe(&c.result)
	}
}

// leaveLog notes that a job's message is no longer needed in the log, nor by its round.
func (c *Core) leaveLog(job *Job, now time.Time) {
	c.state.Live.remove(job.Message.Number)
	c.changes.pages[job.Message.Page.End] = job.Message.Page
	job.round.left--
	c.endIfDone(job.round, now)
}

func (c *Core) move(m shelf.Move) {
	c.index.take(m.Message.Number)
	c.changes.moves, c.changes.dirty = append(c.changes.moves, m), true
}

// free gives back the space of a message that is gone for good.
func (c *Core) free(m *shelf.Message) {
	c.changes.freed += m.Weight()
	if m.Kind == shelf.Large {
		c.changes.bodies = append(c.changes.bodies, m.Origin)
	}
}

// backoff doubles with each attempt. It is shortened by up to half, differently for each message,
// so that messages which failed together do not return together.
func backoff(job *Job) time.Duration {
	wait := min(firstBackoff<<min(job.Attempt-1, 10), maxBackoff)
	if job.Message.Kind == shelf.Ticket {
		wait = min(wait, maxTicketBackoff)
	}
	const goldenRatio = 0x9e3779b97f4a7c15 // its multiples spread evenly over 64 bits
	share := float64((job.Message.Number+uint64(job.Attempt))*goldenRatio) / (1 << 64)
	return wait - time.Duration(share*float64(wait/2))
}
