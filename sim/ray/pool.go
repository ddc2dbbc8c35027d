package ray

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// maxFailedJobs is how many jobs in a row may end without playing a device before their slot is abandoned.
const maxFailedJobs = 3

// stragglerTime bounds the wait for jobs that Ray may have no room for.
const stragglerTime = 15 * time.Second

// A Pool is the workers of one grade, each of which plays one device at a time. It is a [fleet.Executor].
//
// A pool has a fixed number of slots, and keeps one Ray job running for each. Every device has a home slot,
// whose worker keeps the device's rows from round to round. A worker that has played its own devices takes
// devices from other slots, so a slow, late or lost worker holds nobody up.
type Pool struct {
	gateway *Gateway
	slots   int
	need    Resources // of each worker
	// workspace has the devices' state, and gets their large updates. It is nil unless the model is dense.
	workspace *operator.Workspace

	mu      sync.Mutex
	changed sync.Cond
	round   *round // nil between rounds
	// connected counts the workers that have a connection now.
	connected int
	// abandoned counts the slots that have been given up, and cause is why the last of them was.
	abandoned int
	cause     error
}

// A round is the job that a pool is playing. The pool's lock guards its queues and counts.
type round struct {
	job    fleet.Job
	report func(fleet.Result)
	// queues has, by home slot, the devices that no worker has been given. queued is their total.
	queues [][]int
	queued int
	// left counts the devices that have not been reported.
	left int
	// reporting counts the batches whose results are being reported.
	reporting sync.WaitGroup
}

// A batch is devices that one worker has been given.
type batch struct {
	round   *round
	home    int
	devices []int
}

// Start keeps so many jobs running, each with what it needs, until the gateway is closed.
func (g *Gateway) Start(workers int, need Resources, workspace *operator.Workspace) *Pool {
	p := &Pool{gateway: g, slots: workers, need: need, workspace: workspace}
	p.changed.L = &p.mu
	for slot := range workers {
		g.working.Go(func() { p.superviseSlot(slot) })
	}
	return p
}

// superviseSlot keeps a job running for a slot, until the gateway is closed or too many jobs in a row have failed.
func (p *Pool) superviseSlot(slot int) {
	g := p.gateway
	for failedJobs := 1; ; failedJobs++ {
		worker := &workerConn{pool: p, slot: slot, size: 1, kept: map[int]bool{}}
		err := g.runJob(p.need, func(conn net.Conn) error { return worker.run(g.open, conn) })
		if g.open.Err() != nil {
			return
		}
		g.log.Warn("a worker is lost", "error", err)
		if worker.played {
			failedJobs = 0
		} else if failedJobs >= maxFailedJobs {
			p.update(func() {
				p.abandoned++
				p.cause = err
			})
			return
		}
		select {
		case <-time.After(time.Duration(failedJobs) * time.Second):
		case <-g.open.Done():
		}
	}
}

// update makes a change under the lock, and wakes all who wait for one.
func (p *Pool) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// await returns once ready reports true, or ctx ends. The caller holds mu.
func (p *Pool) await(ctx context.Context, ready func() bool) {
	wakeAll := func() { p.update(func() {}) }
	stopWatching := context.AfterFunc(ctx, wakeAll)
	defer stopWatching()
	for !ready() && ctx.Err() == nil {
		p.changed.Wait()
	}
}

// AwaitWorkers waits for the pool's first worker, and then a while for the others. It returns how many there are.
func (p *Pool) AwaitWorkers(ctx context.Context) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.await(ctx, func() bool { return p.connected > 0 || p.abandoned == p.slots })
	ctx, cancel := context.WithTimeout(ctx, stragglerTime)
	defer cancel()
	p.await(ctx, func() bool { return p.connected+p.abandoned == p.slots })
	return p.connected
}

// Play implements [fleet.Executor].
func (p *Pool) Play(ctx context.Context, job fleet.Job, report func(fleet.Result)) error {
	r := &round{job: job, report: report, queues: make([][]int, p.slots), queued: len(job.Devices), left: len(job.Devices)}
	for _, device := range job.Devices {
		r.queues[device%p.slots] = append(r.queues[device%p.slots], device)
	}
	defer r.reporting.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.round = r
	p.changed.Broadcast()
	p.await(ctx, func() bool { return r.left == 0 || p.abandoned == p.slots })
	p.round = nil
	if r.left > 0 && ctx.Err() == nil {
		return fmt.Errorf("no Ray worker is left: %w", p.cause)
	}
	return nil
}

// take returns up to size devices for a slot, or nil if there are none now.
func (p *Pool) take(slot, size int) *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.round
	if r == nil || r.queued == 0 {
		return nil
	}
	home := slot
	for len(r.queues[home]) == 0 {
		home = (home + 1) % p.slots
	}
	// Batches shrink towards the end of a round, so that the workers finish together.
	n := min(size, len(r.queues[home]), r.queued/(2*p.slots)+1)
	b := &batch{round: r, home: home, devices: r.queues[home][:n:n]}
	r.queues[home] = r.queues[home][n:]
	r.queued -= n
	return b
}

func (p *Pool) awaitWork(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.await(ctx, func() bool { return p.round != nil && p.round.queued > 0 })
}

// putBack queues a lost worker's batch again. No part of it has been reported, so nothing counts twice.
func (p *Pool) putBack(b *batch) {
	p.update(func() {
		b.round.queues[b.home] = slices.Concat(b.devices, b.round.queues[b.home])
		b.round.queued += len(b.devices)
	})
}

// deliver reports a batch, unless its round has been given up.
func (p *Pool) deliver(b *batch, result func(i int) fleet.Result) {
	p.mu.Lock()
	if p.round != b.round {
		p.mu.Unlock()
		return
	}
	b.round.reporting.Add(1)
	p.mu.Unlock()
	defer b.round.reporting.Done()
	for i := range b.devices {
		b.round.report(result(i))
	}
	p.update(func() { b.round.left -= len(b.devices) })
}
