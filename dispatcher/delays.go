package dispatcher

import (
	"container/heap"
	"context"
	"fmt"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A strategy may delay a message after its round has released it. The message then moves to the index, so that memory
// does not grow with the delay. But a short delay could be over before that move is committed, so such a message
// waits in memory instead, and stays in the log.

const (
	// shortWait is how long a job may wait in memory, for a delay or in its sender's queue.
	shortWait = 250 * time.Millisecond
	// These bound each group of jobs that wait in memory: the delayed, the queued, and those on their way to the index.
	maxWaitingJobs  = 4096
	maxWaitingBytes = 32 << 20
)

// A delayHeap has the delayed jobs that wait in memory, with the soonest due on top. It is a [heap.Interface].
type delayHeap struct {
	jobs []*Job
	// bytes is the total size of the jobs' bodies.
	bytes int64
	// fromIndex is how many of the jobs a flush has read back from the index.
	fromIndex int
	// flushCursor is where that flush goes on reading the index.
	flushCursor shelf.Slot
	// streams covers the delays in the index too.
	streams streamOrder
}

func (h *delayHeap) Len() int      { return len(h.jobs) }
func (h *delayHeap) Swap(i, j int) { h.jobs[i], h.jobs[j] = h.jobs[j], h.jobs[i] }

func (h *delayHeap) Less(i, j int) bool {
	a, b := h.jobs[i], h.jobs[j]
	if a.Due.Equal(b.Due) {
		return a.Message.Number < b.Message.Number
	}
	return a.Due.Before(b.Due)
}

func (h *delayHeap) Push(x any) {
	job := x.(*Job)
	h.jobs = append(h.jobs, job)
	h.bytes += int64(len(job.Message.Body))
	if job.round == nil {
		h.fromIndex++
	}
}

func (h *delayHeap) Pop() any {
	last := len(h.jobs) - 1
	job := h.jobs[last]
	h.jobs[last] = nil
	h.jobs = h.jobs[:last]
	h.bytes -= int64(len(job.Message.Body))
	if job.round == nil {
		h.fromIndex--
	}
	return job
}

// delay keeps a job back from its first attempt until it is due, in memory or in the index.
func (c *Core) delay(job *Job, now time.Time) {
	c.indexTurn = true
	c.delays.streams.noteDelay(job.Message, job.Due, now)
	inLog := job.round != nil
	hasRoom := c.delays.Len() < maxWaitingJobs && c.delays.bytes < maxWaitingBytes
	if inLog && hasRoom && job.Due.Sub(now) < shortWait {
		heap.Push(&c.delays, job)
		return
	}
	n := job.noteBeforeAttempt()
	n.Delayed = true
	n.FirstDue = 0 // The entry's own time says when the job is due.
	c.postpone(job, sooner(job.Due, lastRealTime), n, now)
}

// postpone moves a job's message to the given time in the index, without an attempt.
func (c *Core) postpone(job *Job, to time.Time, n entryNote, now time.Time) {
	c.changes.counts.postponed++
	c.changes.counts.postponedBytes += int64(len(job.Message.Body))
	note := c.enterIndex(n)
	c.addMove(shelf.Move{Message: job.Message, From: job.entryDue, To: to, Note: note})
	if job.round != nil {
		job.round.Postponed++
		c.leaveLog(job, now)
	} else {
		c.leaveIndex(job)
	}
}

// pausedAndNotFlushed reports whether a pause keeps back the jobs in the delay heap and in the senders' queues.
func (c *Core) pausedAndNotFlushed() bool { return c.state.paused() && !c.state.FlushedSincePause }

// delayDue returns when a job in the delay heap may next be sent, or the zero time.
func (c *Core) delayDue() time.Time {
	if c.delays.Len() == 0 || c.pausedAndNotFlushed() {
		return time.Time{}
	}
	return later(c.delays.jobs[0].Due, c.ratePacer.next)
}

// endDelayBy makes a job's first attempt due at the time of a flush, unless it was due earlier.
func (j *Job) endDelayBy(flushedAt time.Time) {
	j.Due = sooner(j.Due, flushedAt)
	j.firstDue = j.Due
}

// flushDelays ends the delays of the jobs in memory, and has loadFlushed do the same for the messages in the index.
func (c *Core) flushDelays(now time.Time) {
	for _, job := range c.delays.jobs {
		job.endDelayBy(now)
	}
	heap.Init(&c.delays)
	c.delays.streams = streamOrder{}
	if c.state.Delayed > 0 {
		c.state.FlushingIndex = true
		c.delays.flushCursor = shelf.Slot{}
		c.changes.counts.flushes++
		c.index.rewind(now) // loadFlushed could not claim the entries that the reader has buffered.
	}
}

// mustLoadFlushed reports whether it is time to call loadFlushed. The flush must have been committed, since only then
// are all its delayed messages in the index. The jobs from the last call must have left the heap, which bounds memory.
func (c *Core) mustLoadFlushed() bool {
	if !c.state.FlushingIndex || c.delays.fromIndex > 0 {
		return false
	}
	return c.changes.counts.flushes+c.committing.flushes == 0
}

// loadFlushed reads the next part of the index, and puts the delayed messages to which the last flush applies
// into the delay heap, as due. Retries stay in the index.
func (c *Core) loadFlushed(ctx context.Context) error {
	s := &c.state
	entries, _, err := c.source.Due(ctx, c.delays.flushCursor, lastRealTime, indexReadLimit)
	if err != nil {
		return fmt.Errorf("read delayed messages: %w", err)
	}
	if len(entries) == 0 {
		s.FlushingIndex = false
		c.changes.dirty = true
	}
	for i := range entries {
		job, err := jobFromEntry(&entries[i])
		if err != nil {
			return err
		}
		c.delays.flushCursor = slotAfter(&entries[i])
		if !job.entryDelayed || job.Message.Number >= s.FlushUpTo {
			continue
		}
		if c.index.claim(job.Message.Number) {
			job.endDelayBy(s.FlushedAt)
			heap.Push(&c.delays, job)
		}
	}
	return nil
}
