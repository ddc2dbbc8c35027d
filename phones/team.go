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

// A Call asks for phones of one grade.
type Call struct {
	Task   string // who asks
	Grade  string
	Phones int
	// Measured phones are sampled, and play one device each in a round. One that is lost is not replaced.
	Measured bool
}

// A Team is phones that play a task's devices. It plays one round at a time, and must be closed.
type Team struct {
	cluster *Cluster
	call    Call
	work    Work
	seats   []*player // nil where there is no phone; each is its own goroutine's during a round

	mu      sync.Mutex
	outcome Outcome
}

// An Outcome is what a team has done.
type Outcome struct {
	Played     int           // devices, with those that failed
	Playing    time.Duration // the sum over those
	Started    int           // phones
	Starting   time.Duration // the sum over those
	Losses     []string
	Simulated  bool // any of the phones was
	Recordings []meter.Recording
}

// Gather takes free phones and starts the operators on them. Phones that fail meanwhile are replaced
// if that is possible, and otherwise done without.
func (c *Cluster) Gather(ctx context.Context, call Call, work Work) (*Team, error) {
	if err := work.Check(); err != nil {
		return nil, err
	}
	t := &Team{cluster: c, call: call, work: work, seats: make([]*player, call.Phones)}
	failures := make([]error, call.Phones)
	t.eachSeat(func(seat int) { failures[seat] = t.fill(ctx, seat) })
	if err := cmp.Or(context.Cause(ctx), cmp.Or(failures...)); err != nil {
		stopped, stop := context.WithCancel(ctx)
		stop()
		t.Close(stopped)
		return nil, err
	}
	if absent := call.Phones - t.outcome.Started; absent > len(t.outcome.Losses) {
		t.note(fmt.Errorf("only %d of %d phones of grade %s were free", t.outcome.Started, call.Phones, call.Grade))
	}
	return t, nil
}

func (t *Team) eachSeat(do func(seat int)) {
	var all sync.WaitGroup
	for seat := range t.seats {
		all.Go(func() { do(seat) })
	}
	all.Wait()
}

func (t *Team) record(change func(*Outcome)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.outcome)
}

func (t *Team) note(loss error) {
	t.record(func(o *Outcome) {
		if !slices.Contains(o.Losses, loss.Error()) {
			o.Losses = append(o.Losses, loss.Error())
			cmp.Or(t.work.Log, t.cluster.log).Warn(loss.Error())
		}
	})
}

// fill tries free phones until one takes the seat. Its error is a fault of the work, which any phone would meet.
func (t *Team) fill(ctx context.Context, seat int) error {
	for {
		phone, ok := t.cluster.borrow(t.call)
		if !ok {
			return nil
		}
		err := t.seat(ctx, seat, phone)
		if lost, ok := errors.AsType[*LostError](err); ok {
			t.note(lost)
		} else if err != nil {
			return fmt.Errorf("phone %s: %w", phone.ID, err)
		} else {
			return nil
		}
	}
}

func (t *Team) seat(ctx context.Context, seat int, phone Phone) error {
	began := time.Now()
	s, err := t.cluster.open(ctx, phone)
	if err != nil {
		return err
	}
	opening := time.Since(began)
	t.seats[seat] = &player{session: s}
	took, err := t.seats[seat].setUp(ctx, t.work, t.call.Measured)
	if err != nil {
		stopped, stop := context.WithCancelCause(ctx)
		stop(err)
		t.vacate(stopped, seat)
		return err
	}
	t.record(func(o *Outcome) {
		o.Started, o.Starting, o.Simulated = o.Started+1, o.Starting+opening+took, o.Simulated || phone.Simulated
	})
	return nil
}

func (t *Team) vacate(ctx context.Context, seat int) {
	p := t.seats[seat]
	if p == nil {
		return
	}
	recordings := p.leave(ctx)
	if lost, ok := errors.AsType[*LostError](context.Cause(p.alive)); ok {
		t.note(lost)
	}
	t.seats[seat] = nil
	t.record(func(o *Outcome) { o.Recordings = append(o.Recordings, recordings...) })
}

