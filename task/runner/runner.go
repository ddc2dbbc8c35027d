// Package runner runs a task: it splits the devices between servers and phones, plays them round after round,
// and passes their messages through the task's flow to the cloud, on the real or the virtual clock.
//
// # Terms
//
// A grade is a kind of device, and the task's fleet has an entry for each. To play a device is to run the task's
// operators for it in one round, which gives its message. An executor plays devices: in this process, on Ray or on
// phones. A slot is room on the servers for one device at a time.
//
// Computing phones play many devices each, to share the work. A benchmark phone plays one device a round, while its
// power and traffic are measured.
//
// A turn lasts from a device's selection until its update has met its fate. The ledger follows all turns.
// A pipeline carries a round's messages through the flow to the cloud. Each of the two clocks has its own.
//
// It serves the deviceflow command, and its names may change in any release.
package runner

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/ray"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task"
)

// Options are the settings of a run that do not belong in a task file. All may be left zero.
type Options struct {
	// Log is the log of the task's flow, its Ray jobs and its phones.
	Log *slog.Logger
	// Stderr gets the error output of operators' programs, from many goroutines.
	Stderr io.Writer
	// Progress is called often, and from many goroutines.
	Progress func(Progress)
	// Journal is called at the end of each turn, one call at a time. It must not call the runner.
	Journal func(JournalEntry)
	// Started is called once the devices have been split. Only with Started does the runner keep a [Runner.Snapshot].
	Started func(*Runner)
	// Finished is called after each round, with all that is needed to go on from there. An error ends the run.
	Finished func(Checkpoint) error
	// KeepsCheckpoints says that a run may be resumed from them, so that they need the state of the optimizer too.
	KeepsCheckpoints bool
	// Ended is called last, while the files of the run's checkpoints still exist.
	Ended func()

	// Resume begins the run after the last round of an earlier run of the same task.
	Resume *Checkpoint
	// RunID sets this run's idempotency keys apart from those of other runs. The default is random.
	// A run that resumes another must be given the same RunID.
	RunID string
	// Unkeyed sends messages without keys, so that they are dropped by their positions in the round.
	Unkeyed bool

	// Granted is what a pool has frozen for the run. Without it, the run has this machine or its cluster to itself.
	Granted alloc.Amounts
	// Phones is needed only by a task that plays on phones.
	Phones PhoneSource
	// Scratch is where temporary files go. The default is the system's temporary folder.
	Scratch string
}

// A Checkpoint is a run between two rounds. [Checkpoint.WriteModel] stores its model and state, and the rest can be stored as JSON.
type Checkpoint struct {
	Rounds []Round `json:"rounds"`
	// Model is nil if the cloud has no model.
	Model *operator.Model `json:"model"`
	State State           `json:"-"`
	// Phones is what phones did in the earlier runs that this run resumed.
	Phones []PhoneUse `json:"phones,omitempty"`
	// Usage counts the turns that are under way as unfinished, since a run that resumes begins with all devices idle.
	Usage
}

// A Runner is one run of a task.
type Runner struct {
	task    *task.Task
	options Options
	log     *slog.Logger
	// scratch is a temporary folder, which is removed when the run ends.
	scratch  string
	deferred []func()

	data     *task.Data
	fleet    *fleet.Fleet
	strategy *strategy.Strategy
	pipeline pipeline
	ledger   *ledger
	progress *progressCounter

	// A run has either aggregator, the built-in cloud, or a transport to the user's own service.
	aggregator *aggregator.Aggregator
	transport  *http.Transport

	// gateway is nil until a grade needs Ray.
	gateway    *ray.Gateway
	phonePools []*phonePool
	// tracker is nil unless Options.Started is set.
	tracker *tracker

	modelParts
	model *operator.Model
	// cloudCounts are those of the built-in cloud at the end of the last round.
	cloudCounts aggregator.Counts
	// began is when the first round began, by the pipeline's clock. Pauses between resumed runs do not count.
	began  time.Time
	result *Result
}

