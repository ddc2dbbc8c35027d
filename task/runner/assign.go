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
	t, d := r.task, task.Demand{}
	if r.options.Granted != nil {
		d, err = t.DemandWithin(r.options.Granted)
	} else if machine, machineErr := task.MachineCapacity(); machineErr != nil {
		return nil, machineErr
	} else {
		d, err = t.Demand(ctx, machine)
	}
	for i, g := range d.Grades {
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
		if r.fleet.Grades[i].Shares, err = c.shares(ctx, r.result.Allocation.Fleet[i]); err != nil {
			return err
		}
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
		return nil, r.task.Locate(strict.At(task.EntryKey(c.index), errors.New("it plays on phones, and there are none: give --phones")))
	}
	return r.options.Phones(ctx, r, c.Name, n, measured)
}
