// Package workers runs short tasks on as few goroutines as their waiting allows.
//
// A goroutine for each task must grow a new stack, and a goroutine for each source of tasks has a stack that has left
// the processor's cache by the time that it is woken. A pool's worker instead runs one task after another.
package workers

import (
	"runtime"
	"sync"

	"github.com/simdc/deviceflow/internal/notify"
)

// maxIdle bounds the workers that wait for a task. Others end.
const maxIdle = 1024

// A Task is work for a Pool. It may block for any time.
type Task interface{ Run() }

// Func makes a function a Task.
type Func func()

// Run calls f.
func (f Func) Run() { f() }

// A Pool starts tasks in the order in which they come, and no task waits for another to end. While tasks are queued,
// a spare worker is ready to run, so it takes over as soon as the others block. The zero Pool is ready for use.
type Pool struct {
	mu sync.Mutex
	// tasks[taken:] are queued.
	tasks []Task
	taken int
	// idle has the signals of the workers that wait. The last has the warmest stack.
	idle []notify.Signal
	// spares counts the workers that have been woken or started, and have yet to look at the queue.
	spares int
	// maxSpares lets a long queue spread over many cores. It is zero until the first task.
	maxSpares int
	// gathering tells the next spare that the queue was empty until just now.
	gathering bool
	closed    bool
}

// Go queues a task, and returns at once.
func (p *Pool) Go(task Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.maxSpares == 0 {
		p.maxSpares = max(1, runtime.GOMAXPROCS(0)/2)
	}
	if p.queued() == 0 {
		p.gathering = true
	}
	p.tasks = append(p.tasks, task)
	p.addSpare()
}

// Close ends the idle workers, and makes the others end once the queue is empty. It waits for none of them, since a
// task may take any time. Tasks that come later are still run.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for len(p.idle) > 0 {
		p.wakeIdle()
	}
}

func (p *Pool) queued() int { return len(p.tasks) - p.taken }

// addSpare makes one more worker ready to run, if the queue calls for it. The caller holds mu.
func (p *Pool) addSpare() {
	switch {
	case p.spares >= min(p.queued(), p.maxSpares):
	case len(p.idle) > 0:
		p.wakeIdle()
	default:
		p.spares++
		go p.work()
	}
}

func (p *Pool) wakeIdle() {
	last := len(p.idle) - 1
	p.idle[last].Wake()
	p.idle = p.idle[:last]
	p.spares++
}

// work is the life of a worker, which begins as a spare.
func (p *Pool) work() {
	woken := notify.New()
	for p.runQueued(woken) {
		<-woken
	}
}

// runQueued runs tasks until none is queued. It reports whether it has then listed the worker as idle, under woken.
func (p *Pool) runQueued(woken notify.Signal) (idle bool) {
	p.mu.Lock()
	if p.gathering {
		// Go runs a goroutine that has just been woken ahead of all others. Those others would each queue a task or
		// add to one, so letting them go first makes one run of many short ones.
		p.gathering = false
		p.mu.Unlock()
		runtime.Gosched()
		p.mu.Lock()
	}
	p.spares--
	for p.queued() > 0 {
		task := p.take()
		p.addSpare()
		p.mu.Unlock()
		task.Run()
		p.mu.Lock()
	}
	idle = !p.closed && len(p.idle) < maxIdle
	if idle {
		p.idle = append(p.idle, woken)
	}
	p.mu.Unlock()
	return idle
}

// take removes the first task of the queue. The caller holds mu.
func (p *Pool) take() Task {
	task := p.tasks[p.taken]
	p.taken++
	// The array is used again from its start once half of it has been taken, which moves each task once on average.
	if p.taken >= p.queued() {
		left := copy(p.tasks, p.tasks[p.taken:])
		clear(p.tasks[left:])
		p.tasks, p.taken = p.tasks[:left], 0
	}
	return task
}
