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
	if c.durable(job.Message) {
		c.changes.unstored.all++
		if o.Fate != Delivered {
			c.changes.unstored.moved++
		}
		if o.Fate == Retry {
			c.failures++
			o.Fate = c.retryOrFail(job, &o)
		} else {
			c.failures = 0
		}
	} else if (o.Fate == Abandoned || o.Fate == Retry) && o.Latency == 0 && !job.Drop {
		c.rate.refund() // or devices that have left would keep those that wait from an idle upstream
	}
	c.countAnswer(job, &o, now)
	c.settle(job, o, now)
}

// durable reports whether a message is stored whole, so that it can be retried, kept, or repeated after a crash.
func (c *Core) durable(m *shelf.Message) bool {
	return m.Kind != shelf.Ticket && !c.config.AtMostOnce
}

// retryOrFail returns the fate of a stored message after an attempt that is worth repeating.
func (c *Core) retryOrFail(job *Job, o *Outcome) Fate {
	if o.Limit > 0 {
		job.limited++
	}
	if o.Limit > 0 && job.limited >= o.Limit || c.config.MaxAttempts > 0 && job.Attempt >= c.config.MaxAttempts {
		return Failed
	}
	return Retry
}

// settle records what became of a job's message.
func (c *Core) settle(job *Job, o Outcome, now time.Time) {
	s, m := &c.state, job.Message
	move := shelf.Move{Message: m, From: job.slot}
	switch {
	case o.Fate == Retry:
		move.To = now.Add(max(backoff(job), min(o.RetryAfter, maxRetryAfter)))
		move.Note = c.enterIndex(attemptNote(job, &o))
	case o.Fate == Failed && c.durable(m):
		move.To, move.Note = shelf.Never, attemptNote(job, &o).encode()
		s.Kept++
		s.KeptBytes += m.Weight()
		c.warnOfFailure(&o, now)
	default:
		c.free(m)
	}
	if job.head && o.Fate != Retry {
		c.ordering.finishHead(job.sender)
	}
	s.Fates[o.Fate]++
	c.history.settled(&o, now)
	c.changes.dirty = true
	c.result = Result{
		Outcome: o, Number: m.Number, Device: m.Device, Round: job.Round, Attempt: job.Attempt, Again: job.again(),
		Received: m.Page.At, Planned: job.planned, Due: job.Due, Sent: now.Add(-o.Latency),
	}

	if r := job.round; r == nil {
		c.leaveIndex(job)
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

// attemptNote describes a job whose attempt did not deliver it.
func attemptNote(job *Job, o *Outcome) note {
	n := job.note()
	n.Attempts, n.Status = job.Attempt, o.Status
	if o.Err != nil {
		n.Error = o.Err.Error()
	}
	return n
}

// enterIndex counts a message that goes to the index to wait, and returns its note as it is stored.
func (c *Core) enterIndex(n note) []byte {
	s := &c.state
	s.Deferred++
	switch {
	case n.Delayed:
		s.Delayed++
	case n.Queued:
		s.Queued++
	}
	if n.HeadOf != 0 {
		s.Heads++
		c.ordering.heads[n.HeadOf] = true
	}
	return n.encode()
}

// leaveIndex undoes enterIndex for a job that came from the index.
func (c *Core) leaveIndex(job *Job) {
	s := &c.state
	s.Deferred--
	switch {
	case job.delayed:
		s.Delayed--
	case job.queued:
		s.Queued--
	}
	if job.storedAsHead {
		s.Heads--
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
