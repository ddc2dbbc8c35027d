package runner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/ray"
)

const (
	// trialTime is about how long a trial plays for, unless one device takes longer.
	trialTime = 200 * time.Millisecond
	// maxTrialDevices ends a trial of devices that take next to no time.
	maxTrialDevices = 100_000
)

// measureTimes runs trials for the grade's times that matter and that the task does not give.
// A task that gives a phone's time and no start-up time means that phones start at once.
func (w *gradeWorkers) measureTimes(ctx context.Context) error {
	if w.Times.Logical == 0 && w.Slots() > 0 {
		if err := w.measureServers(ctx); err != nil {
			return err
		}
	}
	if w.Times.Phone > 0 || w.Phones+w.Benchmark == 0 {
		return nil
	}
	if w.runner.options.Phones == nil {
		return w.entryError("there is no phone to time: give --phones, or its times, as in times: {phone: 140ms, startup: 8.8s}")
	}
	return w.measurePhones(ctx)
}

func (w *gradeWorkers) measureServers(ctx context.Context) error {
	servers, err := w.serverExecutor()
	if err != nil {
		return err
	}
	concurrency := w.concurrency
	if pool, ok := servers.(*ray.Pool); ok {
		concurrency = max(pool.AwaitWorkers(ctx), 1) // If no worker has started, the trial says why.
	}
	if w.Times.Logical, err = w.trial(ctx, servers, concurrency); err != nil {
		return err
	}
	w.measured = append(w.measured, "logical")
	return nil
}

func (w *gradeWorkers) measurePhones(ctx context.Context) error {
	began := time.Now()
	executor, concurrency, err := w.trialPhones(ctx)
	if err != nil {
		return err
	}
	startup := time.Since(began)
	w.Times.Phone, err = w.trial(ctx, executor, concurrency)
	if pool, ok := executor.(*phonePool); ok {
		w.simulated = pool.use().Simulated
		if w.Phones == 0 {
			pool.close(ctx) // The phone is wanted as a benchmark phone.
		}
	}

	roundsFollow := w.runner.fleet != nil // Allocate opens no fleet.
	if roundsFollow && errors.Is(err, phones.ErrNoneLeft) && w.Slots() > 0 {
		// The servers take over, as they would in a round.
		w.Phones = 0
		w.Logical = nil
		return nil
	}
	if err != nil {
		return err
	}
	if w.Times.Startup == 0 {
		w.Times.Startup = startup
		w.measured = append(w.measured, "startup")
	}
	w.measured = append(w.measured, "phone")
	return nil
}

// trialPhones returns the phones for a trial, and their number. They are the grade's computing phones.
// A grade that has only benchmark phones uses one of those.
func (w *gradeWorkers) trialPhones(ctx context.Context) (fleet.Executor, int, error) {
	if w.Phones > 0 {
		pool, err := w.computingPhones(ctx)
		return pool, w.Phones, err
	}
	phone, err := w.openPhones(ctx, 1, false)
	return phone, 1, err
}

// trial returns how long one device takes on an executor that plays concurrency devices at once.
func (w *gradeWorkers) trial(ctx context.Context, e fleet.Executor, concurrency int) (time.Duration, error) {
	if err := w.runner.openData(ctx); err != nil {
		return 0, err
	}
	concurrency = min(concurrency, w.Devices)
	// The first devices are not timed, since programs start with them.
	if _, err := w.timeDevices(ctx, e, concurrency); err != nil {
		return 0, err
	}
	for perSlot := 1; ; perSlot *= 4 {
		devices := perSlot * concurrency
		took, err := w.timeDevices(ctx, e, devices)
		if err != nil {
			return 0, err
		}
		if took > trialTime/4 || devices > maxTrialDevices {
			return max(took/time.Duration(perSlot), 1), nil
		}
	}
}

// timeDevices plays n of the grade's devices in round 0, which sends nothing, and returns how long that took.
// It fails if all the devices do, unless the grade tolerates so many failures.
func (w *gradeWorkers) timeDevices(ctx context.Context, e fleet.Executor, n int) (time.Duration, error) {
	r := w.runner
	grade := r.data.Grades[w.index]
	job := fleet.Job{Model: r.model, Seed: r.task.Seed, Grade: grade, Devices: make([]int, n)}
	for i := range job.Devices {
		job.Devices[i] = grade.First + i%grade.Devices
	}

	var anySucceeded atomic.Bool
	var lastFailure atomic.Pointer[error]
	began := time.Now()
	err := e.Play(ctx, job, func(result fleet.Result) {
		if result.Err != nil {
			lastFailure.Store(&result.Err)
		} else {
			anySucceeded.Store(true)
		}
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil && !anySucceeded.Load() && n > grade.Tolerate {
		err = *lastFailure.Load()
	}
	if err != nil {
		return 0, fmt.Errorf("the trial of grade %s: %w", w.Name, err)
	}
	return time.Since(began), nil
}
