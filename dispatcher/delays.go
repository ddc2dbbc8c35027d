package dispatcher

import (
	"container/heap"
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A delayed message goes to the shelf's index, so that memory does not grow with the delay. A short
// wait could be over before that is stored, so such a message waits in memory, and stays in the log.
const (
	shortWait = 250 * time.Millisecond
	// These bound both the messages that wait in memory and those on their way to the index.
	maxDelaying      = 4096
	maxDelayingBytes = 32 << 20
)

// delays are the messages in memory that have left their schedule and are not yet due: a heap, by due time.
type delays struct {
	jobs  []*Job
	bytes int64
	swept int        // how many of them a flush took from the index
	from  shelf.Slot // where the flush has got to there
}

func (d *delays) Len() int      { return len(d.jobs) }
func (d *delays) Swap(i, j int) { d.jobs[i], d.jobs[j] = d.jobs[j], d.jobs[i] }

func (d *delays) Less(i, j int) bool {
	a, b := d.jobs[i], d.jobs[j]
	return a.Due.Before(b.Due) || a.Due.Equal(b.Due) && a.Message.Number < b.Message.Number
}

func (d *delays) Push(job any) {
	d.jobs = append(d.jobs, job.(*Job))
	d.bytes += int64(len(job.(*Job).Message.Body))
}

func (d *delays) Pop() any {
	last := len(d.jobs) - 1
	job := d.jobs[last]
	d.jobs[last], d.jobs = nil, d.jobs[:last]
	d.bytes -= int64(len(job.Message.Body))
	if job.round == nil {
		d.swept--
	}
	return job
}

// delay keeps back a job that has not left before, until it is due.
func (c *Core) delay(job *Job, now time.Time) {
	c.indexFirst = true
	hasRoom := c.delays.Len() < maxDelaying && c.delays.bytes < maxDelayingBytes
	if job.round != nil && job.Due.Sub(now) < shortWait && hasRoom {
		heap.Push(&c.delays, job)
		return
	}
	n := job.note()
	n.Delayed, n.Planned = true, 0 // its slot says when it is due
	c.postpone(job, sooner(job.Due, firstQueueSlot.Add(-1)), n, now)
}

// postpone moves a job to a slot of the index without an attempt.
func (c *Core) postpone(job *Job, to time.Time, n note, now time.Time) {
	c.changes.unstored.delayed++
	c.changes.unstored.delayedBytes += int64(len(job.Message.Body))
	c.move(shelf.Move{Message: job.Message, From: job.slot, To: to, Note: c.enterIndex(n)})
	if job.round != nil {
		job.round.Delayed++
		c.leaveLog(job, now)
	} else {
		c.leaveIndex(job)
	}
}

// halted reports whether a pause keeps back the messages that have left their rounds.
func (c *Core) halted() bool { return !c.state.Paused.IsZero() && !c.state.FlushedSincePause }

// delayDue returns when a message in memory may next leave, or the zero time.
func (c *Core) delayDue() time.Time {
	if c.delays.Len() == 0 || c.halted() {
		return time.Time{}
	}
	return later(c.delays.jobs[0].Due, c.rate.next)
}

// flushDelays makes all delayed messages due.
func (c *Core) flushDelays(now time.Time) {
	for _, job := range c.delays.jobs {
		job.Due = sooner(job.Due, now)
		job.planned = job.Due
	}
	heap.Init(&c.delays)
	if c.state.Delayed > 0 {
		c.state.Sweeping, c.delays.from = true, shelf.Slot{}
		c.changes.unstored.flushes++
		c.index.rewind(now)
	}
}

// sweep takes the next of a flush's delayed messages from the index, and reports whether it looked.
// It begins once the flush is stored, since only then are all of them there.
func (c *Core) sweep(ctx context.Context) (bool, error) {
	s := &c.state
	if !s.Sweeping || c.delays.swept > 0 || c.changes.unstored.plus(c.committing).flushes > 0 {
		return false, nil
	}
	entries, _, err := c.source.Due(ctx, c.delays.from, firstQueueSlot.Add(-1), indexPage)
	if err != nil {
		return false, fmt.Errorf("read delayed messages: %w", err)
	}
	for i := range entries {
		job, err := jobOf(&entries[i])
		if err != nil {
			return false, err
		}
		c.delays.from = shelf.Slot{Due: job.Due, Number: job.Message.Number + 1}
		if job.delayed && job.Message.Number < s.FlushUpTo && c.index.take(job.Message.Number) {
			job.Due = sooner(job.Due, s.Flushed)
			job.planned = job.Due
			heap.Push(&c.delays, job)
			c.delays.swept++
		}
	}
	if len(entries) == 0 {
		s.Sweeping, c.changes.dirty = false, true
	}
	return true, nil
}
