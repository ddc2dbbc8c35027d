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

const (
	// Unordered lets any message overtake any other.
	Unordered Order = iota
	// BySender orders the messages of each device. Messages that name no device are ordered by their connection.
	BySender
	// ByFlow orders all the flow's messages, as if they had one sender.
	ByFlow
)

// A senderID is a hash of the device or connection that sent a message. Zero means that the message needs no order.
type senderID uint64

// senderBits is the size of a senderID. The index sorts only by time, so a sender's queue is stored there under a
// made-up time, centuries away: firstQueueTime plus the id in nanoseconds. With this many bits, all such times fit.
const senderBits = 60

// ordering keeps each sender's messages in order, by letting a sender have only one message under way: its head.
// The head may be in flight, or wait for a delay or a retry. Rounds still release the sender's later messages on time,
// and those wait in the sender's queue. When the head has its final fate, the first of the queue becomes the head.
//
// A queued job that has to wait long is spilled from memory to the index: see order_queue.go. A job also waits while a
// round has yet to release an earlier message of its sender: see order_lookahead.go.
type ordering struct {
	// heads has a key for each sender that has a head. The value says where that head waits.
	heads  map[senderID]headPlace
	queues map[senderID]*senderQueue
	// ready lists the queues that may be able to send, first come first served.
	ready []*senderQueue
	// queuesTurn says that the ready queues go first, if a message is due elsewhere too.
	queuesTurn bool

	// unspilled measures the queued jobs that have not been spilled since they joined their queues.
	unspilled memoryUse
	// loaded measures the queued jobs that were read back from their queues in the index.
	loaded memoryUse
	// byAge lists the unspilled jobs, oldest first. It may still list jobs that have left their queues.
	byAge []*Job

	lookahead lookahead
	// recoverFrom is where recoverOrder goes on reading the index. It is nil once all heads and queues are known.
	recoverFrom *shelf.Slot
}

// A headPlace says where a sender's head is.
type headPlace bool

const (
	headInMemory headPlace = false
	headInIndex  headPlace = true
)

// senderOf returns the sender of a message, or zero if the message needs no order.
func (c *Core) senderOf(m *shelf.Message) senderID {
	var hash uint64
	switch {
	case c.config.Order == Unordered || m.Kind == shelf.Ticket:
		return 0
	case c.config.Order == ByFlow:
		hash = 0 // All messages have the same sender.
	case len(m.Device) > 0:
		hash = xxhash.Sum64(m.Device)
	case m.Connection != 0:
		// Each replica numbers its own connections, so the hash covers both.
		var scratch [16]byte
		hash = xxhash.Sum64(shelf.Origin{Replica: m.Origin.Replica, Serial: m.Connection}.Append(scratch[:0]))
	default:
		return 0
	}
	return senderID(hash>>(64-senderBits) | 1) // The lowest bit keeps the id from being zero.
}

// orderedWhileDelayed reports whether a message holds back its sender's later messages during its delay.
// A connection that names no device may carry many devices, so each of its messages is delayed by itself.
func (c *Core) orderedWhileDelayed(m *shelf.Message) bool {
	return len(m.Device) > 0 || c.config.Order == ByFlow
}

// queueIfBehind puts a job into its sender's queue if it may be behind another message of that sender, and reports
// whether it did. If it did not, the job may go on: it is now its sender's head, or it needs no order.
func (c *Core) queueIfBehind(job *Job, now time.Time) bool {
	if job.isHead {
		return false
	}
	job.sender = c.senderOf(job.Message)
	if job.sender == 0 {
		return false
	}
	o := &c.ordering
	place, hasHead := o.heads[job.sender]
	behindRound, known := c.behindRound(job)
	if !hasHead && known && !behindRound && o.queues[job.sender] == nil {
		o.makeHead(job)
		return false
	}

	q := o.queueFor(job.sender)
	q.insert(job)
	memoryWasFull := o.unspilled.full()
	job.unspilled = true
	job.queuedAt = now
	o.unspilled.add(job)

	behindSlowMessage := place == headInIndex || behindRound || q.inIndex
	expectsLongWait := behindSlowMessage || job.sentBefore() || job.Due.Sub(now) >= shortWait
	if expectsLongWait || memoryWasFull || o.exceedsFairShare(q) {
		c.spill(job, now)
	} else {
		o.byAge = append(o.byAge, job)
	}
	// If the sender has a head, finishHead will make the queue ready.
	if !hasHead {
		o.setReady(job.sender)
	}
	return true
}

