package dispatcher

import (
	"time"

	"github.com/simdc/deviceflow/shelf"
)

const (
	firstBackoff     = 100 * time.Millisecond
	maxBackoff       = 5 * time.Second
	maxTicketBackoff = 500 * time.Millisecond // shorter, because a device may be waiting
	maxRetryAfter    = time.Hour
	// shelfBackoff is the wait after the shelf has failed to give a body. Such tries are not counted, so it cannot grow.
	shelfBackoff = time.Second

	// After failingAfter attempts in a row have failed, retries slow to probeRate a second until an attempt
	// succeeds. A large backlog would otherwise flood an upstream that is trying to come back.
	failingAfter = 16
	probeRate    = 1000
)

// Report gives the core the outcome of a job from Step. The job ended at now. Call Step next.
func (c *Core) Report(job *Job, o Outcome, now time.Time) {
	c.inFlight.add(job, -1)
	if c.durable(job.Message) {
		c.changes.counts.attempts++
		if o.Fate != Delivered {
			c.changes.counts.undelivered++
		}
		if o.Fate == Retry {
			c.retriesInARow++
			o.Fate = c.retryOrFail(job, &o)
		} else {
			c.retriesInARow = 0
		}
	} else {
		// A job that never reached the upstream gives back its share of the rate. Otherwise the tickets of devices
		// that have left would hold up the devices that are still waiting.
		neverSent := (o.Fate == Abandoned || o.Fate == Retry) && o.Latency == 0
		if neverSent && !job.Drop {
			c.ratePacer.refund()
		}
	}
	c.countAnswer(job, &o, now)
	c.settle(job, o, now)
}

// durable reports whether a message is stored whole, so that it can be kept if it fails, or repeated after a crash.
func (c *Core) durable(m *shelf.Message) bool {
	return m.Kind != shelf.Ticket && !c.config.AtMostOnce
}

// retryOrFail counts an attempt that asks for a retry. It returns Failed if the message has had all its attempts,
// and Retry otherwise.
func (c *Core) retryOrFail(job *Job, o *Outcome) Fate {
	if o.ShelfFailed {
		return Retry
	}
	if o.Limit > 0 {
		job.limitedAttempts++
		if job.limitedAttempts >= o.Limit {
			return Failed
		}
	}
	if c.config.MaxAttempts > 0 && job.Attempt >= c.config.MaxAttempts {
		return Failed
	}
	return Retry
}

// settle carries out the fate of a job's message, and counts it. The message leaves its place in the log or the index.
// It gets a new entry in the index if it is to be retried or kept as failed. Otherwise it is gone for good.
func (c *Core) settle(job *Job, o Outcome, now time.Time) {
	s, m := &c.state, job.Message
	move := shelf.Move{Message: m, From: job.entryDue}
	switch {
	case o.Fate == Retry:
		wait := max(backoff(job), min(o.RetryAfter, maxRetryAfter))
		if o.ShelfFailed {
			wait = shelfBackoff
		}
		move.To = now.Add(wait)
		move.Note = c.enterIndex(job.noteAfterAttempt(&o))
	case o.Fate == Failed && c.durable(m):
		move.To = shelf.Never
		move.Note = job.noteAfterAttempt(&o).encode()
		s.Kept++
		s.KeptBytes += m.Weight()
		c.warnOfFailure(&o, now)
	default:
		c.free(m)
	}
	if job.isHead && o.Fate != Retry {
		c.ordering.finishHead(job.sender)
	}
	s.Fates[o.Fate]++
	c.history.countOutcome(&o, now)
	c.changes.dirty = true
	c.result = Result{
		Outcome:  o,
		Message:  m,
		Number:   m.Number,
		Device:   m.Device,
		Round:    job.Round,
		Attempt:  job.Attempt,
		Again:    job.sentBefore(),
		Received: m.Page.At,
		Planned:  job.firstDue,
		Due:      job.Due,
		Sent:     now.Add(-o.Latency),
	}

	if r := job.round; r != nil {
		r.Fates[o.Fate]++
		r.MaxLateness = max(r.MaxLateness, int64(c.result.Lateness()))
		c.leaveLog(job, now)
	} else {
		c.leaveIndex(job)
	}
	touchesIndex := !move.From.IsZero() || !move.To.IsZero()
	if touchesIndex {
		c.addMove(move)
	}
	if c.observe != nil {
		c.observe(&c.result)
	}
}

// enterIndex counts a message that goes to the index to be sent later, and returns its note in the stored form.
func (c *Core) enterIndex(n entryNote) []byte {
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
		c.ordering.heads[n.HeadOf] = headInIndex
	}
	return n.encode()
}

// leaveIndex takes a job that was read from the index out of the counts that enterIndex added it to.
func (c *Core) leaveIndex(job *Job) {
	s := &c.state
	s.Deferred--
	switch {
	case job.entryDelayed:
		s.Delayed--
	case job.entryQueued:
		s.Queued--
	}
	if job.entryIsHead {
		s.Heads--
	}
}

// leaveLog takes a job's message out of the log and out of its round, which ends if that was its last message.
func (c *Core) leaveLog(job *Job, now time.Time) {
	m := job.Message
	c.state.Live.remove(m.Number)
	if pageIsEmpty := c.state.Live.next(m.Page.First) >= m.Page.End; pageIsEmpty {
		c.changes.pages = append(c.changes.pages, m.Page)
	}
	job.round.live--
	c.endRoundIfDone(job.round, now)
}

// backoff returns the wait before a job's next attempt. The wait doubles with each attempt. It is then shortened by
// up to half, differently for each message, so that messages which failed together do not return together.
func backoff(job *Job) time.Duration {
	doublings := min(job.Attempt-1, 10)
	wait := min(firstBackoff<<doublings, maxBackoff)
	if job.Message.Kind == shelf.Ticket {
		wait = min(wait, maxTicketBackoff)
	}
	const goldenRatio = 0x9e3779b97f4a7c15 // Its multiples spread evenly over 64 bits.
	jitter := float64((job.Message.Number+uint64(job.Attempt))*goldenRatio) / (1 << 64)
	return wait - time.Duration(jitter*float64(wait/2))
}
