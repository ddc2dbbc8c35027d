package visit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
)

// A sender carries out the dispatcher's jobs: it begins a visit for each, and sees it to its end.
type sender struct {
	*Run
	record     func(*Result)
	workers    *workerPool
	waiting    *waitingRoom
	roster     *roster
	bottleneck bottleneckMonitor

	// underWay counts the visits that have not ended.
	underWay sync.WaitGroup
	// stopped ends when the run is told to stop. aborted is set once the requests under way have been broken off.
	stopped context.Context
	aborted atomic.Bool
}

// An arrival is a job of the dispatcher's, with the function that takes its outcome.
type arrival struct {
	job  *dispatcher.Job
	done func(*dispatcher.Job, dispatcher.Outcome)
}

// serve calls dispatch, and then waits for the visits that it has begun. Soon after s.stopped ends, it breaks those off.
func (s *sender) serve(dispatch func()) (err error) {
	if s.workers, err = newWorkerPool(s.Plan.Connections, func() func(task) { return (&worker{sender: s}).handle }); err != nil {
		return err
	}
	s.waiting, s.roster = newWaitingRoom(), newRoster(s.fleet)
	var helpers sync.WaitGroup
	serving, finish := context.WithCancel(context.Background())
	resuming, stopResuming := context.WithCancel(s.stopped)
	helpers.Go(func() { s.waiting.run(resuming, s.workers.resume, s.abandon) })
	helpers.Go(func() { s.bottleneck.watch(serving, s.workers.full) })
	helpers.Go(func() { s.abortWhenStopped(serving) })

	dispatch()
	s.underWay.Wait()
	s.roster.close()
	stopLinks := time.AfterFunc(interruptGrace, s.roster.links.Stop) // What is left on them has been answered or given up.
	s.roster.carrying.Wait()
	stopLinks.Stop()

	stopResuming()
	finish()
	helpers.Wait()
	s.workers.close()
	return nil
}

// abortWhenStopped breaks off the requests under way a little after the run is told to stop, unless serving ends first.
func (s *sender) abortWhenStopped(serving context.Context) {
	select {
	case <-serving.Done():
		return
	case <-s.stopped.Done():
	}
	select {
	case <-serving.Done():
	case <-time.After(interruptGrace):
		s.aborted.Store(true)
		s.roster.links.Stop()
		s.roster.close()
		s.shared.Close()
	}
}

// Send implements [dispatcher.Sender].
func (s *sender) Send(job *dispatcher.Job, done func(*dispatcher.Job, dispatcher.Outcome)) {
	if !s.Plan.Share.has(s.fleet.deviceOf(job.Message.Number)) {
		done(job, handled)
		return
	}
	s.underWay.Add(1)
	s.workers.submit(task{arrival: arrival{job, done}})
	if s.workers.full() {
		s.bottleneck.full.Store(true)
	}
}

// handled is the outcome of every job. The dispatcher only times arrivals, and retries are a visit's own affair.
var handled = dispatcher.Outcome{Fate: dispatcher.Delivered}

// release tells the dispatcher that a visit no longer takes up a connection. It may be called again.
func (s *sender) release(v *visit) {
	if a := v.arrival; a.job != nil {
		v.arrival = arrival{}
		a.done(a.job, handled)
	}
}

// drop records a visit that the strategy or a profile has lost.
func (s *sender) drop(r *dispatcher.Result) {
	if device := s.fleet.deviceOf(r.Number); s.Plan.Share.has(device) {
		s.record(&Result{
			Visit: r.Number, Device: s.fleet.name(device), Round: r.Round, Attempt: 1, Outcome: Dropped, First: true, Last: true,
			Planned: r.Planned, Due: r.Planned, Sent: r.Sent, Done: r.Sent,
		})
	}
}