// queueDue returns when a job may next be sent from a sender's queue, or the zero time.
func (c *Core) queueDue(now time.Time) time.Time {
	if len(c.ordering.ready) == 0 || c.pausedAndNotFlushed() {
		return time.Time{}
	}
	return later(now, c.ratePacer.next)
}

// nextFromQueues does one piece of work for the first ready queue, and returns the job to send, if that yields one.
// A queue that must wait leaves the ready list, and the event that ends its wait puts it back.
func (c *Core) nextFromQueues(ctx context.Context, now time.Time) (*Job, error) {
	o := &c.ordering
	q := o.ready[0]
	// A flow that has been changed to Unordered may still have queues, which then empty without waiting.
	ordered := c.config.Order != Unordered
	if _, hasHead := o.heads[q.sender]; hasHead && ordered {
		o.popReady() // finishHead makes the queue ready again.
		return nil, nil
	}
	if q.mustLoad() {
		return nil, c.loadQueue(ctx, q)
	}
	if len(q.jobs) == 0 || q.jobs[0].spilled {
		o.popReady() // The commit that stores a spilled job makes its queue ready again.
		return nil, nil
	}

	job := q.jobs[0]
	if ordered {
		behindRound, known := c.behindRound(job)
		if !known {
			return nil, c.scanAhead(ctx, job.Message.Number)
		}
		if behindRound {
			o.popReady() // updateLookahead makes the queue ready again.
			return nil, nil
		}
	}
	o.removeFirstJob(q)
	if ordered {
		o.makeHead(job)
		o.popReady()
	}

	if !job.sentBefore() && job.Message.Number < c.state.FlushUpTo {
		job.endDelayBy(c.state.FlushedAt)
	}
	if job.Due.After(now) {
		c.delay(job, now)
		return nil, nil
	}
	c.warnIfLateForOrder(job, now)
	c.start(job, now)
	return job, nil
}

// makeHead makes a job the one message that its sender has under way.
func (o *ordering) makeHead(job *Job) {
	job.isHead = true
	o.heads[job.sender] = headInMemory
}

// finishHead lets a sender go on, now that its head has a final fate.
func (o *ordering) finishHead(sender senderID) {
	delete(o.heads, sender)
	o.setReady(sender)
}

// setReady adds a sender's queue to the ready list, if the sender has a queue and it is not listed yet.
func (o *ordering) setReady(sender senderID) {
	if q := o.queues[sender]; q != nil && !q.ready {
		q.ready = true
		o.ready = append(o.ready, q)
	}
}

// popReady takes the first queue off the ready list, and forgets that queue if it is empty.
func (o *ordering) popReady() {
	q := o.ready[0]
	o.ready[0] = nil
	o.ready = o.ready[1:]
	q.ready = false
	if len(q.jobs) == 0 && !q.inIndex {
		delete(o.queues, q.sender)
	}
}

// forgetLookahead is called when messages may have other senders than the lookahead found, as under a new Order.
// Jobs that are queued already stay in their queues.
func (o *ordering) forgetLookahead() {
	o.lookahead = lookahead{}
	for sender := range o.queues {
		o.setReady(sender)
	}
}

// recoverOrder reads the next part of the index after a restart, to learn which senders have a head or a queue
// there. Nothing may be sent until it has finished, or a message could overtake an earlier one.
func (c *Core) recoverOrder(ctx context.Context) error {
	o := &c.ordering
	foundAllHeads := uint64(len(o.heads)) >= c.state.Heads
	if foundAllHeads && o.recoverFrom.Due.Before(firstQueueTime) {
		// The other entries with real times say nothing of order, so the read skips to the queues.
		*o.recoverFrom = shelf.Slot{Due: firstQueueTime}
	}
	entries, _, err := c.source.Due(ctx, *o.recoverFrom, lastQueueTime, indexReadLimit)
	if err != nil {
		return fmt.Errorf("read the messages that wait in order: %w", err)
	}
	if len(entries) == 0 {
		o.recoverFrom = nil
	}
	for i := range entries {
		e := &entries[i]
		if sender := senderAt(e.Due); sender != 0 {
			o.queuedInIndex(sender, e.Message.Number)
			// The rest of this queue says nothing new. The next sender's queue is at least a nanosecond later.
			*o.recoverFrom = shelf.Slot{Due: e.Due.Add(time.Nanosecond)}
			continue
		}
		n, err := decodeNote(e)
		if err != nil {
			return err
		}
		if n.HeadOf != 0 {
			o.heads[n.HeadOf] = headInIndex
		}
		*o.recoverFrom = slotAfter(e)
	}
	return nil
}
