package runner

import (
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

// newRayTeam submits a job for each slot. They are stopped when the run ends.
func (r *Runner) newRayTeam(slots, bundles int) (*ray.Team, error) {
	t := r.task
	if r.gateway == nil {
		work := ray.Work{Task: t.ID, Operators: t.Operators, Format: t.Cloud.FormatOrDefault(), Storage: t.StorageLocation()}
		files, err := archive.ForPrograms(t)
		if err == nil {
			work.Dir = files.Dir
			work.Files, err = files.Zip()
		}
		if err == nil && work.Storage != "" && !blob.IsURL(work.Storage) {
			work.Storage, err = filepath.Abs(work.Storage)
		}
		if err == nil {
			r.gateway, err = ray.Open(t.Cluster(), work, r.log, r.options.Stderr)
		}
		if err != nil {
			return nil, err
		}
		r.Defer(r.gateway.Close)
	}
	return r.gateway.Start(slots, t.BundleResources(bundles)), nil
}

// newLocal returns an executor that plays so many devices at once. It is closed when the run ends.
func (r *Runner) newLocal(slots int) (*fleet.Local, error) {
	t, cores := r.task, runtime.GOMAXPROCS(0)
	if err := t.CheckPrograms(); err != nil {
		return nil, t.Locate(err)
	}
	waits := slices.ContainsFunc(t.Operators, func(op operator.Spec) bool { return !op.Is(operator.LogisticRegression) })
	if t.Clock == task.Virtual || !waits {
		slots = min(slots, cores) // more would only take turns
	}
	local, err := fleet.NewLocal(t.Operators, operator.Env{Dir: t.Dir, Stderr: r.options.Stderr, Virtual: t.Clock == task.Virtual}, slots)
	if err != nil {
		return nil, t.Locate(err)
	}
	r.Defer(local.Close)
	return local, nil
}
