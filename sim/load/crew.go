package load

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/dispatcher"
)

// A crew has a worker, and so a connection, for each request that is under way.
//
// A connection costs as much CPU as ten requests. If every job that found no idle worker got a new one, a
// brief delay would start a flood of them, and that a longer delay. So the crew grows by one worker each
// time that all the answers which have come have been dealt with. That is at once while the service is what
// everyone waits for, and seldom while the sender is busy.
type crew struct {
	jobs    chan task
	workers sync.WaitGroup

	// The call for a worker goes through a pipe, since the runtime then hears it together with the answers.
	call, hear *os.File
	called     atomic.Bool
}

type task struct {
	job  *dispatcher.Job
	done func(*dispatcher.Job, dispatcher.Outcome)
}

// newCrew returns a crew of up to size workers, each of which does what one call of hire returns. Close it.
func newCrew(size int, hire func() func(task)) (c *crew, err error) {
	c = &crew{jobs: make(chan task, size)}
	if c.hear, c.call, err = os.Pipe(); err != nil {
		return nil, err
	}
	c.workers.Go(func() {
		defer c.hear.Close()
		for hired, note := 0, make([]byte, 1); hired < size; {
			if _, err := c.hear.Read(note); err != nil {
				return
			}
			runtime.Gosched() // those who have an answer go first, and may take the jobs
			if c.called.Store(false); len(c.jobs) > 0 {
				hired++
				c.workers.Go(func() { c.work(hire()) })
			}
		}
	})
	return c, nil
}

func (c *crew) work(do func(task)) {
	t, more := <-c.jobs
	for c.callIfShort(); more; t, more = <-c.jobs {
		do(t)
	}
}

// give never waits, so long as there are no more tasks under way than the crew may have workers.
func (c *crew) give(t task) {
	c.jobs <- t
	c.callIfShort()
}

func (c *crew) callIfShort() {
	if len(c.jobs) > 0 && !c.called.Swap(true) {
		_, _ = c.call.Write([]byte{0}) // fails only once the crew is complete or closed
	}
}

func (c *crew) close() {
	close(c.jobs)
	_ = c.call.Close() // it holds no data
	c.workers.Wait()
}
