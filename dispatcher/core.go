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

// These bound the messages that one step handles and the bodies that it takes from the log, so that the first of a burst
// is sent at once, and is on its way while the next are read.
const (
	maxStepMessages = 256
	maxStepBytes    = 1 << 20
)

// A Core makes all the decisions for one flow. It is not safe for concurrent use.
//
// The core reads its Source, but it neither sends nor writes. Its driver calls Step for the jobs that are due, and
// Report with the outcome of each. Now and then the driver calls Changes, stores the result, and calls Committed.
type Core struct {
	flow    string
	source  Source
	logger  *slog.Logger
	observe func(*Result)
	config  Config

	// state is the part of the core that each commit stores. A restart rebuilds or forgets the rest.
	state state
	// version is the version of the last commit.
	version uint64
	// changes is what the next commit will write besides the state.
	changes changes
	// committing has the counts of the commit that is being written, between Changes and Committed.
	committing uncommitted

	// tail is the end of the log, as last read. Only the status uses it.
	tail shelf.Tail

	// cutter divides arriving messages into rounds.
	cutter strategy.Cutter
	// newPages says that the log may have pages that the cutter has not been told of.
	newPages bool

	// A job comes from one of these four places. See nextJob.
	dueRounds roundHeap
	delays    delayHeap
	index     indexReader
	ordering  ordering
	// indexTurn says that the index goes before the rounds and the delays, if several have a message due.
	indexTurn bool

	// heldUntil is when a pause last let messages go, by its end or by a flush. None is late for the time before it.
	heldUntil time.Time

	// stepBytes is the size of the bodies that the rounds have released in this step.
	stepBytes int

	inFlight inFlightCounts
	// ratePacer holds all attempts to Config.MaxRate.
	ratePacer pacer
	// probePacer slows retries down while the upstream is failing.
	probePacer pacer
	// retriesInARow counts the latest attempts that have all asked for a retry.
	retriesInARow int

	history  history
	warnings warnings
	// result is reused for each call of observe, which saves an allocation.
	result Result
}

// inFlightCounts counts the jobs that have no outcome yet. The state counts such a job as still waiting where it came
// from, since that is where a restart would find it. Status corrects for that with these counts.
type inFlightCounts struct {
	all int
	// retries is how many of the jobs have been sent before.
	retries int
	// delayed and queued are how many of the jobs state.Delayed and state.Queued still count.
	delayed, queued int
}

// add adds n, which is 1 or -1, to the counts that include job.
func (f *inFlightCounts) add(job *Job, n int) {
	f.all += n
	switch {
	case job.sentBefore():
		f.retries += n
	case job.entryDelayed:
		f.delayed += n
	case job.entryQueued:
		f.queued += n
	}
}

// fromLog returns how many of the jobs have their messages in the log, and not in the index.
func (f *inFlightCounts) fromLog() int { return f.all - f.retries - f.delayed - f.queued }

// Options are what a core works with. None of them changes while it runs.
type Options struct {
	// Flow is the flow's id. The strategy's random draws depend on it.
	Flow   string
	Source Source
	Log    *slog.Logger
	// Observe is called after each attempt or drop. It must not keep its argument. It may be nil.
	Observe func(*Result)
	// Fill sets the contents of a file that an earlier strategy in the stored state names.
	// It may be nil if no strategy of the flow has ever named a file.
	Fill func(*strategy.File) error
}

// NewCore returns a core that goes on from the source's last commit.
// Its error wraps [shelf.ErrDamaged] if no later try can succeed.
func NewCore(ctx context.Context, o Options, config Config, now time.Time) (*Core, error) {
	data, version, err := o.Source.State(ctx)
	var tail shelf.Tail
	if err == nil {
		tail, err = o.Source.Tail(ctx) // A damaged tail is reported here, or it would fail each append instead.
	}
	if errors.Is(err, shelf.ErrDamaged) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("read the stored state of flow %s: %w", o.Flow, err)
	}

	c := &Core{
		flow:     o.Flow,
		source:   o.Source,
		logger:   o.Log,
		observe:  o.Observe,
		version:  version,
		tail:     tail,
		newPages: true,
		index:    indexReader{claimed: map[uint64]struct{}{}},
		ordering: ordering{heads: map[senderID]headPlace{}, queues: map[senderID]*senderQueue{}},
		warnings: warnings{lastDisruption: now},
	}
	c.cutter = strategy.Cutter{Backlog: &c.state.Backlog, Emit: c.applyCut}
	c.probePacer.setRate(probeRate)
	if err := c.restore(data, config.Strategy, o.Fill); err != nil {
		return nil, fmt.Errorf("%w: %w", shelf.ErrDamaged, err)
	}
	if c.state.Deferred > 0 {
		// Messages wait in the index. Only reading it can tell when they are due, and whose they are.
		c.index.nextDue = now
		c.ordering.recoverFrom = &shelf.Slot{}
	}
	c.Configure(config, now)
	return c, nil
}

// Appended tells the core that the log has grown. Call Step next.
func (c *Core) Appended() { c.newPages = true }

// Step appends the jobs that are due at now to jobs, and returns when it should be called again. That time is
// zero if only an append, an outcome, a commit or a command can give the core more to do.
// The jobs are to be sent even if there is an error.
func (c *Core) Step(ctx context.Context, now time.Time, jobs []*Job) ([]*Job, time.Time, error) {
	next, err := c.cutRounds(ctx, now)
	if err != nil {
		return jobs, next, err
	}
	next = sooner(next, c.warnIfFilling(now))
	c.spillOldJobs(now)
	c.stepBytes = 0
	for range maxStepMessages {
		if c.stepBytes >= maxStepBytes && len(jobs) > 0 {
			break
		}
		if c.Blocked() {
			return jobs, sooner(next, c.ordering.spillDue()), nil
		}
		job, nextDue, err := c.nextJob(ctx, now)
		if job != nil {
			jobs = append(jobs, job)
		}
		if err != nil || !isDue(nextDue, now) {
			next = sooner(next, nextDue)
			return jobs, sooner(next, c.ordering.spillDue()), err
		}
	}
	return jobs, now, nil
}

// Blocked reports whether nothing more may be sent until an outcome or a commit comes.
func (c *Core) Blocked() bool {
	pending := c.changes.counts.plus(c.committing)
	// A delivered message stops counting as in flight at once, so that a slow commit does not stall a schedule.
	// Any other message counts until its commit, because it stays in memory and makes that commit larger.
	tooManyInFlight := c.inFlight.all+pending.undelivered >= c.config.MaxInFlight
	tooManyToRepeat := c.inFlight.all+pending.attempts >= c.config.Repeats
	tooManyPostponed := pending.postponed >= maxWaitingJobs || pending.postponedBytes >= maxWaitingBytes
	return tooManyInFlight || tooManyToRepeat || tooManyPostponed
}
