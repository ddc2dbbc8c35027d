package fleet

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/sim/operator"
)

// Local is the executor that plays devices in this process. It is never lost.
type Local struct {
	workers []worker
	// idle has the workers that no call of Play is using.
	idle chan *worker
}

// A worker keeps its operators, and so their processes, from round to round.
type worker struct {
	operator operator.Operator
	turn     operator.Turn
}

// NewLocal returns an executor that plays so many devices at once. Close it.
func NewLocal(specs []operator.Spec, env operator.Env, workers int) (*Local, error) {
	l := &Local{workers: make([]worker, workers), idle: make(chan *worker, workers)}
	for i := range l.workers {
		chain, err := operator.NewChain(specs, env)
		if err != nil {
			return nil, err
		}
		l.workers[i].operator = chain
		l.idle <- &l.workers[i]
	}
	return l, nil
}

// Play implements [Executor]. Unlike other executors', it may be called again before it has returned.
// A later call gets each worker once the earlier ones have no device left to begin.
func (l *Local) Play(ctx context.Context, job Job, report func(Result)) error {
	var (
		playing sync.WaitGroup
		taken   atomic.Int64
		// allTaken is closed when the last device begins.
		allTaken = make(chan struct{})
	)
	work := func(w *worker) {
		defer func() { l.idle <- w }()
		for ctx.Err() == nil {
			next := int(taken.Add(1) - 1)
			if next >= len(job.Devices) {
				return
			}
			if next == len(job.Devices)-1 {
				close(allTaken)
			}
			report(w.play(ctx, &job, job.Devices[next]))
		}
	}
	for range min(len(l.workers), len(job.Devices)) {
		select {
		case w := <-l.idle:
			playing.Go(func() { work(w) })
		case <-allTaken:
		case <-ctx.Done():
		}
	}
	playing.Wait()
	return nil
}

// play runs one device's turn. The result is valid until the worker's next turn.
func (w *worker) play(ctx context.Context, job *Job, device int) Result {
	job.Prepare(&w.turn, device)
	if err := w.operator.Apply(ctx, &w.turn); err != nil {
		return Result{Device: device, Err: err}
	}
	return Result{Device: device, Turn: &w.turn}
}

// Close ends the operators' processes.
func (l *Local) Close() {
	var closing sync.WaitGroup
	for i := range l.workers {
		closing.Go(l.workers[i].operator.Close)
	}
	closing.Wait()
}
