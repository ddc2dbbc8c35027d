package task

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/ray"
)

// newRayTeam submits a job for each slot. They are stopped when the run ends.
func (r *Runner) newRayTeam(slots, bundles int) (*ray.Team, error) {
	t := r.task
	if r.gateway == nil {
		work := ray.Work{Task: t.ID, Operators: t.Operators, Format: t.Cloud.format(), Storage: t.storagePlace()}
		files, err := t.parcel(t.programFiles())
		if err == nil {
			work.Dir = files.Dir
			work.Files, err = files.Zip()
		}
		if err == nil && work.Storage != "" && !blob.IsURL(work.Storage) {
			work.Storage, err = filepath.Abs(work.Storage)
		}
		if err == nil {
			r.gateway, err = ray.Open(t.cluster(), work, r.log, r.options.Stderr)
		}
		if err != nil {
			return nil, err
		}
		r.Defer(r.gateway.Close)
	}
	return r.gateway.Start(slots, t.bundles(bundles)), nil
}

// newLocal returns an executor that plays so many devices at once. It is closed when the run ends.
func (r *Runner) newLocal(slots int) (*fleet.Local, error) {
	t, cores := r.task, runtime.GOMAXPROCS(0)
	if err := t.findPrograms(); err != nil {
		return nil, t.Locate(err)
	}
	waits := slices.ContainsFunc(t.Operators, func(op operator.Spec) bool { return !op.Is(operator.LogisticRegression) })
	if t.Clock == Virtual || !waits {
		slots = min(slots, cores) // more would only take turns
	}
	local, err := fleet.NewLocal(t.Operators, operator.Env{Dir: t.Dir, Stderr: r.options.Stderr, Virtual: t.Clock == Virtual}, slots)
	if err != nil {
		return nil, t.Locate(err)
	}
	r.Defer(local.Close)
	return local, nil
}

// findPrograms refuses a program that is missing, which would otherwise fail device after device.
func (t *Task) findPrograms() error {
	for i, op := range t.Operators {
		if len(op.Run) == 0 {
			continue
		}
		program, err := op.Run[0], error(nil)
		if filepath.Base(program) != program {
			program, err = filepath.Abs(t.Path(program))
		}
		if err == nil {
			_, err = exec.LookPath(program)
		}
		if err != nil {
			return strict.Errorf(fmt.Sprintf("operators[%d].run", i), "%w; give the program and its arguments as a list, as in [python3, train.py]", err)
		}
	}
	return nil
}
