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

// A Fleet is all the devices of a task. It plays one round at a time.
type Fleet struct {
	Grades  []*Grade
	Seed    int64
	Sample  float64 // the share of each grade that plays in a round; zero for all
	Order   Order
	Encoder Encoder
	// InOrder hands letters over one at a time, in exactly the planned order. Otherwise each is handed
	// over as it comes, from many goroutines, and the order is only roughly kept.
	InOrder bool
	// Progress, if set, is told how many devices have ended their turn. It is called from many goroutines.
	Progress func(done, total int)
	// Reported, if set, is likewise told of each device, with its index in Grades.
	Reported func(round, grade int, failed bool)

	// By grade, and device from the grade's first:
	positions  [][]int32 // in the present round; kept, since a round may sample few of many
	clickRates [][]int32 // once they are needed
}

// An Outcome is what a round's devices did.
type Outcome struct {
	Devices  int       `json:"devices"` // that were sampled
	Failed   int       `json:"failed"`
	Failures []Failure `json:"failures,omitempty"` // those that were planned first
}

// A Failure says why a device sent nothing.
type Failure struct {
	Device string `json:"device"`
	Error  string `json:"error"`
	Stderr string `json:"stderr,omitempty"` // the end of its program's error output

	position int
}

// A play is a round under way.
type play struct {
	*Fleet
	job      Job
	places   []place
	reported []atomic.Bool                  // by position
	hand     func(position int, l *Message) // l is nil if the device has none
	abort    context.CancelCauseFunc
	done     atomic.Int64

	mu      sync.Mutex
	outcome Outcome
	failed  []int // by grade
}

// Play plays a round, counted from 1, and hands each device's letter to send. It returns once every
// device has reported or failed. More failures than a grade tolerates, or an error of send, end it early.
func (f *Fleet) Play(ctx context.Context, round int, model *operator.Model, send func(*Message) error) (Outcome, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	p := &play{Fleet: f, job: Job{Round: round, Model: model, Seed: f.Seed}, places: f.plan(round), abort: abort, failed: make([]int, len(f.Grades))}
	p.outcome.Devices = len(p.places)
	devices := p.index()

	p.hand = func(_ int, l *Message) {
		if l != nil && ctx.Err() == nil {
			if err := send(l); err != nil {
				abort(err)
			}
		}
	}
	if f.InOrder {
		line := newLine(p.hand, !slices.ContainsFunc(f.Grades, (*Grade).mayBeTakenOver))
		defer context.AfterFunc(ctx, line.dissolve)()
		p.hand = line.join
	}

	var playing sync.WaitGroup
	for g := range f.Grades {
		playing.Go(func() { p.playGrade(ctx, g, devices[g]) })
	}
	playing.Wait()
	return p.outcome, context.Cause(ctx)
}

// index notes each device's position, and returns each grade's devices in their order.
func (p *play) index() [][]int {
	devices := make([][]int, len(p.Grades))
	p.reported = make([]atomic.Bool, len(p.places))
	for g, grade := range p.Grades {
		if g == len(p.positions) {
			p.positions = append(p.positions, make([]int32, grade.Devices))
		}
		devices[g] = make([]int, 0, Sampled(p.Sample, grade.Devices))
	}
	for position, at := range p.places {
		p.positions[at.grade][at.device] = int32(position)
		devices[at.grade] = append(devices[at.grade], p.Grades[at.grade].First+int(at.device))
	}
	return devices
}

func (p *play) position(g, device int) int { return int(p.positions[g][device-p.Grades[g].First]) }

// playGrade goes on until each of the devices has been reported, or no executor is left.
func (p *play) playGrade(ctx context.Context, g int, devices []int) {
	grade := p.Grades[g]
	for shares := grade.Shares; ; {
		var playing sync.WaitGroup
		losses, job, rest := make([]error, len(shares)), p.job, devices
		job.Grade = grade
		for i, share := range shares {
			n := min(share.Devices, len(rest))
			job := job
			if job.Devices, rest = rest[:n:n], rest[n:]; n > 0 {
				playing.Go(func() { losses[i] = share.Executor.Play(ctx, job, func(r Result) { p.report(ctx, g, r) }) })
			}
		}
		playing.Wait()
		devices = slices.DeleteFunc(slices.Clone(devices), func(device int) bool { return p.reported[p.position(g, device)].Load() })
		if len(devices) == 0 || ctx.Err() != nil {
			return
		}
		lost := errors.Join(losses...)
		if lost == nil {
			p.abort(fmt.Errorf("the executors of grade %s left %d devices unplayed", grade.Name, len(devices)))
			return
		}
		if shares = takeOver(shares, losses, len(devices)); len(shares) == 0 {
			p.abort(fmt.Errorf("no executor is left for %d devices of grade %s: %w", len(devices), grade.Name, lost))
			return
		}
	}
}

// takeOver shares n devices out among the executors that were not lost, in proportion to what they had.
func takeOver(shares []Share, losses []error, n int) (heirs []Share) {
	weight := 0
	for i, share := range shares {
		if losses[i] == nil && !share.Exact {
			heirs, weight = append(heirs, share), weight+share.Devices+1
		}
	}
	for i, heir := range heirs {
		heirs[i].Devices = int(int64(n) * int64(heir.Devices+1) / int64(weight))
		n, weight = n-heirs[i].Devices, weight-heir.Devices-1
	}
	return heirs
}

func (p *play) report(ctx context.Context, g int, r Result) {
	position := p.position(g, r.Device)
	if ctx.Err() != nil || p.reported[position].Swap(true) {
		return
	}
	letter := r.Letter
	if r.Err == nil && r.Turn != nil {
		letter, r.Err = p.Encoder.Encode(ctx, r.Turn)
	}
	if r.Err != nil {
		letter = nil
		p.fail(g, position, r)
	} else if letter != nil {
		letter.After = p.places[position].after
	}
	if p.Reported != nil {
		p.Reported(p.job.Round, g, r.Err != nil)
	}
	p.hand(position, letter)
	if done := p.done.Add(1); p.Progress != nil && (done%64 == 0 || done < 64 || int(done) == len(p.places)) {
		p.Progress(int(done), len(p.places))
	}
}

func (p *play) fail(g, position int, r Result) {
	grade := p.Grades[g]
	failure := Failure{Device: grade.DeviceID(r.Device), Error: r.Err.Error(), position: position}
	if e, ok := errors.AsType[*child.Error](r.Err); ok {
		failure.Stderr = e.Stderr
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	at, _ := slices.BinarySearchFunc(p.outcome.Failures, position, func(f Failure, position int) int { return f.position - position })
	kept := slices.Insert(p.outcome.Failures, at, failure)
	p.outcome.Failures = kept[:min(len(kept), maxFailuresKept)]
	p.outcome.Failed++
	if p.failed[g]++; p.failed[g] > grade.Tolerate {
		p.abort(fmt.Errorf("more devices of grade %s failed than the %d that it tolerates; device %s: %w", grade.Name, grade.Tolerate, failure.Device, r.Err))
	}
}
