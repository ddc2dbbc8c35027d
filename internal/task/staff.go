package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// staff gives each grade its executors. The proxy is running by then.
func (r *Runner) staff(context.Context) error {
	t := r.task
	for i, e := range t.Fleet {
		switch {
		case t.Ray != "" || e.Phones+e.BenchmarkPhones > 0:
			return t.Locate(strict.At(EntryKey(i), errors.New("there is no Ray cluster or phone to play it on")))
		case e.Bundles != nil && e.Slots() == 0:
			return t.Locate(strict.Errorf(EntryKey(i)+".bundles", "%d are too few for one device", *e.Bundles))
		}
		local, err := r.newLocal(min(e.Slots(), e.Devices))
		if err != nil {
			return err
		}
		r.fleet.Grades[i].Split = fleet.Alone(local)
	}
	return nil
}

// newLocal returns an executor that plays so many devices at once, or one on each core if that is zero.
// It is closed when the run ends.
func (r *Runner) newLocal(slots int) (*fleet.Local, error) {
	t, cores := r.task, runtime.GOMAXPROCS(0)
	if err := t.findPrograms(); err != nil {
		return nil, t.Locate(err)
	}
	slots = cmp.Or(slots, cores)
	waits := slices.ContainsFunc(t.Operators, func(op operator.Spec) bool { return !op.Is(operator.LogisticRegression) })
	if t.Clock == Virtual || !waits {
		slots = min(slots, cores) // more would only take turns
	}
	local, err := fleet.NewLocal(t.Operators, operator.Surroundings{Dir: t.Dir, Stderr: r.options.Stderr, Virtual: t.Clock == Virtual}, slots)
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
