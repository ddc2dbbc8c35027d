package runner

import (
	"context"
	"net/http"
	"os"
	"path/filepath"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/cloud"
)

// modelParts are what a run needs for its kind of model.
type modelParts struct {
	// workspace is nil unless the model is dense. It and files are the definition's.
	workspace  *operator.Workspace
	files      *tensor.Folder
	definition *cloud.Definition
	scorer     *scorer
}

// openScratch makes the run's temporary folder, and the parts of its model. It starts no program.
func (r *Runner) openScratch() (err error) {
	if r.scratch, err = os.MkdirTemp(r.options.Scratch, "deviceflow-task-"); err != nil {
		return err
	}
	r.Defer(func() { _ = os.RemoveAll(r.scratch) }) // There is nobody left to tell of a failure.

	if r.definition, err = cloud.NewDefinition(r.task, r.scratch, r.options.Stderr); err != nil {
		return err
	}
	r.Defer(r.definition.Close)
	r.workspace, r.files = r.definition.Env().Workspace, r.definition.Files()
	r.scorer = &scorer{runner: r}
	return nil
}

// newEncoder returns the encoder of the devices' messages, which has no storage yet.
func (r *Runner) newEncoder() fleet.Encoder {
	return fleet.Encoder{Task: r.task.ID, Format: r.task.MessageFormat(), Workspace: r.workspace}
}

// openStorage opens the storage that devices put their results in, if the task sends only notices of them.
func (r *Runner) openStorage(ctx context.Context) error {
	if r.task.Payload != task.Reference {
		return nil
	}
	location := r.task.StorageLocation()
	if location == "" {
		location = r.scratchStorage()
	}
	storage, err := blob.Open(ctx, location)
	if err != nil {
		return r.task.Locate(strict.At("storage", err))
	}
	r.Defer(func() { _ = storage.Close() }) // Every object was complete when it was put.
	r.fleet.Encoder.Storage = storage
	return nil
}

// scratchStorage is the storage of a task that names none.
func (r *Runner) scratchStorage() string { return filepath.Join(r.scratch, "storage") }

// openCloud gets the first model from the user's own service, or starts the built-in cloud, which goes on from a checkpoint
// if that has a model. The caller gives the rule and the callbacks of the built-in cloud in o.
func (r *Runner) openCloud(ctx context.Context, from Checkpoint, o aggregator.Options) error {
	t := r.task
	optimizerState, err := r.restore(from)
	if err != nil {
		return err
	}
	if t.Cloud.URL != "" {
		r.transport = &http.Transport{}
		r.Defer(r.transport.CloseIdleConnections)
		return r.fetchFirstModel(ctx)
	}
	if r.model == nil {
		if r.model, err = r.definition.First(ctx); err != nil {
			return err
		}
	}
	o.Model, o.Files, o.Program = r.model, r.files, r.definition.ServerProgram(o.Rule)
	o.Storage = r.fleet.Encoder.Storage
	o.DeleteRead = t.Storage == "" && t.Clock == task.Virtual // On the real clock, a notice may come twice.
	r.aggregator = aggregator.New(o)
	r.Defer(r.aggregator.Close)
	if o.Program != nil {
		stopWatching := context.AfterFunc(ctx, r.aggregator.Close)
		r.Defer(func() { stopWatching() })
	}
	if optimizerState == nil {
		return nil
	}
	return r.aggregator.Restore(optimizerState)
}

// lastingModel returns the run's model in a form that outlives its temporary folder, or nil if that cannot be read.
func (r *Runner) lastingModel() *operator.Model {
	if !r.model.Dense() {
		return r.model
	}
	tensors, err := r.model.Tensors.InMemory()
	if err != nil {
		r.log.Error("cannot read the last model", "error", err)
		return nil
	}
	return &operator.Model{Version: r.model.Version, Tensors: tensors}
}
