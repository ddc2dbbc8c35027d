package load

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/upstream"
)

// A sender carries out the dispatcher's jobs.
type sender struct {
	test    *Test
	backlog *backlog
	maker   *maker
	pool    *upstream.Pool
	blame   blame

	crew    *crew
	busy    atomic.Int64
	cutOff  atomic.Bool // the requests under way have been broken off
	release func() bool
}

// newSender returns a sender that breaks off its requests soon after ctx ends. Close it.
func newSender(ctx context.Context, t *Test, b *backlog) (_ *sender, err error) {
	s := &sender{test: t, backlog: b}
	if s.maker, err = t.Request.compile(t.Seed, b); err != nil {
		return nil, err
	}
	if s.crew, err = newCrew(t.Connections, s.hire); err != nil {
		return nil, err
	}
	s.pool = upstream.NewPool(s.maker.address, nil)
	s.release = context.AfterFunc(ctx, func() {
		time.AfterFunc(interruptGrace, func() {
			s.cutOff.Store(true)
			s.pool.Close()
		})
	})
	return s, nil
}

func (s *sender) close() {
	s.release()
	s.pool.Close()
	s.crew.close()
}

func (s *sender) full() bool { return s.busy.Load() >= int64(s.test.Connections) }

// Send implements [dispatcher.Sender].
func (s *sender) Send(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	if s.busy.Add(1); s.full() {
		s.blame.full.Store(true)
	}
	s.crew.give(task{job, done})
}

func (s *sender) hire() func(task) {
	d := s.maker.draft()
	return func(t task) {
		outcome := s.send(t.job, d)
		s.busy.Add(-1)
		t.done(t.job, outcome)
	}
}

// send counts the making of a connection as part of the latency, as a device would.
func (s *sender) send(job *dispatcher.Job, d *draft) dispatcher.Outcome {
	if s.cutOff.Load() {
		return dispatcher.Outcome{Fate: dispatcher.Abandoned}
	}
	request, err := d.make(job.Message.Number, job.Round)
	if err != nil {
		return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err}
	}
	began := time.Now()
	if !s.test.FlatOut && began.Sub(job.Due) > s.test.MaxLateness {
		s.blame.late.Store(true)
	}
	request.Timeout = s.test.Timeout
	r := s.pool.Deliver(request)
	o := dispatcher.Outcome{Fate: dispatcher.Failed, Status: r.Status, Err: r.Err, Latency: time.Since(began)}
	if r.Accepted {
		o.Fate = dispatcher.Delivered
	} else if r.Status == 0 && s.cutOff.Load() {
		o.Fate, o.Err = dispatcher.Abandoned, nil
	}
	return o
}
