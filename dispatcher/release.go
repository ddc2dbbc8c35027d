package dispatcher

import (
	"container/heap"
	"context"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

// release deals with at most one message, and returns when there may be another.
func (c *Core) release(ctx context.Context, now time.Time) (*Job, time.Time, error) {
	o := &c.ordering
	if o.recovery != nil {
		return nil, now, c.recoverOrder(ctx)
	}
	if looked, err := c.sweep(ctx); looked || err != nil {
		return nil, now, err
	}
	var fresh time.Time
	// While the senders' queues fill their memory, the rounds wait for a message to leave them or be spilled.
	if len(c.queue) > 0 && !o.waiting.full() {
		fresh = c.queue[0].due
	}
	delayed, indexed, queued := c.delayDue(), c.indexDue(), c.queueDue(now)
	ready := func(due time.Time) bool { return !due.IsZero() && !due.After(now) }

	if ready(queued) && (o.turn || !ready(indexed) && !ready(delayed) && !ready(fresh)) {
		job, err := c.releaseQueued(ctx, now)
		o.turn = false
		return job, now, err
	}
	o.turn = true
	switch {
	case ready(indexed) && (c.indexFirst || !ready(fresh) && !ready(delayed)):
		job, err := c.index.pop(ctx, c.source, now)
		return c.launchInOrder(job, now), now, err
	case ready(delayed):
		return c.launchInOrder(heap.Pop(&c.delays).(*Job), now), now, nil
	case ready(fresh):
		return c.releaseFresh(ctx, now)
	default:
		return nil, sooner(sooner(fresh, queued), sooner(delayed, indexed)), nil
	}
}

// launchInOrder returns nil if there is no job, or if the job has to wait for its sender's earlier ones.
func (c *Core) launchInOrder(job *Job, now time.Time) *Job {
	if job == nil || !c.admit(job, now) {
		return nil
	}
	c.launch(job, now)
	return job
}

// indexDue returns when a message may next leave the index, or the zero time. Retries get at most
// half the slots, so that messages which always fail cannot hold up the rounds.
func (c *Core) indexDue() time.Time {
	due := c.index.due()
	if due.IsZero() || !c.state.Paused.IsZero() || c.retrying >= max(1, c.config.Slots/2) {
		return time.Time{}
	}
	if c.failures >= failingAfter {
		due = later(due, c.probes.next)
	}
	return later(due, c.rate.next)
}

// releaseFresh deals with the next message of the round that is due first.
func (c *Core) releaseFresh(ctx context.Context, now time.Time) (*Job, time.Time, error) {
	r := c.queue[0]
	m, err := c.peek(ctx, r)
	if err != nil {
		return nil, now, err
	}
	rule, due, flushed := r.rule, r.due, c.flushed(r)
	if r.batched {
		due = later(due, m.Page.At)
	}
	paced := rule.strategy.Paced() && !flushed
	if paced {
		// The rate may be zero when the message comes, or another round may have taken its turn.
		rule.Pace = rule.strategy.Open(rule.Pace, rule.origin(), later(r.Start, m.Page.At))
		if due = rule.Pace.Time(rule.origin()); due.After(now) {
			r.due = due
			heap.Fix(&c.queue, 0)
			return nil, now, nil
		}
	}
	known := strategy.Message{Position: r.position(), Key: m.Key, Device: m.Device, Size: m.Size, Due: due}
	leaves, drop := r.schedule.Decide(&known, r.dice, rule.origin())
	if flushed {
		leaves = sooner(leaves, later(due, c.state.Flushed))
	}
	if !drop && !leaves.After(now) && !c.rate.allows(now) {
		return nil, c.rate.next, nil // nothing else can leave before then either
	}

	if paced {
		rule.Pace = rule.strategy.Take(rule.Pace, r.position(), r.dice)
	}
	c.warnOfBlanks(r, m, drop)
	r.next++
	if c.aim(r) {
		heap.Fix(&c.queue, 0)
	} else {
		heap.Pop(&c.queue)
	}
	job := &Job{Message: m, Round: r.Index, Attempt: 1, Due: leaves, Drop: drop, round: r, planned: leaves}
	c.noteRelease(job)
	switch {
	case drop && m.Kind != shelf.Ticket: // no device is waiting to be told
		c.history.released(job, now)
		c.settle(job, Outcome{Fate: Dropped}, now)
	case leaves.After(now):
		if !c.orderedWhileDelayed(m) || c.admit(job, now) {
			c.delay(job, now)
		}
	default:
		return c.launchInOrder(job, now), now, nil
	}
	return nil, now, nil
}

// warnOfBlanks says, once each, that draws lack the device or the key that they should follow.
func (c *Core) warnOfBlanks(r *round, m *shelf.Message, drop bool) {
	switch {
	case r.byDevice && len(m.Device) == 0 && !c.warnedNameless:
		c.warnedNameless = true
		c.log.Warn("the strategy depends on the device, and a message names none, so it counts as a device of its own; " +
			"send an X-Device-Id, or set `device`")
	case !r.byDevice && drop && len(m.Key) == 0 && !c.warnedKeyless && !c.config.NoResends:
		c.warnedKeyless = true
		c.log.Info("dropping messages that have no key, so a device's retry counts as a new message; " +
			"send an Idempotency-Key, or set `key`, to give a retry the same fate")
	}
}

func (c *Core) launch(job *Job, now time.Time) {
	c.countInFlight(job, 1)
	if job.again() {
		c.probes.take(now)
	} else {
		c.history.released(job, now)
	}
	if !job.Drop {
		c.rate.take(now)
		c.indexFirst = job.round != nil
	}
}

func (c *Core) countInFlight(job *Job, n int) {
	c.inFlight += n
	switch {
	case job.again():
		c.retrying += n
	case job.delayed:
		c.undelayed += n
	case job.queued:
		c.unqueued += n
	}
}
