package dispatcher

import (
	"context"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/shelf"
)

// An Order says which stored messages reach the upstream one at a time, in the order of their numbers.
// Tickets are never ordered, because their devices wait for the answers.
type Order uint8

// The orders.
const (
	Unordered Order = iota
	BySender        // those of one device or, if they name none, of one connection
	ByFlow          // all of them
)

// A sender is a hash of what a group of ordered messages has in common. Zero stands for no order.
type sender uint64

// senderBits is small enough for every sender to have a slot of its own in the due-time index.
const senderBits = 60

// ordering lets each sender have one message under way, its head. The head may be in flight, or wait
// for a delay or a retry. The sender's later messages leave their rounds on time, and wait in its queue.
type ordering struct {
	// heads has the senders that have a head. The value is true once the head has gone to the index.
	heads  map[sender]bool
	queues map[sender]*senderQueue
	ready  []*senderQueue // queues that may be able to send, first come first served
	turn   bool           // the ready queues go before the other sources of messages

	waiting usage  // of the queued jobs that have not been spilled
	loaded  usage  // of the queued jobs that were read back from the index
	byAge   []*Job // the waiting jobs, oldest first, among some that have since left their queues

	unreleased unreleased
	recovery   *shelf.Slot // how far a restart has read the index; nil once the heads and queues are known
}

// senderOf returns zero for a message that needs no order.
func (c *Core) senderOf(m *shelf.Message) sender {
	var hash uint64
	switch {
	case c.config.Order == Unordered || m.Kind == shelf.Ticket:
		return 0
	case c.config.Order == ByFlow:
	case len(m.Device) > 0:
		hash = xxhash.Sum64(m.Device)
	case m.Connection != 0:
		var scratch [16]byte
		hash = xxhash.Sum64(shelf.Origin{Replica: m.Origin.Replica, Serial: m.Connection}.Append(scratch[:0]))
	default:
		return 0
	}
	return sender(hash>>(64-senderBits) | 1)
}

// orderedWhileDelayed reports whether a message holds back its sender's later ones during its delay.
// A connection that names no device may carry many, and then each has a delay of its own.
func (c *Core) orderedWhileDelayed(m *shelf.Message) bool {
	return len(m.Device) > 0 || c.config.Order == ByFlow
}

// admit reports whether a job may go on. If not, the job now waits in its sender's queue.
func (c *Core) admit(job *Job, now time.Time) bool {
	if job.head {
		return true
	}
	job.sender = c.senderOf(job.Message)
	if job.sender == 0 {
		return true
	}
	o := &c.ordering
	headInIndex, busy := o.heads[job.sender]
	known, behindRound := c.behindRound(job)
	if !busy && known && !behindRound && o.queues[job.sender] == nil {
		o.heads[job.sender], job.head = false, true
		return true
	}

	q := o.queue(job.sender)
	q.insert(job)
	full := o.waiting.full()
	job.waiting, job.queuedAt = true, now
	o.waiting.add(job)
	longWait := job.again() || headInIndex || behindRound || q.stored || job.Due.Sub(now) >= shortWait
	if longWait || full || o.hogs(q) {
		c.spill(job, now)
	} else {
		o.byAge = append(o.byAge, job)
	}
	if !busy {
		o.wake(job.sender)
	}
	return false
}

// queueDue returns when a message may next leave a sender's queue, or the zero time.
func (c *Core) queueDue(now time.Time) time.Time {
	if len(c.ordering.ready) == 0 || c.halted() {
		return time.Time{}
	}
	return later(now, c.rate.next)
}

// releaseQueued takes one step towards sending from the first of the ready queues.
func (c *Core) releaseQueued(ctx context.Context, now time.Time) (*Job, error) {
	o := &c.ordering
	q, ordered := o.ready[0], c.config.Order != Unordered
	if _, busy := o.heads[q.sender]; busy && ordered {
		o.sleep()
		return nil, nil
	}
	if q.mustLoad() {
		return nil, c.load(ctx, q)
	}
	if len(q.jobs) == 0 || q.jobs[0].spilled { // the commit that stores the job wakes the queue
		o.sleep()
		return nil, nil
	}

	job := q.jobs[0]
	if ordered {
		known, behindRound := c.behindRound(job)
		if !known {
			return nil, c.scanRounds(ctx, job.Message.Number)
		}
		if behindRound {
			o.sleep()
			return nil, nil
		}
	}
	o.pop(q)
	if ordered {
		o.heads[q.sender], job.head = false, true
		o.sleep()
	}

	if !job.again() && job.Message.Number < c.state.FlushUpTo {
		job.Due = sooner(job.Due, c.state.Flushed)
		job.planned = job.Due
	}
	if job.Due.After(now) {
		c.delay(job, now)
		return nil, nil
	}
	c.warnOfOrder(job, now)
	c.launch(job, now)
	return job, nil
}

// finishHead lets a sender go on, after its head has met its fate.
func (o *ordering) finishHead(s sender) {
	delete(o.heads, s)
	o.wake(s)
}

// wake lists a sender's queue as ready, if it has one.
func (o *ordering) wake(s sender) {
	if q := o.queues[s]; q != nil && !q.listed {
		q.listed = true
		o.ready = append(o.ready, q)
	}
}

// sleep takes the first queue off the ready list, and forgets it if it is empty.
func (o *ordering) sleep() {
	q := o.ready[0]
	o.ready[0], o.ready = nil, o.ready[1:]
	q.listed = false
	if len(q.jobs) == 0 && !q.stored {
		delete(o.queues, q.sender)
	}
}

// reorder follows a change of the flow's Order. Messages that wait already keep their queues.
func (o *ordering) reorder() {
	o.unreleased = unreleased{}
	for s := range o.queues {
		o.wake(s)
	}
}

// recoverOrder reads the next part of the index after a restart, to learn which senders have a head
// or a queue there. Nothing may leave until it has finished.
func (c *Core) recoverOrder(ctx context.Context) error {
	o := &c.ordering
	if uint64(len(o.heads)) >= c.state.Heads && o.recovery.Due.Before(firstQueueSlot) {
		*o.recovery = shelf.Slot{Due: firstQueueSlot}
	}
	entries, _, err := c.source.Due(ctx, *o.recovery, shelf.Never.Add(-1), indexPage)
	if err != nil {
		return fmt.Errorf("read the messages that wait in order: %w", err)
	}
	if len(entries) == 0 {
		o.recovery = nil
	}
	for i := range entries {
		e := &entries[i]
		if s := queueOwner(e.Due); s != 0 {
			o.noteStored(s, e.Message.Number)
			*o.recovery = shelf.Slot{Due: e.Due.Add(1)} // the rest of a queue says nothing new
			continue
		}
		n, err := noteOf(e)
		if err != nil {
			return err
		}
		if n.HeadOf != 0 {
			o.heads[n.HeadOf] = true
		}
		*o.recovery = shelf.Slot{Due: e.Due, Number: e.Message.Number + 1}
	}
	return nil
}
