package phones

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/sim/operator"
)

// A Request asks for phones of one grade.
type Request struct {
	// Task is the id of the task that asks.
	Task   string
	Grade  string
	Phones int
	// Measured phones are sampled, and play one device each in a round. A measured phone that is lost is not replaced.
	Measured bool
}

// A Pool is a pool of phones that play a task's devices. It plays one round at a time, and must be closed.
type Pool struct {
	cluster *Cluster
	request Request
	work    Work
	// slots has an element for each phone that was asked for, which is nil while there is no phone.
	// During a round, each slot belongs to one goroutine.
	slots []*worker

	mu      sync.Mutex
	outcome Stats
}

// Stats sums up what a pool of phones has done.
type Stats struct {
	// Played counts the devices that were played, including failures. Playing is their total time.
	Played  int
	Playing time.Duration
	// Started counts the phones that were set up. Starting is the total time that this took.
	Started  int
	Starting time.Duration
	// Losses has a message for each way in which phones were lost or missing.
	Losses []string
	// Simulated is true if any of the phones was simulated.
	Simulated  bool
	Recordings []meter.Recording
}

// StartPool reserves free phones and starts the operators on them. A phone that fails meanwhile is
// replaced if another is free. If none is, the pool is smaller than was asked for.
func (c *Cluster) StartPool(ctx context.Context, request Request, work Work) (*Pool, error) {
	if err := work.Check(); err != nil {
		return nil, err
	}
	t := &Pool{cluster: c, request: request, work: work, slots: make([]*worker, request.Phones)}
	failures := make([]error, request.Phones)
	t.eachSlot(func(slot int) { failures[slot] = t.fill(ctx, slot) })
	err := context.Cause(ctx)
	if err == nil {
		err = cmp.Or(failures...)
	}
	if err != nil {
		// A cancelled context makes Close skip the last measured stages.
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		t.Close(cancelled)
		return nil, err
	}
	if absent := request.Phones - t.outcome.Started; absent > len(t.outcome.Losses) {
		t.recordLoss(fmt.Errorf("only %d of %d phones of grade %s were free", t.outcome.Started, request.Phones, request.Grade))
	}
	return t, nil
}

// eachSlot calls do for all slots at once, and waits for the calls.
func (t *Pool) eachSlot(do func(slot int)) {
	var all sync.WaitGroup
	for slot := range t.slots {
		all.Go(func() { do(slot) })
	}
	all.Wait()
}

// record changes the outcome under the lock.
func (t *Pool) record(change func(*Stats)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.outcome)
}

// recordLoss records and logs a loss, unless the same message has been recorded before.
func (t *Pool) recordLoss(loss error) {
	t.record(func(o *Stats) {
		if !slices.Contains(o.Losses, loss.Error()) {
			o.Losses = append(o.Losses, loss.Error())
			cmp.Or(t.work.Log, t.cluster.log).Warn(loss.Error())
		}
	})
}

// fill tries free phones until one works in the slot, or none is left.
// An error is a fault of the work, which any phone would meet.
func (t *Pool) fill(ctx context.Context, slot int) error {
	for {
		phone, ok := t.cluster.acquire(t.request)
		if !ok {
			return nil
		}
		err := t.startWorker(ctx, slot, phone)
		if err == nil {
			return nil
		}
		lost, ok := errors.AsType[*LostError](err)
		if !ok {
			return fmt.Errorf("phone %s: %w", phone.ID, err)
		}
		t.recordLoss(lost)
	}
}

// startWorker sets a phone up in a slot. After an error the slot is empty, and the phone has been given back.
func (t *Pool) startWorker(ctx context.Context, slot int, phone Phone) error {
	began := time.Now()
	s, err := t.cluster.openSession(ctx, phone)
	if err != nil {
		return err
	}
	opening := time.Since(began)
	t.slots[slot] = &worker{session: s}
	took, err := t.slots[slot].setUp(ctx, t.work, t.request.Measured)
	if err != nil {
		cancelled, cancel := context.WithCancelCause(ctx)
		cancel(err)
		t.stopWorker(cancelled, slot)
		return err
	}
	t.record(func(o *Stats) {
		o.Started++
		o.Starting += opening + took
		o.Simulated = o.Simulated || phone.Simulated
	})
	return nil
}

