package dispatcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A sender's queue has the jobs that wait for an earlier message of that sender. See the type ordering.
//
// A job waits in memory at first, and its message stays in the log. A job that has to wait long is spilled to the
// index, so that a stalled sender uses no memory and keeps no page from being freed. The index is sorted by time and
// then by number. So each sender is given one time, centuries away, and the entries at that time are its queue, in order.

// The index has real due times up to lastRealTime, then one nanosecond for each senderID, and then [shelf.Never].
var (
	firstQueueTime = shelf.Never.Add(-1 << senderBits)
	lastQueueTime  = shelf.Never.Add(-1)
	lastRealTime   = firstQueueTime.Add(-1)
)

// queueReadLimit is how many messages of one queue are read back from the index at once.
const queueReadLimit = 64

// queueTime returns the time under which the index keeps the sender's queue.
func (s senderID) queueTime() time.Time { return firstQueueTime.Add(time.Duration(s)) }

// senderAt is the inverse of queueTime. It returns zero if t is not the time of a queue.
func senderAt(t time.Time) senderID {
	if t.Before(firstQueueTime) || t.Equal(shelf.Never) {
		return 0
	}
	return senderID(t.Sub(firstQueueTime))
}

// A senderQueue is one sender's queue, which may be partly in memory and partly in the index.
type senderQueue struct {
	sender senderID
	// jobs is the part in memory, sorted by number. A spilled job stays here until its move is committed.
	jobs []*Job
	// inIndex says that the index may have more of the queue.
	inIndex bool
	// loadFrom is the lowest number that a message can have if it is only in the index.
	loadFrom uint64
	// ready says that the queue is listed in ordering.ready.
	ready bool
}

// queueFor returns a sender's queue, which it creates if there is none.
func (o *ordering) queueFor(sender senderID) *senderQueue {
	q := o.queues[sender]
	if q == nil {
		q = &senderQueue{sender: sender}
		o.queues[sender] = q
	}
	return q
}

// insert adds a job to the part in memory. Jobs mostly come in order, so it tries the end first.
func (q *senderQueue) insert(job *Job) {
	at := len(q.jobs)
	if at > 0 && q.jobs[at-1].Message.Number > job.Message.Number {
		at, _ = slices.BinarySearchFunc(q.jobs, job, func(a, b *Job) int {
			return cmp.Compare(a.Message.Number, b.Message.Number)
		})
	}
	q.jobs = slices.Insert(q.jobs, at, job)
}

// removeFirstJob takes the first job out of a queue. That job is either unspilled, or was loaded from the index.
func (o *ordering) removeFirstJob(q *senderQueue) {
	job := q.jobs[0]
	if job.unspilled {
		o.unspilled.remove(job)
		job.unspilled = false
	} else {
		o.loaded.remove(job)
	}
	q.jobs[0] = nil
	q.jobs = q.jobs[1:]
}

// exceedsFairShare reports whether the queues' memory is half full, and q has more than a sixteenth of their jobs.
// Such a queue must spill, because the rounds of all senders would have to wait if the memory filled.
func (o *ordering) exceedsFairShare(q *senderQueue) bool {
	const shares = 16
	return o.unspilled.halfFull() && len(q.jobs)*shares > o.unspilled.jobs
}

// mustLoad reports whether the queue's first message may be in the index and not in memory.
func (q *senderQueue) mustLoad() bool {
	return q.inIndex && (len(q.jobs) == 0 || q.jobs[0].Message.Number > q.loadFrom)
}

// loadQueue reads the next messages of a queue back from the index.
func (c *Core) loadQueue(ctx context.Context, q *senderQueue) error {
	o := &c.ordering
	limit := queueReadLimit
	if o.loaded.full() {
		limit = 1
	}
	queueTime := q.sender.queueTime()
	entries, nextDue, err := c.source.Due(ctx, shelf.Slot{Due: queueTime, Number: q.loadFrom}, queueTime, limit)
	if err != nil {
		return fmt.Errorf("read a sender's queue: %w", err)
	}
	for i := range entries {
		job, err := jobFromEntry(&entries[i])
		if err != nil {
			return err
		}
		q.loadFrom = job.Message.Number + 1
		if c.index.claim(job.Message.Number) {
			job.sender = q.sender
			job.Due = job.firstDue // The entry's time only stands for the sender.
			job.queuedAt = job.firstDue
			q.insert(job)
			o.loaded.add(job)
		}
	}
	q.inIndex = nextDue.Equal(queueTime)
	return nil
}

// spill makes the next commit move an unspilled job to its sender's queue in the index.
func (c *Core) spill(job *Job, now time.Time) {
	c.ordering.unspilled.remove(job)
	job.unspilled = false
	job.spilled = true
	n := job.noteBeforeAttempt()
	if !job.sentBefore() {
		n.Delayed = job.Due.After(now)
		n.Queued = !n.Delayed
	}
	c.postpone(job, job.sender.queueTime(), n, now)
}

// spillOldJobs spills the queued jobs that have waited in memory for shortWait.
func (c *Core) spillOldJobs(now time.Time) {
	o := &c.ordering
	for len(o.byAge) > 0 {
		if job := o.byAge[0]; job.unspilled {
			if o.spillDue().After(now) {
				return
			}
			c.spill(job, now)
		}
		o.byAge[0] = nil
		o.byAge = o.byAge[1:]
	}
}

// spillDue returns when spillOldJobs may next have work, or the zero time.
func (o *ordering) spillDue() time.Time {
	if len(o.byAge) == 0 {
		return time.Time{}
	}
	return o.byAge[0].queuedAt.Add(shortWait)
}

// queuedInIndex records that the index has the message with the given number in a sender's queue.
func (o *ordering) queuedInIndex(sender senderID, number uint64) {
	q := o.queueFor(sender)
	if !q.inIndex || number < q.loadFrom {
		q.loadFrom = number
	}
	q.inIndex = true
	o.setReady(sender)
}

// forgetSpilled drops from memory the spilled jobs that a commit has just stored. The claims on the commit's messages
// must have ended, because a claim is how it recognises a job that was spilled later and waits for the next commit.
func (c *Core) forgetSpilled(moves []shelf.Move) {
	o := &c.ordering
	senders := map[senderID]struct{}{}
	for _, m := range moves {
		if sender := senderAt(m.To); sender != 0 {
			o.queuedInIndex(sender, m.Message.Number)
			senders[sender] = struct{}{}
		}
	}
	for sender := range senders {
		q := o.queues[sender]
		q.jobs = slices.DeleteFunc(q.jobs, func(job *Job) bool {
			_, claimed := c.index.claimed[job.Message.Number]
			return job.spilled && !claimed
		})
		if len(q.jobs) == 0 {
			q.jobs = nil // Let the array go.
		}
	}
}

// memoryUse counts a group of jobs in memory, and the bytes of their bodies.
type memoryUse struct {
	jobs  int
	bytes int64
}

func (u *memoryUse) add(job *Job) {
	u.jobs++
	u.bytes += int64(len(job.Message.Body))
}

func (u *memoryUse) remove(job *Job) {
	u.jobs--
	u.bytes -= int64(len(job.Message.Body))
}

func (u *memoryUse) full() bool { return u.jobs >= maxWaitingJobs || u.bytes >= maxWaitingBytes }
func (u *memoryUse) halfFull() bool {
	return u.jobs >= maxWaitingJobs/2 || u.bytes >= maxWaitingBytes/2
}
