package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A short queue is kept in memory, with its messages still in the log. A message that waits for long
// is spilled to the index, so that a stalled sender uses no memory and pins no pages. The index is
// sorted by time and then by number, so a sender's queue there is simply one instant, centuries away.

// firstQueueSlot begins the instants that stand for senders. They end just before [shelf.Never].
var firstQueueSlot = shelf.Never.Add(-1 << senderBits)

// queueReadAhead is how many messages of one queue are read back at once.
const queueReadAhead = 64

func (s sender) slot() time.Time { return firstQueueSlot.Add(time.Duration(s)) }

// queueOwner returns the sender whose queue is at a slot of the index, or zero.
func queueOwner(slot time.Time) sender {
	if slot.Before(firstQueueSlot) || slot.Equal(shelf.Never) {
		return 0
	}
	return sender(slot.Sub(firstQueueSlot))
}

// A senderQueue has the messages that wait for an earlier one of the same sender.
type senderQueue struct {
	sender sender
	jobs   []*Job // in memory, by number; a spilled job stays until its commit
	stored bool   // the index may have more
	from   uint64 // no message that is only in the index has a lower number
	listed bool   // in ordering.ready
}

func (o *ordering) queue(s sender) *senderQueue {
	q := o.queues[s]
	if q == nil {
		q = &senderQueue{sender: s}
		o.queues[s] = q
	}
	return q
}

func (q *senderQueue) insert(job *Job) {
	at := len(q.jobs)
	if at > 0 && q.jobs[at-1].Message.Number > job.Message.Number {
		at, _ = slices.BinarySearchFunc(q.jobs, job, func(a, b *Job) int {
			return cmp.Compare(a.Message.Number, b.Message.Number)
		})
	}
	q.jobs = slices.Insert(q.jobs, at, job)
}

// pop removes the first job of a queue.
func (o *ordering) pop(q *senderQueue) {
	if job := q.jobs[0]; job.waiting {
		o.waiting.remove(job)
		job.waiting = false
	} else {
		o.loaded.remove(job)
	}
	q.jobs[0], q.jobs = nil, q.jobs[1:]
}

// hogs reports whether a queue has so much of the memory that it could make the rounds wait.
func (o *ordering) hogs(q *senderQueue) bool {
	const share = 16
	halfFull := usage{2 * o.waiting.jobs, 2 * o.waiting.bytes}
	return halfFull.full() && len(q.jobs)*share > o.waiting.jobs
}

// mustLoad reports whether the queue's first message may be in the index.
func (q *senderQueue) mustLoad() bool {
	return q.stored && (len(q.jobs) == 0 || q.jobs[0].Message.Number > q.from)
}

// load reads the next messages of a queue back from the index.
func (c *Core) load(ctx context.Context, q *senderQueue) error {
	o, slot, limit := &c.ordering, q.sender.slot(), queueReadAhead
	if o.loaded.full() {
		limit = 1
	}
	entries, next, err := c.source.Due(ctx, shelf.Slot{Due: slot, Number: q.from}, slot, limit)
	if err != nil {
		return fmt.Errorf("read a sender's queue: %w", err)
	}
	for i := range entries {
		job, err := jobOf(&entries[i])
		if err != nil {
			return err
		}
		q.from = job.Message.Number + 1
		if c.index.take(job.Message.Number) {
			job.sender, job.Due, job.queuedAt = q.sender, job.planned, job.planned
			q.insert(job)
			o.loaded.add(job)
		}
	}
	q.stored = next.Equal(slot)
	return nil
}

// spill moves a queued job to its sender's slot in the index.
func (c *Core) spill(job *Job, now time.Time) {
	c.ordering.waiting.remove(job)
	job.waiting, job.spilled = false, true
	n := job.note()
	if !job.again() {
		n.Delayed = job.Due.After(now)
		n.Queued = !n.Delayed
	}
	c.postpone(job, job.sender.slot(), n, now)
}

// spillOld spills the jobs that have waited in memory for shortWait.
func (c *Core) spillOld(now time.Time) {
	o := &c.ordering
	for len(o.byAge) > 0 {
		if job := o.byAge[0]; job.waiting {
			if o.spillDue().After(now) {
				return
			}
			c.spill(job, now)
		}
		o.byAge[0], o.byAge = nil, o.byAge[1:]
	}
}

// spillDue returns when spillOld may next have work, or the zero time.
func (o *ordering) spillDue() time.Time {
	if len(o.byAge) == 0 {
		return time.Time{}
	}
	return o.byAge[0].queuedAt.Add(shortWait)
}

// noteStored says that the index has a message in a sender's queue.
func (o *ordering) noteStored(s sender, number uint64) {
	q := o.queue(s)
	if !q.stored || number < q.from {
		q.from = number
	}
	q.stored = true
	o.wake(s)
}

// forgetSpilled drops from memory the jobs that a commit has put into their queues' slots. The index
// must have been told of the commit first.
func (c *Core) forgetSpilled(moves []shelf.Move) {
	o, touched := &c.ordering, map[sender]struct{}{}
	for _, m := range moves {
		if s := queueOwner(m.To); s != 0 {
			o.noteStored(s, m.Message.Number)
			touched[s] = struct{}{}
		}
	}
	for s := range touched {
		q := o.queues[s]
		q.jobs = slices.DeleteFunc(q.jobs, func(job *Job) bool {
			_, uncommitted := c.index.taken[job.Message.Number]
			return job.spilled && !uncommitted
		})
		if len(q.jobs) == 0 {
			q.jobs = nil
		}
	}
}

// usage counts jobs in memory.
type usage struct {
	jobs  int
	bytes int64
}

func (u *usage) add(job *Job) {
	u.jobs++
	u.bytes += int64(len(job.Message.Body))
}

func (u *usage) remove(job *Job) {
	u.jobs--
	u.bytes -= int64(len(job.Message.Body))
}

func (u *usage) full() bool { return u.jobs >= maxDelaying || u.bytes >= maxDelayingBytes }
