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
}

// A worker keeps its operators, and so their processes, from round to round.
type worker struct {
	operator operator.Operator
	turn     operator.Turn
}

// NewLocal returns an executor that plays so many devices at once. Close it.
func NewLocal(specs []operator.Spec, env operator.Env, workers int) (*Local, error) {
	l := &Local{workers: make([]worker, workers)}
	for i := range l.workers {
		chain, err := operator.NewChain(specs, env)
		if err != nil {
			return nil, err
		}
		l.workers[i].operator = chain
	}
	return l, nil
}

// Play implements [Executor].
func (l *Local) Play(ctx context.Context, job Job, report func(Result)) error {
	var (
		playing sync.WaitGroup
		taken   atomic.Int64
	)
	for i := range min(len(l.workers), len(job.Devices)) {
		playing.Go(func() {
			w := &l.workers[i]
			for ctx.Err() == nil {
				next := int(taken.Add(1) - 1)
				if next >= len(job.Devices) {
					return
				}
				report(w.play(ctx, &job, job.Devices[next]))
			}
		})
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
