package task

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/ray"
	"github.com/simdc/deviceflow/sim/storage"
)

// A PhoneSource starts a run's operators on so many phones of a grade, which play as one executor.
// Measured ones play one device each in a round. It has them given back with [Runner.Defer].
type PhoneSource func(ctx context.Context, r *Runner, grade string, phones int, measured bool) (fleet.Executor, error)

// A crew is those who can play one fleet entry. Each is called in when it is first needed.
type crew struct {
	alloc.Grade
	runner    *Runner
	index     int
	nearby    bool     // logical devices are played on this machine, even if the task names a cluster
	players   int      // logical devices that are played at once
	measured  []string // the times that a trial gave
	simulated bool     // the phones of that trial were

	servers, phones fleet.Executor
}

func (r *Runner) newCrews(ctx context.Context) (crews []*crew, err error) {
	t, d := r.task, Demand{}
	if r.options.Granted != nil {
		d, err = t.demandOf(r.options.Granted)
	} else if machine, machineErr := Machine(); machineErr != nil {
		return nil, machineErr
	} else {
		d, err = t.Demand(ctx, machine)
	}
	for i, g := range d.grades {
		crews = append(crews, &crew{Grade: g, runner: r, index: i, nearby: t.Ray == "", players: min(g.Slots(), g.Devices)})
	}
	return crews, err
}

// staff splits each grade, and gives it its executors.
func (r *Runner) staff(ctx context.Context) error {
	crews, err := r.newCrews(ctx)
	if err != nil {
		return err
	}
	// Grades end together, so one that has a choice needs the times of all.
	timed := slices.ContainsFunc(crews, func(c *crew) bool { return c.HasChoice() })
	if r.result.Allocation, err = r.allocate(ctx, crews, timed); err != nil {
		return err
	}
	for i, c := range crews {
		shares, err := c.shares(ctx, r.result.Allocation.Fleet[i])
		if err != nil {
			return err
		}
		r.fleet.Grades[i].Split = func(int) []fleet.Share { return shares }
	}
	return nil
}

// shares includes the servers even if they get no device, since they take over from phones that are lost.
func (c *crew) shares(ctx context.Context, p Placement) (shares []fleet.Share, err error) {
	add := func(devices int, exact bool, call func(context.Context) (fleet.Executor, error)) {
		if err == nil {
			share := fleet.Share{Devices: devices, Exact: exact}
			share.Executor, err = call(ctx)
			shares = append(shares, share)
		}
	}
	if c.Slots() > 0 {
		add(p.Logical, false, c.logical)
	}
	if p.Phones > 0 {
		add(p.Phones, false, c.computing)
	}
	if p.Benchmark > 0 {
		add(p.Benchmark, true, func(ctx context.Context) (fleet.Executor, error) { return c.openPhones(ctx, p.Benchmark, true) })
	}
	return shares, err
}

func (c *crew) logical(context.Context) (_ fleet.Executor, err error) {
	switch {
	case c.servers != nil:
	case c.nearby:
		c.servers, err = c.runner.newLocal(c.players)
	default:
		c.servers, err = c.runner.newRayTeam(c.players, c.PerDevice)
	}
	return c.servers, err
}

func (c *crew) computing(ctx context.Context) (_ fleet.Executor, err error) {
	if c.phones == nil {
		c.phones, err = c.openPhones(ctx, c.Phones, false)
	}
	return c.phones, err
}

func (c *crew) openPhones(ctx context.Context, n int, measured bool) (fleet.Executor, error) {
	r := c.runner
	if r.options.Phones == nil {
		return nil, r.task.Locate(strict.At(EntryKey(c.index), errors.New("it plays on phones, and there are none: give --phones")))
	}
	return r.options.Phones(ctx, r, c.Name, n, measured)
}

// newRayTeam submits a job for each slot. They are stopped when the run ends.
func (r *Runner) newRayTeam(slots, bundles int) (*ray.Team, error) {
	t := r.task
	if r.gateway == nil {
		work := ray.Work{Task: t.ID, Operators: t.Operators, Format: t.Cloud.format(), Storage: t.StoragePlace()}
		files, err := t.parcel(t.programFiles())
		if err == nil {
			work.Dir = files.Dir
			work.Files, err = files.Zip()
		}
		if err == nil && work.Storage != "" && !storage.IsURL(work.Storage) {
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
	return r.gateway.Hire(slots, t.bundles(bundles)), nil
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
