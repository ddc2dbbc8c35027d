package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/child"
	"github.com/simdc/deviceflow/sim/operator"
)

// maxFailuresKept bounds the failures of a round that are described, and not only counted.
const maxFailuresKept = 10

// progressEvery is how many devices end their turn between two calls of Progress, once so many have.
const progressEvery = 64

// A Fleet is all the devices of a task. It plays one round at a time.
type Fleet struct {
	Grades  []*Grade
	Seed    int64
	Sample  float64 // the share of each grade that plays in a round; zero for all
	Order   Order
	Encoder Encoder
	// InOrder hands messages over one at a time, in exactly the planned order. Otherwise each is handed
	// over as it comes, from many goroutines, and the order is only roughly kept.
	InOrder bool
	// Progress, if set, is told how many devices have ended their turn. It is called from many goroutines.
	Progress func(done, total int)
	// Reported, if set, is likewise told of each device, with its index in Grades.
	Reported func(round, grade int, failed bool)

	// These two are indexed by grade, and then by device, counted from the grade's first.

	// position returns the position in this round of a device of grade g.
	positions [][]int32
	// clickRates is filled when an order first needs it.
	clickRates [][]int32
}

// An Outcome is what a round's devices did.
type Outcome struct {
	// Devices is how many devices were sampled.
	Devices int `json:"devices"`
	Failed  int `json:"failed"`
	// Failures describes the failed devices that come first in the planned order.
	Failures []Failure `json:"failures,omitempty"`
}

// A Failure says why a device sent nothing.
type Failure struct {
	Device string `json:"device"`
	Error  string `json:"error"`
	Stderr string `json:"stderr,omitempty"` // the end of its program's error output

	position int
}

// A roundRun is a round under way.
type roundRun struct {
	*Fleet
	// job is what all jobs of the round share. It has no grade or devices.
	job Job
	// selections are the round's devices in their planned order. A position is an index into it, and into reported.
	selections []selection
	reported   []atomic.Bool
	// emit is called once for each position. The message is nil if the device has none.
	emit  func(position int, m *Message)
	abort context.CancelCauseFunc
	done  atomic.Int64

	mu      sync.Mutex
	outcome Outcome
	failed  []int // by grade
}

// Play plays a round, counted from 1, and hands each device's message to send. It returns once every
// device has reported or failed. More failures than a grade tolerates, or an error of send, end it early.
func (f *Fleet) Play(ctx context.Context, round int, model *operator.Model, send func(*Message) error) (Outcome, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	run := &roundRun{
		Fleet:      f,
		job:        Job{Round: round, Model: model, Seed: f.Seed},
		selections: f.plan(round),
		abort:      abort,

		// fail records a device's failure, and ends the round if its grade tolerates no more.
		failed: make([]int, len(f.Grades)),
	}
	run.outcome.Devices = len(run.selections)
	devices := run.index()

	run.emit = func(_ int, m *Message) {
		if m != nil && ctx.Err() == nil {
			if err := send(m); err != nil {
				abort(err)
			}
		}
	}
	if f.InOrder {
		allLocal := !slices.ContainsFunc(f.Grades, (*Grade).mayBeTakenOver)
		buffer := newReorderBuffer(run.emit, allLocal)
		stopWatching := context.AfterFunc(ctx, buffer.cancel)
		defer stopWatching()
		run.emit = buffer.add
	}

	var playing sync.WaitGroup
	for g := range f.Grades {
		playing.Go(func() { run.playGrade(ctx, g, devices[g]) })
	}
	playing.Wait()
	return run.outcome, context.Cause(ctx)
}

// index records each device's position, and returns each grade's devices in their order.
func (run *roundRun) index() [][]int {
	devices := make([][]int, len(run.Grades))
	run.reported = make([]atomic.Bool, len(run.selections))
	for g, grade := range run.Grades {
		if g == len(run.positions) {
			run.positions = append(run.positions, make([]int32, grade.Devices))
		}
		devices[g] = make([]int, 0, Sampled(run.Sample, grade.Devices))
	}
	for position, at := range run.selections {
		run.positions[at.grade][at.device] = int32(position)
		devices[at.grade] = append(devices[at.grade], run.Grades[at.grade].First+int(at.device))
	}
	return devices
}

