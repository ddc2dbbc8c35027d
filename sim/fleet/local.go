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
func NewLocal(specs []operator.Spec, in operator.Env, workers int) (*Local, error) {
	l := &Local{workers: make([]worker, workers)}
	for i := range l.workers {
		chain, err := operator.NewChain(specs, in)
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
			for next := taken.Add(1) - 1; next < int64(len(job.Devices)) && ctx.Err() == nil; next = taken.Add(1) - 1 {
				result := Result{Device: job.Devices[next]}
				job.Prepare(&w.turn, result.Device)
				if result.Err = w.operator.Apply(ctx, &w.turn); result.Err == nil {
					result.Turn = &w.turn
				}
				report(result)
			}
		})
	}
	playing.Wait()
	return nil
}

// Close ends the operators' processes.
func (l *Local) Close() {
	var closing sync.WaitGroup
	for i := range l.workers {
		closing.Go(l.workers[i].operator.Close)
	}
	closing.Wait()
}
