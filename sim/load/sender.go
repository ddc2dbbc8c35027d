package load

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/upstream"
)

// A sender carries out the dispatcher's jobs: it makes a request for each, and sends it to the service.
type sender struct {
	test       *Test
	template   *requestTemplate
	pool       *upstream.Pool
	workers    *workerPool
	bottleneck bottleneckMonitor

	// inFlight counts the jobs that are queued or under way.
	inFlight atomic.Int64
	// aborted is set once the requests under way have been broken off.
	aborted atomic.Bool
	// stopWatching stops the sender from reacting to the end of its context.
	stopWatching func() bool
}

// newSender returns a sender that breaks off its requests soon after ctx ends. Close it.
func newSender(ctx context.Context, t *Test, g *generator) (_ *sender, err error) {
	s := &sender{test: t}
	if s.template, err = t.Request.compile(t.Seed, g); err != nil {
		return nil, err
	}
	if s.workers, err = newWorkerPool(t.Connections, s.newHandler); err != nil {
		return nil, err
	}
	s.pool = upstream.NewPool(s.template.address, nil)
	s.stopWatching = context.AfterFunc(ctx, func() {
		time.AfterFunc(interruptGrace, func() {
			s.aborted.Store(true)
			s.pool.Close()
		})
	})
	return s, nil
}

func (s *sender) close() {
	s.stopWatching()
	s.pool.Close()
	s.workers.close()
}

// full reports whether all connections are in use.
func (s *sender) full() bool { return s.inFlight.Load() >= int64(s.test.Connections) }

// Send implements [dispatcher.Sender].
func (s *sender) Send(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	s.inFlight.Add(1)
	if s.full() {
		s.bottleneck.full.Store(true)
	}
	s.workers.submit(queuedJob{job: job, done: done})
}

// newHandler returns the function with which one worker carries out its jobs.
func (s *sender) newHandler() func(queuedJob) {
	builder := s.template.newBuilder()
	return func(q queuedJob) {
		outcome := s.send(q.job, builder)
		s.inFlight.Add(-1)
		q.done(q.job, outcome)
	}
}

// send makes one request and waits for its answer. The latency includes opening a connection, as it would for a device.
func (s *sender) send(job *dispatcher.Job, builder *requestBuilder) dispatcher.Outcome {
	if s.aborted.Load() {
		return dispatcher.Outcome{Fate: dispatcher.Abandoned}
	}
	request, err := builder.build(job.Message.Number, job.Round)
	if err != nil {
		return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err}
	}
	began := time.Now()
	if !s.test.FlatOut && began.Sub(job.Due) > s.test.MaxLateness {
		s.bottleneck.late.Store(true)
	}
	request.Timeout = s.test.Timeout
	r := s.pool.Deliver(request)
	o := dispatcher.Outcome{Fate: dispatcher.Failed, Status: r.Status, Err: r.Err, Latency: time.Since(began)}
	if r.Accepted {
		o.Fate = dispatcher.Delivered
	} else if r.Status == 0 && s.aborted.Load() {
		o.Fate, o.Err = dispatcher.Abandoned, nil
	}
	return o
}