// Run runs a task to its end, and leaves no process or temporary file behind.
// If it fails once rounds have begun, it returns the result so far together with the error.
func Run(ctx context.Context, t *task.Task, o Options) (*Result, error) {
	r := newRunner(t, o)
	defer r.close()
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	err := r.playRounds(ctx)
	result := r.completeResult(ctx, err)
	if o.Ended != nil {
		o.Ended()
	}
	return result, err
}

func newRunner(t *task.Task, o Options) *Runner {
	r := &Runner{task: t, options: o, log: o.Log, progress: &progressCounter{notify: o.Progress, stage: Playing}}
	for _, e := range t.Fleet {
		r.progress.grades = append(r.progress.grades, GradeProgress{Grade: e.Grade, Devices: t.MostSelected(e)})
	}
	if r.log == nil {
		r.log = slog.New(slog.DiscardHandler)
	}
	return r
}

// Defer arranges for cleanup to be called when the run ends. The last function to be deferred is called first.
func (r *Runner) Defer(cleanup func()) { r.deferred = append(r.deferred, cleanup) }

func (r *Runner) close() {
	for _, cleanup := range slices.Backward(r.deferred) {
		cleanup()
	}
}

// openData loads the task's datasets, unless that has been done.
func (r *Runner) openData(ctx context.Context) (err error) {
	if r.data == nil {
		r.data, err = r.task.OpenData(ctx)
	}
	return err
}

// open starts all that the rounds need: the data, the cloud, the executors and the pipeline.
func (r *Runner) open(ctx context.Context) (err error) {
	t := r.task
	if _, r.strategy, err = t.CompileFlow(time.Time{}); err != nil {
		return t.Locate(err)
	}
	if err := r.openData(ctx); err != nil {
		return err
	}
	if err := r.data.CheckAvailability(r.strategy); err != nil {
		return t.Locate(err)
	}
	for _, note := range r.data.Notes {
		r.log.Warn(note)
	}
	if err := r.openScratch(); err != nil {
		return err
	}

	var from Checkpoint
	if r.options.Resume != nil {
		from = *r.options.Resume
	}
	r.result = r.newResult(from.Rounds)
	r.result.Phones = from.Phones
	r.fleet = &fleet.Fleet{
		Grades:     r.data.Grades,
		Seed:       t.Seed,
		InOrder:    t.Order != fleet.Random,
		Concurrent: t.Clock == task.Real && t.RoundsOverlap(),
		Encoder:    r.newEncoder(),
	}
	if err := r.openStorage(ctx); err != nil {
		return err
	}
	if err := r.openCloud(ctx, from, r.cloudOptions()); err != nil {
		return err
	}
	if err := r.assignDevices(ctx); err != nil {
		return err
	}
	if err := r.awaitPhones(); err != nil {
		return err
	}
	if err := r.startClock(ctx, from); err != nil {
		return err
	}
	if r.options.Started != nil {
		r.startTracker()
		r.options.Started(r)
	}
	return nil
}

// startClock opens the ledger and the pipeline, at the time on the task's clock at which a checkpoint was made.
func (r *Runner) startClock(ctx context.Context, from Checkpoint) error {
	t := r.task
	elapsed := time.Duration(r.result.Seconds * float64(time.Second))
	r.began = epoch
	if t.Clock == task.Real {
		r.began = time.Now().Add(-elapsed)
	}
	taskFlow, compiled, err := t.CompileFlow(r.began)
	if err != nil {
		return t.Locate(err)
	}
	r.strategy = compiled
	r.openLedger(from)
	if t.Clock == task.Virtual {
		r.pipeline, err = r.openVirtualPipeline(ctx, taskFlow, elapsed)
		return err
	}
	r.pipeline, err = r.openRealPipeline(ctx, taskFlow)
	if t.Strategy.Availability == nil { // No window counts from the start, so the clock can leave out the proxy's start-up.
		r.began = time.Now().Add(-elapsed)
	}
	return err
}

// cloudOptions returns the rule of the built-in cloud, and the callbacks by which it tells the ledger what it does.
func (r *Runner) cloudOptions() aggregator.Options {
	o := aggregator.Options{Rule: r.task.Rule(), Received: r.received}
	if r.task.RoundsOverlap() {
		o.Made = func(model *operator.Model, counts aggregator.Counts) { r.ledger.made(model, counts) }
	}
	return o
}
