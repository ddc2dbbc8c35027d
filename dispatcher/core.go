package dispatcher

import (
	"context"
	"errors"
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
	source  Source
	log     *slog.Logger
	observe func(*Result)
	config  Config

	state   state
	version uint64
	changes changes

	cutter   strategy.Cutter
	unseen   bool // the log may have pages that the cutter has not seen
	queue    queue
	index    index
	delays   delays
	ordering ordering
	history  history
	health   health

	inFlight   int      // jobs that have no outcome yet
	retrying   int      // jobs in flight that have left before
	undelayed  int      // jobs in flight that state.Delayed still counts
	unqueued   int      // jobs in flight that state.Queued still counts
	committing unstored // in the commit under way
	rate       pacer
	probes     pacer // of retries, while the upstream is failing
	failures   int   // attempts in a row that were worth repeating
	indexFirst bool  // the index and the rounds take turns

	warnedStuck    int // the round, counted from 1
	warnedKeyless  bool
	warnedNameless bool
	result         Result
}

// Options are what a dispatcher works with. None of them changes while it runs.
type Options struct {
	Flow    string
	Source  Source
	Log     *slog.Logger
	Observe func(*Result) // may be nil; must not keep its argument
	// Fill sets the contents of a file that an earlier, stored strategy names. It may be nil if none does.
	Fill func(*strategy.File) error
}

// NewCore resumes from the shelf's last commit. Its error is shelf.ErrDamaged if no later try can succeed.
func NewCore(ctx context.Context, o Options, config Config, now time.Time) (*Core, error) {
	c := &Core{
		flow: o.Flow, source: o.Source, log: o.Log, observe: o.Observe,
		changes: changes{pages: map[uint64]shelf.Page{}},
		index:   index{taken: map[uint64]struct{}{}},
		unseen:  true,

		ordering: ordering{heads: map[sender]bool{}, queues: map[sender]*senderQueue{}},
	}
	c.cutter = strategy.Cutter{Backlog: &c.state.Backlog, Emit: c.cut}
	c.probes.setRate(probeRate)
	data, version, err := c.source.State(ctx)
	if err == nil {
		_, err = c.source.Tail(ctx) // which tells of damage that would otherwise fail each append
	}
	if errors.Is(err, shelf.ErrDamaged) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("read the stored state of flow %s: %w", o.Flow, err)
	}
	c.version, c.health.disturbed = version, now
	if err := c.restore(data, config.Strategy, o.Fill); err != nil {
		return nil, fmt.Errorf("%w: %w", shelf.ErrDamaged, err)
	}
	if c.state.Deferred > 0 {
		c.index.next, c.ordering.recovery = now, &shelf.Slot{}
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
	wake = sooner(wake, c.warnIfFilling(now))
	c.spillOld(now)
	for range stepSize {
		if c.Blocked() {
			return jobs, sooner(wake, c.ordering.spillDue()), nil
		}
		job, next, err := c.release(ctx, now)
		if job != nil {
			jobs = append(jobs, job)
		}
		if err != nil || next.IsZero() || next.After(now) {
			return jobs, sooner(sooner(wake, next), c.ordering.spillDue()), err
		}
	}
	return jobs, now, nil
}

// Blocked reports whether nothing more may be sent until an outcome or a commit comes.
func (c *Core) Blocked() bool {
	unstored := c.changes.unstored.plus(c.committing)
	return c.inFlight+unstored.moved >= c.config.Slots || c.inFlight+unstored.all >= c.config.Repeats ||
		unstored.delayed >= maxDelaying || unstored.delayedBytes >= maxDelayingBytes
}
