package dispatcher

import (
	"container/heap"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

// stepSize bounds the messages that one step handles, so that the first of a burst leaves at once.
const stepSize = 256

// A Core makes all the decisions for one flow. It is not safe for concurrent use.
type Core struct {
	flow    string
	shelf   shelf.Shelf
	log     *slog.Logger
	observe func(*Result)
	config  Config

	state   state
	version uint64
	changes changes

	cutter strategy.Cutter
	unseen bool // the log may have pages that the cutter has not seen
	queue  queue
	index  index

	inFlight   int      // jobs that have no outcome yet
	retrying   int      // those of them that come from the index
	committing unstored // in the commit under way
	rate       pacer
	probes     pacer // of retries, while the upstream is failing
	failures   int   // attempts in a row that were worth repeating
	retryFirst bool  // retries and first attempts take turns

	warnedStuck   int // the round, counted from 1
	warnedKeyless bool
	result        Result
}

// Options are what a dispatcher works with. None of them changes while it runs.
type Options struct {
	Flow    string
	Shelf   shelf.Shelf
	Log     *slog.Logger
	Observe func(*Result) // may be nil; must not keep its argument
}

// NewCore resumes from the shelf's last commit.
func NewCore(ctx context.Context, o Options, config Config, now time.Time) (*Core, error) {
	c := &Core{
		flow: o.Flow, shelf: o.Shelf, log: o.Log, observe: o.Observe,
		changes: changes{pages: map[uint64]shelf.Page{}},
		index:   index{taken: map[uint64]struct{}{}},
		unseen:  true,
	}
	c.cutter = strategy.Cutter{Backlog: &c.state.Backlog, Emit: c.cut}
	c.probes.setRate(probeRate)
	if err := c.restore(ctx, config.Strategy); err != nil {
		return nil, fmt.Errorf("read the stored state of flow %s: %w", o.Flow, err)
	}
	if c.state.Deferred > 0 {
		c.index.next = now
	}
	c.Configure(config, now)
	return c, nil
}

// Appended says that the log has grown. Call Step next.
func (c *Core) Appended() { c.unseen = true }

// Step appends the jobs that are due at now to jobs, and returns when it should be called again: the
// zero time if only an append, an outcome, a commit or a command can give it more to do.
// The jobs are to be sent even if there is an error.
func (c *Core) Step(ctx context.Context, now time.Time, jobs []*Job) ([]*Job, time.Time, error) {
	wake, err := c.intake(ctx, now)
	if err != nil {
		return jobs, wake, err
	}
	for range stepSize {
		if c.Blocked() {
			return jobs, wake, nil
		}
		job, next, err := c.release(ctx, now)
		if job != nil {
			jobs = append(jobs, job)
		}
		if err != nil || next.IsZero() || next.After(now) {
			return jobs, sooner(wake, next), err
		}
	}
	return jobs, now, nil
}

// Blocked reports whether nothing more may be sent until an outcome or a commit comes.
func (c *Core) Blocked() bool {
	unstored := c.changes.unstored.plus(c.committing)
	return c.inFlight+unstored.moved >= c.config.Slots || c.inFlight+unstored.all >= c.config.Repeats
}

// release deals with at most one message, and returns when there may be another.
func (c *Core) release(ctx context.Context, now time.Time) (*Job, time.Time, error) {
	var fresh time.Time
	if len(c.queue) > 0 {
		fresh = c.queue[0].due
	}
	retry := c.retryDue()
	freshReady, retryReady := !fresh.IsZero() && !fresh.After(now), !retry.IsZero() && !retry.After(now)

	switch {
	case retryReady && (c.retryFirst || !freshReady):
		job, err := c.index.pop(ctx, c.shelf, now)
		if job != nil {
			c.retrying++
			c.probes.take(now)
			c.launch(job, now)
		}
		return job, now, err
	case freshReady:
		return c.releaseFresh(ctx, now)
	default:
		return nil, sooner(fresh, retry), nil
	}
}

// retryDue returns when a retry may next leave, or the zero time. Retries get at most half the
// slots, so that messages which always fail cannot hold up the others.
func (c *Core) retryDue() time.Time {
	due := c.index.due()
	if due.IsZero() || !c.state.Paused.IsZero() || c.retrying >= max(1, c.config.Slots/2) {
		return time.Time{}
	}
	if c.failures >= failingAfter {
		due = later(due, c.probes.next)
	}
	return later(due, c.rate.next)
}

func (c *Core) releaseFresh(ctx context.Context, now time.Time) (*Job, time.Time, error) {
	r := c.queue[0]
	m, err := c.peek(ctx, r)
	if err != nil {
		return nil, now, err
	}
	drop := (r.batched || r.scheduled()) && r.schedule.Dropped(r.position(), r.dice, m.Key)
	if !drop && !c.rate.allows(now) {
		return nil, c.rate.next, nil
	}
	job := &Job{Message: m, Round: r.Index, Attempt: 1, Due: r.due, Drop: drop, round: r}
	if r.batched {
		job.Due = later(r.due, m.Page.At)
	}
	r.next++
	if c.aim(r) {
		heap.Fix(&c.queue, 0)
	} else {
		heap.Pop(&c.queue)
	}

	if drop && len(m.Key) == 0 && !c.warnedKeyless {
		c.warnedKeyless = true
		c.log.Info("dropping messages that have no key, so a device's retry counts as a new message; " +
			"send an Idempotency-Key, or set `key`, to give a retry the same fate")
	}
	if drop && m.Kind != shelf.Ticket {
		c.settle(job, Outcome{Fate: Dropped}, now)
		return nil, now, nil
	}
	c.launch(job, now)
	return job, now, nil
}

func (c *Core) launch(job *Job, now time.Time) {
	c.inFlight++
	if !job.Drop {
		c.rate.take(now)
		c.retryFirst = job.round != nil
	}
}
