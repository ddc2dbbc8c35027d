package visit

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/dispatcher"
)

// A workerPool has a worker, and so a connection, for each request that is under way.
//
// Opening a connection costs as much CPU as ten requests. If every job that found no idle worker got a new
// one, a brief delay would open a flood of connections, which would cause a longer delay. So the pool grows
// by one worker at a time, after the answers that have already arrived have been handled. It grows fast
// while the workers wait for the service, and slowly while the sender is busy.
type workerPool struct {
	queue   chan queuedJob
	running sync.WaitGroup

	// A request to grow is a byte in a pipe. Unlike a channel, a pipe goes through the runtime's network
	// poller, so the request is noticed together with the answers and not ahead of them.
	growWriter, growReader *os.File
	growRequested          atomic.Bool
}

// A queuedJob is a job of the dispatcher's, with the function that takes its outcome.
type queuedJob struct {
	job  *dispatcher.Job
	done func(*dispatcher.Job, dispatcher.Outcome)
}

// newWorkerPool returns a pool of up to size workers, which the caller must close.
// Each worker calls newHandler once, and passes its jobs to the result.
func newWorkerPool(size int, newHandler func() func(queuedJob)) (*workerPool, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &workerPool{queue: make(chan queuedJob, size), growReader: reader, growWriter: writer}
	p.running.Go(func() { p.grow(size, newHandler) })
	return p, nil
}

// grow starts a worker for each request to grow that still finds a job waiting.
// It returns when the pool has size workers, or is closed.
func (p *workerPool) grow(size int, newHandler func() func(queuedJob)) {
	defer p.growReader.Close()
	request := make([]byte, 1)
	for started := 0; started < size; {
		if _, err := p.growReader.Read(request); err != nil {
			return
		}
		runtime.Gosched() // workers that have an answer go first, and may take the waiting jobs
		p.growRequested.Store(false)
		if len(p.queue) > 0 {
			started++
			p.running.Go(func() { p.work(newHandler()) })
		}
	}
}

// work handles jobs until the pool is closed.
func (p *workerPool) work(handle func(queuedJob)) {
	first, ok := <-p.queue
	if !ok {
		return
	}
	p.growIfJobsWait() // one new worker may not have been enough
	handle(first)
	for job := range p.queue {
		handle(job)
	}
}

// submit queues a job. It never waits, so long as the jobs under way do not outnumber the pool's size.
func (p *workerPool) submit(job queuedJob) {
	p.queue <- job
	p.growIfJobsWait()
}

func (p *workerPool) growIfJobsWait() {
	if len(p.queue) > 0 && !p.growRequested.Swap(true) {
		_, _ = p.growWriter.Write([]byte{0}) // fails only once the pool is at its full size, or closed
	}
}

// close waits for the workers to finish their jobs.
func (p *workerPool) close() {
	close(p.queue)
	_ = p.growWriter.Close() // nothing in the pipe matters any more
	p.running.Wait()
}
