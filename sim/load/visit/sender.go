package visit

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/upstream"
)

// A sender carries out the dispatcher's jobs: it makes a request for each, and sends it to the service.
type sender struct {
	test       *Plan
	record     func(*Result)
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
func newSender(ctx context.Context, r *Run, record func(*Result)) (_ *sender, err error) {
	t := &r.Plan
	s := &sender{test: t, template: r.template, record: record}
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
	if !s.test.Share.has(job.Message.Number % s.template.generator.devices) {
		done(job, dispatcher.Outcome{Fate: dispatcher.Delivered})
		return
	}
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
		result := Result{Visit: q.job.Message.Number, Round: q.job.Round, Attempt: 1, Due: q.job.Due, Sent: time.Now(), First: true, Last: true}
		if s.test.FlatOut {
			result.Due = result.Sent
		}
		s.send(&result, builder)
		result.Planned, result.Done = result.Due, time.Now()
		s.record(&result)
		s.inFlight.Add(-1)
		q.done(q.job, dispatcher.Outcome{Fate: dispatcher.Delivered})
	}
}

// send makes one request and waits for its answer. The latency includes opening a connection, as it would for a device.
func (s *sender) send(result *Result, builder *requestBuilder) {
	if s.aborted.Load() {
		result.Outcome = Abandoned
		return
	}
	request, err := builder.build(result.Visit, result.Round)
	if err != nil {
		result.Outcome, result.Reason = Failed, err.Error()
		return
	}
	if result.Sent.Sub(result.Due) > s.test.MaxLateness {
		s.bottleneck.late.Store(true)
	}
	request.Timeout = s.test.Timeout
	r := s.pool.Deliver(request)
	result.Status, result.Reason = r.Code, r.Reason
	if r.Code == "" && r.Err != nil {
		result.Reason = r.Err.Error()
	} else if r.Code == "" {
		result.Status, result.HTTP = strconv.Itoa(r.Status), r.Status
	}
	switch {
	case r.Accepted:
	case r.Status == 0 && s.aborted.Load():
		result.Outcome, result.Reason = Unanswered, ""
	case errors.Is(r.Err, upstream.ErrTimeout):
		result.Outcome = TimedOut
	default:
		result.Outcome = Failed
	}
}

// drop records a visit that the strategy has lost.
func (s *sender) drop(r *dispatcher.Result) {
	if s.test.Share.has(r.Number % s.template.generator.devices) {
		s.record(&Result{
			Visit: r.Number, Round: r.Round, Attempt: 1, Outcome: Dropped, First: true, Last: true,
			Planned: r.Planned, Due: r.Planned, Sent: r.Sent, Done: r.Sent,
		})
	}
}