// stopWorker stops the slot's worker, if it has one, and keeps the worker's samples.
func (t *Pool) stopWorker(ctx context.Context, slot int) {
	w := t.slots[slot]
	if w == nil {
		return
	}
	recordings := w.shutDown(ctx)
	if lost, ok := errors.AsType[*LostError](context.Cause(w.alive)); ok {
		t.recordLoss(lost)
	}
	t.slots[slot] = nil
	t.record(func(o *Stats) { o.Recordings = append(o.Recordings, recordings...) })
}

// A Round is a set of devices to play. Its functions are called from many goroutines.
type Round struct {
	Devices []int
	// Prepare fills in the turn of a device that is about to be played.
	Prepare func(t *operator.Turn, device int)
	// Report is called at most once for each device. It must not keep the turn, which is not valid if err is set.
	Report func(device int, t *operator.Turn, err error)
}

// ErrNoneLeft is why a round ends before all of its devices have been played.
var ErrNoneLeft = errors.New("no phone is left")

// maxPasses keeps a device that brings phones down from going through the whole cluster.
const maxPasses = 3

// Play plays a round's devices, each on the phone that is next free. If a phone is lost, its device goes
// to another phone. After an error, some devices have not been reported.
func (t *Pool) Play(ctx context.Context, round Round) error {
	for pass := 0; len(round.Devices) > 0; pass++ {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		// Measured phones get one pass, since they play one device each and are not replaced.
		if pass == maxPasses || (pass > 0 && t.request.Measured) {
			last := "none is free"
			if n := len(t.outcome.Losses); n > 0 {
				last = t.outcome.Losses[n-1]
			}
			return fmt.Errorf("%w of grade %s: %s", ErrNoneLeft, t.request.Grade, last)
		}
		round.Devices = t.pass(ctx, round)
	}
	return nil
}

// pass offers each of the round's devices to one phone. It returns the devices whose phone was lost,
// and then the devices that no phone took.
func (t *Pool) pass(ctx context.Context, round Round) (unplayed []int) {
	var taken atomic.Int64
	interrupted := make([][]int, len(t.slots))
	t.eachSlot(func(slot int) {
		for played := 0; t.ready(ctx, slot); played++ {
			if t.request.Measured && played > 0 {
				return
			}
			next := int(taken.Add(1)) - 1
			if next >= len(round.Devices) {
				return
			}
			device := round.Devices[next]
			if !t.play(ctx, t.slots[slot], round, device) {
				interrupted[slot] = append(interrupted[slot], device)
			}
		}
	})
	firstUntaken := min(int(taken.Load()), len(round.Devices))
	return append(slices.Concat(interrupted...), round.Devices[firstUntaken:]...)
}

// ready replaces the slot's phone if it is lost, and reports whether the slot can play a device.
func (t *Pool) ready(ctx context.Context, slot int) bool {
	if w := t.slots[slot]; w != nil && w.alive.Err() != nil {
		t.stopWorker(ctx, slot)
	}
	if t.slots[slot] == nil && !t.request.Measured && ctx.Err() == nil {
		if err := t.fill(ctx, slot); err != nil && ctx.Err() == nil {
			t.recordLoss(err)
		}
	}
	return t.slots[slot] != nil && ctx.Err() == nil
}

// play plays one device. It does not report the device if the phone was lost or ctx ended meanwhile.
func (t *Pool) play(ctx context.Context, w *worker, round Round, device int) (reported bool) {
	round.Prepare(&w.turn, device)
	took, err := w.play(ctx)
	if err != nil && (ctx.Err() != nil || w.alive.Err() != nil) {
		return false
	}
	t.record(func(o *Stats) {
		o.Played++
		o.Playing += took
	})
	round.Report(device, &w.turn, err)
	return true
}

// Close stops the operators, removes their files and gives the phones back. Unless ctx is done,
// measured phones first go through their last two stages. It is safe to repeat.
func (t *Pool) Close(ctx context.Context) Stats {
	t.eachSlot(func(slot int) { t.stopWorker(ctx, slot) })
	return t.Stats()
}

// Stats returns what has been done so far. It must not be called during a round.
func (t *Pool) Stats() Stats {
	running := make([][]meter.Recording, len(t.slots))
	t.eachSlot(func(slot int) { // Each call may wait for a reading that is under way.
		if w := t.slots[slot]; w != nil && w.meter != nil {
			running[slot] = []meter.Recording{w.meter.Recording()}
		}
	})
	o := t.outcome
	o.Losses = slices.Clone(o.Losses)
	o.Recordings = append(slices.Concat(running...), o.Recordings...)
	slices.SortFunc(o.Recordings, func(a, b meter.Recording) int { return cmp.Compare(a.Phone, b.Phone) })
	return o
}
