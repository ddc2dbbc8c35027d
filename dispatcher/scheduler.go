package dispatcher

import (
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/workers"
)

// A Scheduler has what the dispatchers of one store share, so that many busy flows cost little more than one:
// the goroutines that step their cores, a punctual timer, and the pace of their commits.
//
// The zero Scheduler works too, with timers that may be a millisecond late.
type Scheduler struct {
	workers workers.Pool
	waker   *waker
	// betweenCommits counts the dispatchers that are pausing between two commits. The more there are, the longer each pauses.
	betweenCommits atomic.Int64
}

// NewScheduler returns a scheduler, which the caller closes.
func NewScheduler() *Scheduler { return &Scheduler{waker: newWaker()} }

// Go runs f on one of the scheduler's goroutines. A [Sender] may use it for a job, since f may block for any time.
func (s *Scheduler) Go(f func()) { s.workers.Go(workers.Func(f)) }

// Close stops the scheduler's goroutines. Call it once its dispatchers have stopped.
func (s *Scheduler) Close() {
	s.waker.close()
	s.workers.Close()
}
