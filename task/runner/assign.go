package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/task"
)

// gradeWorkers are the servers and the phones that can play one fleet entry.
// Each executor is started when it is first needed, by a trial or by the rounds.
type gradeWorkers struct {
	alloc.Grade
	runner *Runner
	// index is the entry's index in the task's fleet.
	index int

	// local says that logical devices are played on this machine, and not on Ray.
	local bool
	// concurrency is how many logical devices are played at once.
	concurrency int
	// measured has the keys of the times that a trial gave.
	measured []string
	// simulated says that the phones of that trial were simulated.
	simulated bool

	servers, phones fleet.Executor
}

// demand returns what the run takes: within its grant if it has one, and otherwise of the whole machine or cluster.
func (r *Runner) demand(ctx context.Context) (task.Demand, error) {
	if r.options.Granted != nil {
		return r.task.DemandWithin(r.options.Granted)
	}
	machine, err := task.MachineCapacity()
	if err != nil {
		return task.Demand{}, err
	}
	return r.task.Demand(ctx, machine)
}

// newWorkers returns the workers of each fleet entry. It starts none.
func (r *Runner) newWorkers(ctx context.Context) ([]*gradeWorkers, error) {
	demand, err := r.demand(ctx)
	if err != nil {
		return nil, err
	}
	var workers []*gradeWorkers
	for i, g := range demand.Grades {
		workers = append(workers, &gradeWorkers{
			Grade:       g,
			runner:      r,
			index:       i,
			local:       r.task.Ray == "",
			concurrency: min(g.Slots(), g.Devices),
		})
	}
	return workers, nil
}

// assignDevices splits each grade between servers and phones, and gives the fleet their executors.
func (r *Runner) assignDevices(ctx context.Context) error {
	workers, err := r.newWorkers(ctx)
	if err != nil {
		return err
	}
	// Grades end their round together, so a grade that has a choice needs the times of all grades.
	timed := slices.ContainsFunc(workers, func(w *gradeWorkers) bool { return w.HasChoice() })
	if r.result.Allocation, err = r.allocate(ctx, workers, timed); err != nil {
		return err
	}
	for i, w := range workers {
		if r.fleet.Grades[i].Shares, err = w.shares(ctx, r.result.Allocation.Fleet[i]); err != nil {
			return err
		}
	}
	return nil
}

// shares starts the executors that a placement uses. It includes the servers even if they get no device,
// since they take over from phones that are lost.
func (w *gradeWorkers) shares(ctx context.Context, p Placement) ([]fleet.Share, error) {
	var shares []fleet.Share
	if w.Slots() > 0 {
		servers, err := w.serverExecutor()
		if err != nil {
			return nil, err
		}
		shares = append(shares, fleet.Share{Executor: servers, Devices: p.Logical})
	}
	if p.Phones > 0 {
		computing, err := w.computingPhones(ctx)
		if err != nil {
			return nil, err
		}
		shares = append(shares, fleet.Share{Executor: computing, Devices: p.Phones})
	}
	if p.Benchmark > 0 {
		benchmark, err := w.openPhones(ctx, p.Benchmark, true)
		if err != nil {
			return nil, err
		}
		shares = append(shares, fleet.Share{Executor: benchmark, Devices: p.Benchmark, Exact: true})
	}
	return shares, nil
}

// serverExecutor returns the executor of the grade's logical devices.
func (w *gradeWorkers) serverExecutor() (_ fleet.Executor, err error) {
	if w.servers != nil {
		return w.servers, nil
	}
	if w.local {
		w.servers, err = w.runner.newLocal(w.concurrency)
	} else {
		w.servers, err = w.runner.newRayTeam(w.concurrency, w.PerDevice)
	}
	return w.servers, err
}

// computingPhones returns the executor of the grade's phones that are not measured.
func (w *gradeWorkers) computingPhones(ctx context.Context) (_ fleet.Executor, err error) {
	if w.phones == nil {
		w.phones, err = w.openPhones(ctx, w.Phones, false)
	}
	return w.phones, err
}

func (w *gradeWorkers) openPhones(ctx context.Context, n int, measured bool) (fleet.Executor, error) {
	source := w.runner.options.Phones
	if source == nil {
		return nil, w.entryError("it plays on phones, and there are none: give --phones")
	}
	return source(ctx, w.runner, w.Name, n, measured)
}

// entryError returns an error that points at the grade's entry in the task file.
func (w *gradeWorkers) entryError(text string) error {
	return w.runner.task.Locate(strict.At(task.EntryKey(w.index), errors.New(text)))
}
