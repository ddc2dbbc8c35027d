package visit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/shelf"
)

// isClosedLoop reports whether a visit begins whenever another has ended, and nothing else decides its time or its fate.
// Such a run needs no dispatcher, which would take a tenth of its CPU.
func (r *Run) isClosedLoop() bool {
	p, s := &r.Plan, r.Plan.Strategy
	shaped := s.Scheduled() || s.Paced() || s.LargestBatch() > 1 || s.Drops() || s.Delays()
	return p.FlatOut && p.MaxRate == 0 && !shaped && r.fleet.profiles == nil && r.generator.recorded == nil
}

// runClosedLoop keeps as many visits under way as the plan has connections, until the last has ended. No visit begins
// after ctx has ended, or the plan's time is over.
func (r *Run) runClosedLoop(ctx context.Context, start time.Time, s *sender) {
	if r.Plan.Over > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(r.Plan.Over))
		defer cancel()
	}
	var begun atomic.Uint64
	var jobs sync.WaitGroup

	// A job that is done is sent again, as the next visit of the share.
	var next func(*dispatcher.Job, dispatcher.Outcome)
	next = func(job *dispatcher.Job, _ dispatcher.Outcome) {
		for ctx.Err() == nil {
			number := begun.Add(1) - 1
			if number >= uint64(r.Total) {
				break
			}
			if r.Plan.Share.has(r.fleet.deviceOf(number)) {
				job.Message.Number = number
				s.Send(job, next)
				return
			}
		}
		jobs.Done()
	}
	for range r.Plan.Connections {
		jobs.Add(1)
		next(&dispatcher.Job{Message: &shelf.Message{}}, handled)
	}
	jobs.Wait()
}
