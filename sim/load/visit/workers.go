package visit

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
)

// A workerPool has a worker, and so a connection, for each request that is under way.
//
// Opening a connection costs as much CPU as ten requests. If every task that found no idle worker got a new
// one, a brief delay would open a flood of connections, which would cause a longer delay. So the pool grows
// by one worker at a time, after the answers that have already arrived have been handled. It grows fast
// while the workers wait for the service, and slowly while the sender is busy.
type workerPool struct {
	queue   chan task
	running sync.WaitGroup
	// resuming has a token for each resumed visit in the queue. Those may fill only half of it, and the rest is for arrivals.
	resuming chan struct{}
	// tasks counts those that are queued or being handled.
	tasks atomic.Int64

	// A request to grow is a byte in a pipe. Unlike a channel, a pipe goes through the runtime's network
	// poller, so the request is noticed together with the answers and not ahead of them. With a channel, a burst of
	// 100,000 messages takes a quarter longer.
	growWriter, growReader *os.File
	growRequested          atomic.Bool
}

// A task is a visit that arrives, or else one that goes on after a wait.
type task struct {
	arrival arrival
	resumed *visit
}

// newWorkerPool returns a pool of up to size workers, which the caller must close.
// Each worker calls newHandler once, and passes its tasks to the result.
func newWorkerPool(size int, newHandler func() func(task)) (*workerPool, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &workerPool{queue: make(chan task, 2*size), resuming: make(chan struct{}, size), growReader: reader, growWriter: writer}
	p.running.Go(func() { p.grow(size, newHandler) })
	return p, nil
}

// grow starts a worker for each request to grow that still finds a task waiting.
// It returns when the pool has size workers, or is closed.
func (p *workerPool) grow(size int, newHandler func() func(task)) {
	defer p.growReader.Close()
	request := make([]byte, 1)
	for started := 0; started < size; {
		if _, err := p.growReader.Read(request); err != nil {
			return
		}
		runtime.Gosched() // workers that have an answer go first, and may take the waiting tasks
		p.growRequested.Store(false)
		if len(p.queue) > 0 {
			started++
			p.running.Go(func() { p.work(newHandler()) })
		}
	}
}

// work handles tasks until the pool is closed.
func (p *workerPool) work(handle func(task)) {
	first, ok := <-p.queue
	if !ok {
		return
	}
	p.growIfTasksWait() // one new worker may not have been enough
	for t := first; ok; t, ok = <-p.queue {
		if t.resumed != nil {
			<-p.resuming
		}
		handle(t)
		p.tasks.Add(-1)
	}
}

// submit queues a task. An arrival never waits, so long as those under way do not outnumber the pool's size.
func (p *workerPool) submit(t task) {
	p.tasks.Add(1)
	p.queue <- t
	p.growIfTasksWait()
}

// resume queues a visit whose wait is over. It waits while the workers are far behind.
func (p *workerPool) resume(v *visit) {
	p.resuming <- struct{}{}
	p.submit(task{resumed: v})
}

// full reports whether all connections are in use.
func (p *workerPool) full() bool { return p.tasks.Load() >= int64(cap(p.resuming)) }

func (p *workerPool) growIfTasksWait() {
	if len(p.queue) > 0 && !p.growRequested.Swap(true) {
		_, _ = p.growWriter.Write([]byte{0}) // fails only once the pool is at its full size, or closed
	}
}

// close waits for the workers to finish their tasks.
func (p *workerPool) close() {
	close(p.queue)
	_ = p.growWriter.Close() // nothing in the pipe matters any more
	p.running.Wait()
}
