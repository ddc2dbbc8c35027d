package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/sim/operator"
)

// A Fleet plays the devices of a task.
type Fleet struct {
	Grades  []*Grade
	Seed    int64
	Encoder Encoder
	// InOrder hands a batch's messages over one at a time, in exactly its order. Otherwise each is handed
	// over as it comes, from many goroutines, and the order is only roughly kept.
	InOrder bool
	// Concurrent allows several batches to be played at once.
	Concurrent bool
}

// A Batch is devices that have been selected in one round, and are given one model. No device is in it twice.
type Batch struct {
	Round   int // counted from 1
	Model   *operator.Model
	Devices []Selection
}

// A batchRun is a batch under way. A position is an index of its devices.
type batchRun struct {
	*Fleet
	Batch
	positions []positions // by grade
	reported  []atomic.Bool
	// failures has the error of each failed device, by position.
	failures sync.Map
	// emit is called once for each position. The message is nil if the device has failed.
	emit  func(position int, m *Message)
	abort context.CancelCauseFunc
}

// Play plays a batch, and calls end for each device with its index in the batch, and its message or why it has none.
// It returns after the last call. An error of end stops it early.
func (f *Fleet) Play(ctx context.Context, b Batch, end func(index int, m *Message, failure error) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	run := &batchRun{Fleet: f, Batch: b, abort: abort, reported: make([]atomic.Bool, len(b.Devices))}
	devices := run.index()

	run.emit = func(position int, m *Message) {
		if ctx.Err() != nil {
			return
		}
		var failure error
		if m == nil {
			stored, _ := run.failures.LoadAndDelete(position)
			failure = stored.(error)
		}
		if err := end(position, m, failure); err != nil {
			abort(err)
		}
	}
	if f.InOrder {
		// The workers that a batch waits for could be blocked in another batch, or be needed to take over from an executor.
		nextWillCome := !f.Concurrent && !slices.ContainsFunc(f.Grades, (*Grade).mayBeTakenOver)
		buffer := newReorderBuffer(run.emit, nextWillCome)
		stopWatching := context.AfterFunc(ctx, buffer.cancel)
		defer stopWatching()
		run.emit = buffer.add
	}

	var playing sync.WaitGroup
	for g := range f.Grades {
		if len(devices[g]) > 0 {
			playing.Go(func() { run.playGrade(ctx, g, devices[g]) })
		}
	}
	playing.Wait()
	return context.Cause(ctx)
}

// positions has the positions of one grade's devices, which are counted from its first. It is a table of the whole
// grade if much of that is in the batch, which is faster, and otherwise a map, whose size does not depend on the grade.
type positions struct {
	table  []int32
	sparse map[int32]int32
}

// index records each device's position, and returns each grade's devices in their order.
func (run *batchRun) index() [][]int {
	counts := make([]int, len(run.Grades))
	for _, at := range run.Devices {
		counts[at.Grade]++
	}
	devices := make([][]int, len(run.Grades))
	run.positions = make([]positions, len(run.Grades))
	for g, grade := range run.Grades {
		devices[g] = make([]int, 0, counts[g])
		if counts[g] > grade.Devices/16 {
			run.positions[g].table = make([]int32, grade.Devices)
		} else {
			run.positions[g].sparse = make(map[int32]int32, counts[g])
		}
	}
	for position, at := range run.Devices {
		devices[at.Grade] = append(devices[at.Grade], run.Grades[at.Grade].First+int(at.Device))
		if p := run.positions[at.Grade]; p.table != nil {
			p.table[at.Device] = int32(position)
		} else {
			p.sparse[at.Device] = int32(position)
		}
	}
	return devices
}

func (run *batchRun) position(g, device int) int {
	p, index := run.positions[g], int32(device-run.Grades[g].First)
	if p.table != nil {
		return int(p.table[index])
	}
	return int(p.sparse[index])
}

// playGrade plays the devices of grade g, until each has been reported or no executor is left.
func (run *batchRun) playGrade(ctx context.Context, g int, devices []int) {
	grade := run.Grades[g]
	if grade.mayBeTakenOver() {
		grade.playing.Lock()
		defer grade.playing.Unlock()
	}
	isReported := func(device int) bool { return run.reported[run.position(g, device)].Load() }
	shares := shrink(grade.Shares, len(devices))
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

// shrink fits shares to n devices, if those are fewer than they were planned for. Exact shares are served first,
// and the others keep their proportions.
func shrink(planned []Share, n int) []Share {
	shares := slices.Clone(planned)
	others := 0
	for i, share := range shares {
		if share.Exact {
			shares[i].Devices = min(share.Devices, n)
			n -= shares[i].Devices
		} else {
			others += share.Devices
		}
	}
	for i, share := range shares {
		if !share.Exact && n < others {
			shares[i].Devices = int(int64(n) * int64(share.Devices) / int64(others))
			n -= shares[i].Devices
			others -= share.Devices
		}
	}
	return shares
}

// playShares gives each share its part of the devices, and waits for all of them.
// It returns an error for each share, which is nil unless the share's executor was lost.
func (run *batchRun) playShares(ctx context.Context, g int, shares []Share, devices []int) []error {
	var playing sync.WaitGroup
	losses := make([]error, len(shares))
	report := func(r Result) { run.report(ctx, g, r) }
	for i, share := range shares {
		n := min(share.Devices, len(devices))
		if n == 0 {
			continue
		}
		job := Job{Round: run.Round, Model: run.Model, Seed: run.Seed, Grade: run.Grades[g], Devices: devices[:n:n]}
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
func (run *batchRun) report(ctx context.Context, g int, r Result) {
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
		run.failures.Store(position, r.Err)
	}
	run.emit(position, message)
}
