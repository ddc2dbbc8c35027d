package dispatcher

import (
	"container/heap"
	"context"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

// This file picks the next message to send. The package comment defines round, index, job and ticket.

// nextJob does one small piece of work, for at most one message. It returns a job if that message is to be sent now.
// It also returns when it may have more work, which is now if it should be called again at once, and zero for never.
//
// A message can be due in four places: a round, the delays in memory, the index, or a sender's queue. So that no
// place starves another, the queues take turns with the other three, and the index takes turns with the remaining two.
func (c *Core) nextJob(ctx context.Context, now time.Time) (_ *Job, wakeAt time.Time, _ error) {
	o := &c.ordering
	if recovering := o.recoverFrom != nil; recovering {
		return nil, now, c.recoverOrder(ctx)
	}
	// A flush has made the delayed messages in the index due, so they are read before their stored times.
	if c.mustLoadFlushed() {
		return nil, now, c.loadFlushed(ctx)
	}

	roundAt := c.roundDue()
	delayAt := c.delayDue()
	indexAt := c.indexDue()
	queueAt := c.queueDue(now)
	roundReady := isDue(roundAt, now)
	delayReady := isDue(delayAt, now)
	indexReady := isDue(indexAt, now)

	othersReady := roundReady || delayReady || indexReady
	if isDue(queueAt, now) && (o.queuesTurn || !othersReady) {
		job, err := c.nextFromQueues(ctx, now)
		o.queuesTurn = false
		return job, now, err
	}
	o.queuesTurn = true

	switch {
	case indexReady && (c.indexTurn || (!roundReady && !delayReady)):
		job, err := c.index.pop(ctx, c.source, now)
		if job == nil {
			return nil, now, err
		}
		return c.startOrQueue(job, now), now, nil
	case delayReady:
		job := heap.Pop(&c.delays).(*Job)
		return c.startOrQueue(job, now), now, nil
	case roundReady:
		return c.nextFromRounds(ctx, now)
	default:
		return nil, sooner(sooner(roundAt, queueAt), sooner(delayAt, indexAt)), nil
	}
}

// roundDue returns when a round may next release a message, or the zero time. While the senders' queues have
// used up their memory, the rounds wait until a queued job is sent or spilled.
func (c *Core) roundDue() time.Time {
	queueMemoryFull := c.ordering.unspilled.full()
	if len(c.dueRounds) == 0 || queueMemoryFull {
		return time.Time{}
	}
	return c.dueRounds[0].due
}

// indexDue returns when a message may next be taken from the index, or the zero time. Retries may be at most
// half of the jobs that can be in flight, so that messages which always fail cannot hold up the rounds.
func (c *Core) indexDue() time.Time {
	due := c.index.due()
	maxRetries := max(1, c.config.MaxInFlight/2)
	if due.IsZero() || c.state.paused() || c.inFlight.retries >= maxRetries {
		return time.Time{}
	}
	if upstreamFailing := c.retriesInARow >= failingAfter; upstreamFailing {
		due = later(due, c.probePacer.next)
	}
	return later(due, c.ratePacer.next)
}

// nextFromRounds releases the next message of the round that is due first. The strategy decides whether the message
// is sent now, delayed or dropped. The results are those of nextJob.
func (c *Core) nextFromRounds(ctx context.Context, now time.Time) (*Job, time.Time, error) {
	r := c.dueRounds[0]
	m, err := c.peek(ctx, r)
	if err != nil {
		return nil, now, err
	}
	p := r.period
	flushed := c.flushed(r)
	paced := p.strategy.Paced() && !flushed

	due := r.due
	if r.untimed { // Without a time from a schedule, a message is due no sooner than it arrived.
		due = later(due, m.Page.At)
	}
	if paced {
		// The round's due time was only an estimate. The rate may have been zero when the message arrived,
		// or another round may have used this turn. Open returns the first turn that the rate really allows.
		p.Pace = p.strategy.Open(p.Pace, p.origin(), later(r.Start, m.Page.At))
		due = p.Pace.Time(p.origin())
		if due.After(now) {
			r.due = due
			heap.Fix(&c.dueRounds, 0)
			return nil, now, nil
		}
	}

	facts := strategy.Message{Position: r.position(), Key: m.Key, Device: m.Device, Size: m.Size, Due: due}
	if c.config.ProfileOf != nil {
		facts.Profile = c.config.ProfileOf(m.Device)
	}
	sendAt, drop := r.schedule.Decide(&facts, r.dice, p.origin())
	sendAt = later(sendAt, c.delays.streams.earliest(m))
	if m.Damage != nil {
		sendAt, drop = due, false // The message must fail aloud. A drop would hide the damage, and a delay put it off.
	}
	if flushed {
		sendAt = sooner(sendAt, later(due, c.state.FlushedAt))
	}
	delayed := sendAt.After(now)
	if !drop && !delayed && !c.ratePacer.allows(now) {
		// The message stays in its round, and will get the same decision again. No other message can be sent sooner.
		return nil, c.ratePacer.next, nil
	}

	if paced {
		p.Pace = p.strategy.Take(p.Pace, r.position(), r.dice)
	}
	c.warnOfMissingIdentity(r, m, drop)
	c.advanceFirstRound()
	c.stepBytes += len(m.Body)
	job := &Job{Message: m, Round: r.Index, Attempt: 1, Due: sendAt, Drop: drop, round: r, firstDue: sendAt}
	c.updateLookahead(job)

	switch {
	case drop && m.Kind != shelf.Ticket: // A dropped ticket goes on as a job, because its device waits to be told.
		job.Due = later(job.Due, c.heldUntil)
		c.history.countRelease(job, now)
		c.settle(job, Outcome{Fate: Dropped}, now)
		return nil, now, nil
	case delayed:
		c.delayOrQueue(job, now)
		return nil, now, nil
	default:
		return c.startOrQueue(job, now), now, nil
	}
}

// delayOrQueue begins a job's delay, unless the job must first wait in its sender's queue.
func (c *Core) delayOrQueue(job *Job, now time.Time) {
	// Under a strategy without delays, a job waits only because the clock is behind its arrival. That must not cost its place.
	keepsOrder := c.orderedWhileDelayed(job.Message) || !job.round.period.strategy.Delays()
	if keepsOrder && c.queueIfBehind(job, now) {
		return
	}
	c.delay(job, now)
}

// startOrQueue starts a job and returns it. If the job must first wait in its sender's queue, the result is nil.
func (c *Core) startOrQueue(job *Job, now time.Time) *Job {
	if c.queueIfBehind(job, now) {
		return nil
	}
	c.start(job, now)
	return job
}

// start counts a job as in flight, and charges it to the caps on the rate. Step must then return the job.
func (c *Core) start(job *Job, now time.Time) {
	job.Due = later(job.Due, c.heldUntil)
	c.inFlight.add(job, 1)
	if job.sentBefore() {
		c.probePacer.take(now)
	} else {
		c.history.countRelease(job, now)
	}
	if !job.Drop {
		c.ratePacer.take(now)
		c.indexTurn = job.round != nil // After a job from a round, the index goes next.
	}
}
