package dispatcher

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
)

const (
	// maxUnreportedBytes bounds the memory that delivered jobs keep while their outcomes wait for the core.
	maxUnreportedBytes = 32 << 10
	// jobBytes is about how much memory a job takes besides its message's weight.
	jobBytes = 1 << 10
)

// outcomes has the finished jobs that the core has not yet been told of. It takes no lock, because the core's is held
// while the core reads the store, and a Sender must not wait for that.
//
// Mostly a delivery lets nothing else be sent. Its outcome then gets no turn, and waits for a commit, a status call
// or more outcomes. Among many flows, counting several outcomes together costs little more than counting one.
type outcomes struct {
	// latest is the job that finished last. The others follow through their field earlier.
	latest atomic.Pointer[Job]
	// bytes is the memory that the jobs take, or more if one of them was not delivered.
	bytes atomic.Int64
	// urgentBytes is the least value of bytes that calls for a turn. It is above zero once a job has been sent.
	urgentBytes atomic.Int64
	// drained tells awaitJobs of each outcome, since no turns run by then.
	drained notify.Signal
}

func (o *outcomes) urgent() bool { return o.bytes.Load() >= o.urgentBytes.Load() }

// jobDone is what the Sender calls with a job's outcome.
func (d *Dispatcher) jobDone(job *Job, outcome Outcome) {
	o := &d.outcomes
	bytes := jobBytes + job.Message.Weight()
	if outcome.Fate != Delivered {
		bytes += maxUnreportedBytes
	}
	job.outcome, job.finishedAt = outcome, d.env.Now()
	for {
		job.earlier = o.latest.Load()
		if o.latest.CompareAndSwap(job.earlier, job) {
			break
		}
	}
	// A status call or a commit may report this outcome at any moment, and reset o.bytes. That does not replace a turn.
	unreportedBytes := o.bytes.Add(bytes)

	switch {
	case d.turns.stopping.Load():
		o.drained.Wake()
	case unreportedBytes >= o.urgentBytes.Load():
		d.requestTurn()
	default:
		d.needCommit()
	}
}

// reportOutcomes gives the core the outcomes that jobDone has collected, oldest first. The caller has locked the core.
func (d *Dispatcher) reportOutcomes() {
	o := &d.outcomes
	o.bytes.Store(0)
	jobs := make([]*Job, 0, 64)
	for job := o.latest.Swap(nil); job != nil; job = job.earlier {
		jobs = append(jobs, job)
	}
	for _, job := range slices.Backward(jobs) {
		job.earlier = nil // The core may keep the job for a while, and must not keep the others with it.
		d.core.Report(job, job.outcome, job.finishedAt)
	}
}

// expectOutcomes decides which outcomes call for the next turn. The caller has locked the core.
func (d *Dispatcher) expectOutcomes() {
	o, c := &d.outcomes, d.core
	urgentBytes := min(maxUnreportedBytes, c.config.bytesWorthFreeing()-c.changes.freedBytes)
	if urgentBytes < 1 || c.awaitsDeliveries() {
		urgentBytes = 1
	}
	o.urgentBytes.Store(urgentBytes)
	if o.urgent() { // The outcomes so far were judged by the old threshold.
		d.requestTurn()
	}
}

// awaitsDeliveries reports whether the news that a job has been delivered could let another be sent sooner.
func (c *Core) awaitsDeliveries() bool {
	retriesHeldBack := c.inFlight.retries > 0 || c.retriesInARow > 0
	sendersHeldBack := len(c.ordering.queues) > 0 || c.state.Heads > 0
	return c.Blocked() || retriesHeldBack || sendersHeldBack || len(c.state.Rounds) >= maxRounds
}

// awaitJobs waits up to grace for the outcomes of the jobs in flight. The turns have stopped.
func (d *Dispatcher) awaitJobs(ctx context.Context, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	for ctx.Err() == nil {
		d.lock.lock()
		d.reportOutcomes()
		d.requestCommit()
		idle := d.core.inFlight.all == len(d.turns.jobs) // Those jobs were never sent, for lack of a lease.
		d.lock.unlock()
		if idle {
			return
		}
		select {
		case <-d.outcomes.drained:
		case <-ctx.Done():
		}
	}
}