// A Round is devices to play. Its functions are called from many goroutines.
type Round struct {
	Devices []int
	Prepare func(t *operator.Turn, device int)
	// Report is called at most once for each device. The turn is not kept, and means nothing with an error.
	Report func(device int, t *operator.Turn, err error)
}

// ErrNoneLeft is why a round ends before all of its devices have been played.
var ErrNoneLeft = errors.New("no phone is left")

// maxPasses keeps a device that brings phones down from going through the whole cluster.
const maxPasses = 3

// Play plays a round's devices, each on the phone that is next free. The device of a phone that is
// lost goes to another. With an error, some devices have not been reported, and no phone is left for them.
func (t *Team) Play(ctx context.Context, round Round) error {
	for pass := 0; len(round.Devices) > 0; pass++ {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if pass == maxPasses || pass > 0 && t.call.Measured {
			last := "none is free"
			if n := len(t.outcome.Losses); n > 0 {
				last = t.outcome.Losses[n-1]
			}
			return fmt.Errorf("%w of grade %s: %s", ErrNoneLeft, t.call.Grade, last)
		}
		round.Devices = t.pass(ctx, round)
	}
	return nil
}

// pass returns the devices that it has left unplayed.
func (t *Team) pass(ctx context.Context, round Round) (unplayed []int) {
	var taken atomic.Int64
	dropped := make([][]int, len(t.seats))
	t.eachSeat(func(seat int) {
		for played := 0; t.ready(ctx, seat) && (played == 0 || !t.call.Measured); played++ {
			next := int(taken.Add(1)) - 1
			if next >= len(round.Devices) {
				return
			}
			if device := round.Devices[next]; !t.play(ctx, t.seats[seat], round, device) {
				dropped[seat] = append(dropped[seat], device)
			}
		}
	})
	return append(slices.Concat(dropped...), round.Devices[min(int(taken.Load()), len(round.Devices)):]...)
}

// ready reports whether a seat has a phone, after replacing one that is lost.
func (t *Team) ready(ctx context.Context, seat int) bool {
	if p := t.seats[seat]; p != nil && p.alive.Err() != nil {
		t.vacate(ctx, seat)
	}
	if t.seats[seat] == nil && !t.call.Measured && ctx.Err() == nil {
		if err := t.fill(ctx, seat); err != nil && ctx.Err() == nil {
			t.note(err)
		}
	}
	return t.seats[seat] != nil && ctx.Err() == nil
}

func (t *Team) play(ctx context.Context, p *player, round Round, device int) (reported bool) {
	round.Prepare(&p.turn, device)
	took, err := p.play(ctx)
	if err != nil && (ctx.Err() != nil || p.alive.Err() != nil) {
		return false
	}
	t.record(func(o *Outcome) { o.Played, o.Playing = o.Played+1, o.Playing+took })
	round.Report(device, &p.turn, err)
	return true
}

// Close stops the operators, removes their files and gives the phones back. Unless ctx is done,
// measured phones first go through their last two stages. It is safe to repeat.
func (t *Team) Close(ctx context.Context) Outcome {
	t.eachSeat(func(seat int) { t.vacate(ctx, seat) })
	return t.Outcome()
}

// Outcome returns what has been done so far. It must not be called during a round.
func (t *Team) Outcome() Outcome {
	running := make([][]meter.Recording, len(t.seats))
	t.eachSeat(func(seat int) { // each waits for the reading under way
		if p := t.seats[seat]; p != nil && p.meter != nil {
			running[seat] = []meter.Recording{p.meter.Recording()}
		}
	})
	o := t.outcome
	o.Losses, o.Recordings = slices.Clone(o.Losses), slices.Concat(append(running, o.Recordings)...)
	slices.SortFunc(o.Recordings, func(a, b meter.Recording) int { return cmp.Compare(a.Phone, b.Phone) })
	return o
}
