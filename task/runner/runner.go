// Package runner runs a task: it splits the devices between servers and phones, plays them round after round,
// and passes their messages through the task's flow to the cloud, on the real or the virtual clock.
//
// It serves the deviceflow command, and its names may change in any release.
package runner

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/ray"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task"
)

// Options are the settings of a run that do not belong in a task file. All may be left zero.
type Options struct {
	Log    *slog.Logger // the flow's
	Stderr io.Writer    // gets the error output of operators' programs, from many goroutines
	// Progress is called often, and from many goroutines.
	Progress func(Progress)
	// Finished is called after each round, with all that is needed to go on from there. An error ends the run.
	Finished func(Checkpoint) error
	// Resume begins after the last round of an earlier run of the same task.
	Resume *Checkpoint
	// RunID sets this run's idempotency keys apart from those of other runs. The default is random.
	// A run that resumes another must be given the same one.
	RunID string
	// Unkeyed sends messages without keys, so that they are dropped by their places in the round.
	Unkeyed bool

	// Granted is what a pool has frozen for the run. Without it, the run has this machine or its cluster to itself.
	Granted alloc.Amounts
	Phones  PhoneSource
	Scratch string // where temporary files go; default: the system's folder
	// Started is called once the devices have been split. With it, the runner keeps a [Runner.Snapshot].
	Started func(*Runner)
}

// A Checkpoint is a run between two rounds. It can be stored as JSON.
type Checkpoint struct {
	Rounds []Round         `json:"rounds"`
	Model  *operator.Model `json:"model"`            // nil if the cloud has none
	Phones []PhoneUse      `json:"phones,omitempty"` // of earlier runs
}

// Progress says how far a stage of a round has come.
type Progress struct {
	Round       int
	Stage       string
	Done, Total int
}

// The stages of a round.
const (
	Playing   = "devices report"
	Releasing = "the proxy releases"
)

// A Runner is one run of a task.
type Runner struct {
	task     *task.Task
	options  Options
	log      *slog.Logger
	scratch  string // a temporary folder
	deferred []func()

	data       *task.Data
	fleet      *fleet.Fleet
	strategy   *strategy.Strategy
	link       link
	aggregator *aggregator.Aggregator // nil with the user's own service
	web        *http.Transport        // to that

	gateway *ray.Gateway // nil until a grade needs it
	teams   []*phoneTeam
	watch   *watch // nil unless Options.Started is set

	model  *operator.Model
	began  time.Time // by the link's clock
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
	return r.conclude(ctx, err), err
}

func newRunner(t *task.Task, o Options) *Runner {
	return &Runner{task: t, options: o, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
}

func (r *Runner) close() {
	for _, do := range slices.Backward(r.deferred) {
		do()
	}
}

func (r *Runner) openData(ctx context.Context) (err error) {
	if r.data == nil {
		r.data, err = r.task.OpenData(ctx)
	}
	return err
}

// Defer has do called when the run ends. The last to be deferred is called first.
func (r *Runner) Defer(do func()) { r.deferred = append(r.deferred, do) }

func (r *Runner) open(ctx context.Context) (err error) {
	t := r.task
	f, s, err := t.CompileFlow()
	if err != nil {
		return t.Locate(err)
	}
	if err := r.openData(ctx); err != nil {
		return err
	}
	if r.scratch, err = os.MkdirTemp(r.options.Scratch, "deviceflow-task-"); err != nil {
		return err
	}
	r.Defer(func() { _ = os.RemoveAll(r.scratch) }) // there is nobody left to tell

	from := cmp.Or(r.options.Resume, &Checkpoint{})
	r.strategy, r.result = s, newResult(t, s, r.data, from.Rounds)
	r.result.Phones = from.Phones
	r.fleet = &fleet.Fleet{
		Grades: r.data.Grades, Seed: t.Seed, Sample: t.Sample, Order: t.Order, InOrder: t.Order != fleet.Random,
		Encoder: fleet.Encoder{Task: t.ID, Format: t.Cloud.FormatOrDefault()},
	}
	if err := r.openCloud(ctx, from.Model); err != nil {
		return err
	}
	elapsed := time.Duration(r.result.Seconds * float64(time.Second))
	if t.Clock == task.Virtual {
		r.link, err = r.openVirtualLink(ctx, f, elapsed)
	} else {
		r.link, err = r.openRealLink(ctx, f)
	}
	if err != nil {
		return err
	}
	if err := r.staff(ctx); err != nil {
		return err
	}
	if err := r.awaitPhones(); err != nil {
		return err
	}
	r.began = r.link.now().Add(-elapsed)
	r.startWatch()
	return nil
}

// openCloud opens the storage, and gets the first model from the user's service or gives it to the built-in one.
func (r *Runner) openCloud(ctx context.Context, model *operator.Model) (err error) {
	t := r.task
	if t.Payload == task.Reference {
		if r.fleet.Encoder.Storage, err = blob.Open(ctx, cmp.Or(t.StorageLocation(), r.scratchStorage())); err != nil {
			return t.Locate(strict.At("storage", err))
		}
		r.Defer(func() { _ = r.fleet.Encoder.Storage.Close() }) // every object was complete when it was put
	}
	if t.Cloud.URL != "" {
		r.web = &http.Transport{}
		r.Defer(r.web.CloseIdleConnections)
		return r.fetchFirstModel(ctx)
	}
	r.model = cmp.Or(model, &operator.Model{Weights: make([]float32, t.ModelSize)})
	r.aggregator = aggregator.New(aggregator.Options{
		Rule: t.Cloud.Aggregate, Model: r.model, Storage: r.fleet.Encoder.Storage,
		Received: func(round int) {
			if round == 1 {
				r.result.Arrivals = append(r.result.Arrivals, r.link.now())
			}
		},
	})
	return nil
}

func (r *Runner) scratchStorage() string { return filepath.Join(r.scratch, "storage") }

func (r *Runner) progress(round int, stage string, done, total int) {
	r.watch.enter(round, stage)
	if r.options.Progress != nil {
		r.options.Progress(Progress{round, stage, done, total})
	}
}
