package load

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/simdc/deviceflow/sim/load/visit"
	"github.com/simdc/deviceflow/sim/ray"
)

const (
	// A sender passes on its results at each progressInterval, or when it has batchSize.
	batchSize = 4096
	// maxQueued bounds the batches that wait to be passed on. Beyond it the sender is held up, and so misses its plan.
	maxQueued = 64
)

// Serve sends a share of the load test at a gateway, until the test hangs up or ctx ends.
func Serve(ctx context.Context, gateway, credential string) error {
	test, err := ray.JoinTest(ctx, gateway, credential)
	if err != nil {
		return err
	}
	return serve(ctx, test)
}

// serve carries out a test's orders, and closes its connection.
func serve(ctx context.Context, test peer) error {
	ctx, quit := context.WithCancel(ctx)
	w := &worker{out: newOutbox(test)}
	// A sender that is told to quit hangs up first, so that the test does not take its share for finished.
	context.AfterFunc(ctx, func() { _ = test.Close() })
	defer w.close()
	defer quit()

	stop := func() {}
	for heard := false; ; heard = true {
		var o order
		if err := test.Receive(&o); err != nil {
			if heard {
				return nil
			}
			return errors.New("the test turned this sender away: it has ended, or the credential is wrong or used")
		}
		if o.Stop {
			stop()
			continue
		}
		start := time.Now().Add(o.After)
		w.busy.Wait()
		running, cancel := context.WithCancel(ctx)
		stop = cancel
		w.busy.Go(func() {
			defer cancel()
			ending, err := w.carryOut(running, o, start)
			if ctx.Err() == nil {
				w.out.finish(ending, err)
			}
		})
	}
}

// A worker is a sender's state between orders.
type worker struct {
	out *outbox
	// busy waits for the order that is being carried out. Only that uses run.
	busy sync.WaitGroup
	run  *visit.Run // nil unless a plan has been prepared
}

func (w *worker) carryOut(ctx context.Context, o order, start time.Time) (visit.Ending, error) {
	if o.Start {
		defer w.closeRun()
		return w.run.Play(ctx, start, func(r *visit.Result) { w.out.add(packResult(r, start)) })
	}
	plan, err := unpackPlan(o.Prepare)
	if err == nil {
		w.run, err = visit.Prepare(ctx, plan)
	}
	return visit.Ending{}, err
}

func (w *worker) closeRun() {
	if w.run != nil {
		w.run.Close()
		w.run = nil
	}
}

func (w *worker) close() {
	w.busy.Wait()
	w.closeRun()
	w.out.close()
}

// An outbox sends replies in the background, so that no request waits for the test's connection. It is safe for concurrent use.
type outbox struct {
	replies chan reply
	closing chan struct{}
	running sync.WaitGroup

	mu    sync.Mutex
	batch []result
}

// newOutbox returns an outbox that the caller must close.
func newOutbox(test peer) *outbox {
	o := &outbox{replies: make(chan reply, maxQueued), closing: make(chan struct{})}
	o.running.Go(func() {
		for r := range o.replies {
			if test.Send(r) != nil {
				_ = test.Close() // That ends the wait for orders, and so the run.
			}
		}
	})
	o.running.Go(func() {
		defer close(o.replies)
		ticks := time.Tick(progressInterval)
		for {
			select {
			case <-ticks:
				o.send(reply{})
			case <-o.closing:
				return
			}
		}
	})
	return o
}

func (o *outbox) add(r result) {
	o.mu.Lock()
	o.batch = append(o.batch, r)
	full := len(o.batch) == batchSize
	o.mu.Unlock()
	if full {
		o.send(reply{})
	}
}

// finish ends the replies to an order.
func (o *outbox) finish(ending visit.Ending, err error) {
	r := reply{Done: true, Ending: ending}
	if err != nil {
		r.Error = err.Error()
	}
	o.send(r)
}

// send queues a reply, with the results that have gathered. It holds the lock meanwhile, so that none overtakes another.
func (o *outbox) send(r reply) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r.Results, o.batch = o.batch, nil
	o.replies <- r
}

func (o *outbox) close() {
	close(o.closing)
	o.running.Wait()
}
