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

// A trial times a few devices of one grade, so that the allocation can split the grade between servers and phones.

const (
	// minTimedBatch is how long a batch of devices must take for its time to be trusted.
	minTimedBatch = 50 * time.Millisecond
	// maxTrialDevices ends a trial of devices that take next to no time.
	maxTrialDevices = 100_000
)

// measureTimes measures the times that the task does not give: a device's time on a server if the grade has slots
// there, and on a phone if it has phones. If the task gives a phone's time and no start-up time, phones start at once.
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
		started := pool.AwaitWorkers(ctx)
		concurrency = max(started, 1) // With no worker, playing one device fails with the cause.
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
	w.endPhoneTrial(ctx, executor)

	roundsFollow := w.runner.fleet != nil // The function Allocate only splits the devices, and opens no fleet.
	if roundsFollow && errors.Is(err, phones.ErrNoneLeft) && w.Slots() > 0 {
		// All phones are lost, so the servers take over, as they would in a round.
		w.Phones = 0
		w.Logical = nil // A split that the task file gave cannot be kept.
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

// endPhoneTrial notes whether the trial's phones were simulated. If the trial used a benchmark phone,
// it releases that phone, so that the benchmark can reserve it.
func (w *gradeWorkers) endPhoneTrial(ctx context.Context, executor fleet.Executor) {
	pool, ok := executor.(*phonePool)
	if !ok {
		return
	}
	w.simulated = pool.usage().Simulated
	if w.Phones == 0 {
		pool.close(ctx)
	}
}

// trialPhones returns the phones for a trial, and their number. They are the grade's computing phones.
// A grade that has only benchmark phones uses one of those.
func (w *gradeWorkers) trialPhones(ctx context.Context) (fleet.Executor, int, error) {
	if w.Phones > 0 {
		pool, err := w.computingPhones(ctx)
		return pool, w.Phones, err
	}
	const asBenchmark = false
	phone, err := w.openPhones(ctx, 1, asBenchmark)
	return phone, 1, err
}

// trial returns how long one device takes on an executor that plays concurrency devices at once.
func (w *gradeWorkers) trial(ctx context.Context, e fleet.Executor, concurrency int) (time.Duration, error) {
	if err := w.runner.openData(ctx); err != nil {
		return 0, err
	}
	concurrency = min(concurrency, w.Devices)
	// The first batch is a warm-up, since it pays for starting the operators' programs.
	if _, err := w.timeDevices(ctx, e, concurrency); err != nil {
		return 0, err
	}
	for perSlot := 1; ; perSlot *= 4 {
		devices := perSlot * concurrency
		took, err := w.timeDevices(ctx, e, devices)
		if err != nil {
			return 0, err
		}
		if took > minTimedBatch || devices > maxTrialDevices {
			return max(took/time.Duration(perSlot), 1), nil
		}
	}
}

// timeDevices plays n of the grade's devices in round 0, which sends nothing, and returns how long that took.
// It fails only if all n devices fail, and n is more than the grade tolerates.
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
