package runner

import (
	"bytes"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/ray"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/archive"
)

// newRayTeam submits a Ray job for each slot. The jobs are stopped when the run ends.
func (r *Runner) newRayTeam(slots, bundlesPerSlot int) (*ray.Pool, error) {
	if r.gateway == nil {
		work, err := rayWork(r.task)
		if err != nil {
			return nil, err
		}
		if r.gateway, err = ray.Open(r.task.Cluster(), work, r.log, r.options.Stderr); err != nil {
			return nil, err
		}
		r.Defer(r.gateway.Close)
	}
	return r.gateway.Start(slots, r.task.BundleResources(bundlesPerSlot), r.workspace), nil
}

// rayWork returns what each Ray worker needs to play a task's devices.
func rayWork(t *task.Task) (ray.Work, error) {
	files, err := archive.ForPrograms(t)
	if err != nil {
		return ray.Work{}, err
	}
	var zipped bytes.Buffer
	if err := files.WriteZip(&zipped); err != nil {
		return ray.Work{}, err
	}
	storage := t.StorageLocation()
	if storage != "" && !blob.IsURL(storage) {
		if storage, err = filepath.Abs(storage); err != nil {
			return ray.Work{}, err
		}
	}
	return ray.Work{
		Task:      t.ID,
		Operators: t.Operators,
		Format:    t.MessageFormat(),
		Storage:   storage,
		Dir:       files.Dir,
		Files:     zipped.Bytes(),
	}, nil
}

// newLocal returns an executor on this machine that plays up to slots devices at once. It is closed when the run ends.
func (r *Runner) newLocal(slots int) (*fleet.Local, error) {
	t := r.task
	if err := t.CheckPrograms(); err != nil {
		return nil, t.Locate(err)
	}
	virtual := t.Clock == task.Virtual
	mayWait := slices.ContainsFunc(t.Operators, func(op operator.Spec) bool { return !op.Is(operator.LogisticRegression) })
	if virtual || !mayWait {
		slots = min(slots, runtime.GOMAXPROCS(0)) // More slots than cores would only take turns.
	}
	local, err := fleet.NewLocal(t.Operators, r.definition.Env(), slots)
	if err != nil {
		return nil, t.Locate(err)
	}
	r.Defer(local.Close)
	return local, nil
}
