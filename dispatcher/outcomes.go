package dispatcher

import (
	"context"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/notify"
)

// maxUnreportedWeight bounds the memory that delivered messages keep while their outcomes wait for a turn.
const maxUnreportedWeight = 16 << 10

// outcomes has the outcomes that the core has not yet been given. Mostly a delivery lets nothing else be sent. Its
// outcome then gets no turn of its own, and waits for the next turn, commit or status call.
type outcomes struct {
	// mu guards the next two fields. It is not the core's lock, because that is held while the core reads the store,
	// and a Sender must not wait for that.
	mu       sync.Mutex
	finished []finishedJob
	// patience is the weight of the delivered messages that may yet join finished without calling for a turn.
	// It is zero or less if every outcome calls for one.
	patience int64

	// spare is swapped with finished, so that neither buffer is allocated again. The core's lock guards it.
	spare []finishedJob
	// drained tells awaitJobs of each outcome, since no turns run by then.
	drained notify.Signal
}

// A finishedJob holds the arguments for a call of [Core.Report].
type finishedJob struct {
	job     *Job
	outcome Outcome
	at      time.Time
}

// jobDone is what the Sender calls with a job's outcome.
func (d *Dispatcher) jobDone(job *Job, outcome Outcome) {
	o, now := &d.outcomes, d.env.Now()
	weight := job.Message.Weight()
	o.mu.Lock()
	o.finished = append(o.finished, finishedJob{job: job, outcome: outcome, at: now})
	o.patience -= weight
	urgent := o.patience <= 0 || outcome.Fate != Delivered
	o.mu.Unlock()

	switch {
	case d.turns.stopping.Load():
		o.drained.Wake()
	case urgent:
		d.requestTurn()
	default:
		d.needCommit()
	}
}

// reportOutcomes gives the core the outcomes that jobDone has collected. The caller has locked the core.
func (d *Dispatcher) reportOutcomes() {
	o := &d.outcomes
	o.mu.Lock()
	batch := o.finished
	o.finished = o.spare[:0]
	o.mu.Unlock()

	for i := range batch {
		f := &batch[i]
		d.core.Report(f.job, f.outcome, f.at)
	}
	clear(batch)
	o.spare = batch
}

// expectOutcomes decides which outcomes call for the next turn. The caller has locked the core.
func (d *Dispatcher) expectOutcomes() {
	o, c := &d.outcomes, d.core
	var patience int64
	if !c.awaitsDeliveries() {
		patience = min(maxUnreportedWeight, c.config.bytesWorthFreeing()-c.changes.freedBytes)
	}
	o.mu.Lock()
	o.patience = patience
	missed := len(o.finished) > 0 // An outcome during this step was judged by the old patience.
	o.mu.Unlock()
	if missed {
		d.requestTurn()
	}
}

// awaitsDeliveries reports whether the news that a job has been delivered could let another be sent sooner.
func (c *Core) awaitsDeliveries() bool {
	retriesHeldBack := c.inFlight.retries > 0 || c.retriesInARow > 0
	return c.Blocked() || retriesHeldBack || len(c.ordering.queues) > 0 || len(c.state.Rounds) >= maxRounds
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
