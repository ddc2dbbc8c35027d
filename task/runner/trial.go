package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/ray"
	"github.com/simdc/deviceflow/task"
)

// trialTime is how long a trial plays for, unless one device takes longer.
const trialTime = 200 * time.Millisecond

// time measures those of the grade's times that matter and that the task does not give.
// A task that gives β and no λ means that λ is zero.
func (c *crew) time(ctx context.Context) error {
	if c.Times.Logical == 0 && c.Slots() > 0 {
		logical, err := c.logical(ctx)
		if err != nil {
			return err
		}
		players := c.players
		if team, ok := logical.(*ray.Team); ok {
			players = max(team.Assemble(ctx), 1) // with none, the trial says why
		}
		if c.Times.Logical, err = c.trial(ctx, logical, players); err != nil {
			return err
		}
		c.measured = append(c.measured, "logical")
	}
	if c.Times.Phone > 0 || c.Phones+c.Benchmark == 0 {
		return nil
	}
	if c.runner.options.Phones == nil {
		return c.runner.task.Locate(strict.At(task.EntryKey(c.index), errors.New("there is no phone to time: give --phones, or its times, as in times: {phone: 140ms, startup: 8.8s}")))
	}
	return c.timePhones(ctx)
}

func (c *crew) timePhones(ctx context.Context) error {
	began := time.Now()
	executor, players, err := c.trialPhones(ctx)
	if err != nil {
		return err
	}
	startup := time.Since(began)
	c.Times.Phone, err = c.trial(ctx, executor, players)
	if team, ok := executor.(*phoneTeam); ok {
		if c.simulated = team.use().Simulated; c.Phones == 0 {
			team.close(ctx) // it is wanted as a benchmark phone
		}
	}
	if running := c.runner.fleet != nil; running && errors.Is(err, phones.ErrNoneLeft) && c.Slots() > 0 {
		c.Phones, c.Logical = 0, nil // the servers take over, as they would in a round
		return nil
	}
	if err != nil {
		return err
	}
	if c.Times.Startup == 0 {
		c.Times.Startup, c.measured = startup, append(c.measured, "startup")
	}
	c.measured = append(c.measured, "phone")
	return nil
}

// trialPhones returns the computing phones or, if the grade has none, one that will be measured later.
func (c *crew) trialPhones(ctx context.Context) (fleet.Executor, int, error) {
	if c.Phones > 0 {
		team, err := c.computing(ctx)
		return team, c.Phones, err
	}
	phone, err := c.openPhones(ctx, 1, false)
	return phone, 1, err
}

// trial returns how long a device takes while all the players are busy. It plays round 0, and sends nothing.
func (c *crew) trial(ctx context.Context, e fleet.Executor, players int) (time.Duration, error) {
	r := c.runner
	if err := r.openData(ctx); err != nil {
		return 0, err
	}
	job := fleet.Job{Model: r.model, Seed: r.task.Seed, Grade: r.data.Grades[c.index]}
	play := func(n int) (took time.Duration, err error) {
		job.Devices = make([]int, n)
		for i := range job.Devices {
			job.Devices[i] = job.Grade.First + i%job.Grade.Devices
		}
		var played atomic.Bool
		var failure atomic.Pointer[error]
		began := time.Now()
		err = e.Play(ctx, job, func(result fleet.Result) {
			if result.Err != nil {
				failure.Store(&result.Err)
			} else {
				played.Store(true)
			}
		})
		if err = cmp.Or(context.Cause(ctx), err); err == nil && !played.Load() && n > job.Grade.Tolerate {
			err = *failure.Load()
		}
		if err != nil {
			return 0, fmt.Errorf("the trial of grade %s: %w", c.Name, err)
		}
		return time.Since(began), nil
	}

	players = min(players, c.Devices)
	if _, err := play(players); err != nil { // programs start with their first device
		return 0, err
	}
	for each := 1; ; each *= 4 {
		took, err := play(each * players)
		if err != nil || took > trialTime/4 || each*players > 1e5 {
			return max(took/time.Duration(each), 1), err
		}
	}
}