func (run *roundRun) position(g, device int) int {
	return int(run.positions[g][device-run.Grades[g].First])
}

// playGrade plays the devices of grade g, until each has been reported or no executor is left.
func (run *roundRun) playGrade(ctx context.Context, g int, devices []int) {
	grade := run.Grades[g]
	isReported := func(device int) bool { return run.reported[run.position(g, device)].Load() }
	shares := grade.Shares
	for {
		losses := run.playShares(ctx, g, shares, devices)
		devices = slices.DeleteFunc(slices.Clone(devices), isReported)
		if len(devices) == 0 || ctx.Err() != nil {
			return
		}
		lost := errors.Join(losses...)
		if lost == nil {
			run.abort(fmt.Errorf("the executors of grade %s left %d devices unplayed", grade.Name, len(devices)))
			return
		}
		shares = takeOver(shares, losses, len(devices))
		if len(shares) == 0 {
			run.abort(fmt.Errorf("no executor is left for %d devices of grade %s: %w", len(devices), grade.Name, lost))
			return
		}
	}
}

// playShares gives each share its part of the devices, and waits for all of them.
// It returns an error for each share, which is nil unless the share's executor was lost.
func (run *roundRun) playShares(ctx context.Context, g int, shares []Share, devices []int) []error {
	var playing sync.WaitGroup
	losses := make([]error, len(shares))
	report := func(r Result) { run.report(ctx, g, r) }
	for i, share := range shares {
		n := min(share.Devices, len(devices))
		if n == 0 {
			continue
		}
		job := run.job
		job.Grade = run.Grades[g]
		job.Devices = devices[:n:n]
		devices = devices[n:]
		playing.Go(func() { losses[i] = share.Executor.Play(ctx, job, report) })
	}
	playing.Wait()
	return losses
}

// takeOver shares n devices out among the executors that were not lost, in proportion to what they had.
func takeOver(shares []Share, losses []error, n int) (successors []Share) {
	weight := 0 // each share weighs one more than its devices, so that an empty share counts too
	for i, share := range shares {
		if losses[i] == nil && !share.Exact {
			successors = append(successors, share)
			weight += share.Devices + 1
		}
	}
	for i, successor := range successors {
		successors[i].Devices = int(int64(n) * int64(successor.Devices+1) / int64(weight))
		n -= successors[i].Devices
		weight -= successor.Devices + 1
	}
	return successors
}

// report takes the result of a device of grade g, unless the device has already been reported.
func (run *roundRun) report(ctx context.Context, g int, r Result) {
	position := run.position(g, r.Device)
	if ctx.Err() != nil || run.reported[position].Swap(true) {
		return
	}
	message := r.Message
	if r.Err == nil && r.Turn != nil {
		message, r.Err = run.Encoder.Encode(ctx, r.Turn)
	}
	if r.Err != nil {
		message = nil
		run.fail(g, position, r)
	} else if message != nil {
		message.After = run.selections[position].after
	}
	if run.Reported != nil {
		run.Reported(run.job.Round, g, r.Err != nil)
	}
	run.emit(position, message)
	done := int(run.done.Add(1))
	isNews := done < progressEvery || done%progressEvery == 0 || done == len(run.selections)
	if run.Progress != nil && isNews {
		run.Progress(done, len(run.selections))
	}
}

func (run *roundRun) fail(g, position int, r Result) {
	grade := run.Grades[g]
	failure := Failure{Device: grade.DeviceID(r.Device), Error: r.Err.Error(), position: position}
	if e, ok := errors.AsType[*child.Error](r.Err); ok {
		failure.Stderr = e.Stderr
	}
	run.mu.Lock()
	defer run.mu.Unlock()
	at, _ := slices.BinarySearchFunc(run.outcome.Failures, position, func(f Failure, position int) int { return f.position - position })
	kept := slices.Insert(run.outcome.Failures, at, failure)
	run.outcome.Failures = kept[:min(len(kept), maxFailuresKept)]
	run.outcome.Failed++
	run.failed[g]++
	if run.failed[g] > grade.Tolerate {
		run.abort(fmt.Errorf("more devices of grade %s failed than the %d that it tolerates; device %s: %w",
			grade.Name, grade.Tolerate, failure.Device, r.Err))
	}
}
