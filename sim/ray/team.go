package ray

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/simdc/deviceflow/sim/fleet"
)

// maxFruitless is how many jobs in a row may end without playing a device before their seat is left empty.
const maxFruitless = 3

// stragglerTime bounds the wait for jobs that Ray may have no room for.
const stragglerTime = 15 * time.Second

// A Team is the workers of one grade, each of which plays one device at a time. It is a [fleet.Executor].
//
// Every device has a home seat, whose worker keeps its rows from round to round. A worker that has
// played its own takes from the others, so a slow, late or lost one holds nobody up.
type Team struct {
	gateway *Gateway
	seats   int
	need    Resources // of each worker

	mu      sync.Mutex
	changed sync.Cond
	round   *round // nil between rounds
	present int    // workers that have called, and are not lost
	vacant  int    // seats that have been given up
	cause   error  // of the last of them
}

type round struct {
	job       fleet.Job
	report    func(fleet.Result)
	queues    [][]int // by home seat
	queued    int
	left      int // devices that have not been reported
	reporting sync.WaitGroup
}

// A batch is devices that one worker has been given.
type batch struct {
	round   *round
	home    int
	devices []int
}

// Start keeps so many jobs running, each with what it needs, until the gateway is closed.
func (g *Gateway) Start(workers int, need Resources) *Team {
	t := &Team{gateway: g, seats: workers, need: need}
	t.changed.L = &t.mu
	for seat := range workers {
		g.working.Go(func() { t.keepFilled(seat) })
	}
	return t
}

func (t *Team) keepFilled(seat int) {
	g := t.gateway
	for fruitless := 1; ; fruitless++ {
		s := &shift{team: t, seat: seat, size: 1, kept: map[int]bool{}}
		err := g.employ(t.need, func(conn net.Conn) error { return s.run(g.open, conn) })
		if g.open.Err() != nil {
			return
		}
		if g.log.Warn("a worker is lost", "error", err); s.played {
			fruitless = 0
		} else if fruitless >= maxFruitless {
			t.update(func() { t.vacant, t.cause = t.vacant+1, err })
			return
		}
		select {
		case <-time.After(time.Duration(fruitless) * time.Second):
		case <-g.open.Done():
		}
	}
}

func (t *Team) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.changed.Broadcast()
}

// await needs mu held. It returns once ready says so, or ctx ends.
func (t *Team) await(ctx context.Context, ready func() bool) {
	defer context.AfterFunc(ctx, func() { t.update(func() {}) })()
	for !ready() && ctx.Err() == nil {
		t.changed.Wait()
	}
}

// Assemble waits for the team's first worker, and then a while for the others. It returns how many there are.
func (t *Team) Assemble(ctx context.Context) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.await(ctx, func() bool { return t.present > 0 || t.vacant == t.seats })
	ctx, cancel := context.WithTimeout(ctx, stragglerTime)
	defer cancel()
	t.await(ctx, func() bool { return t.present+t.vacant == t.seats })
	return t.present
}

// Play implements [fleet.Executor].
func (t *Team) Play(ctx context.Context, job fleet.Job, report func(fleet.Result)) error {
	r := &round{job: job, report: report, queues: make([][]int, t.seats), queued: len(job.Devices), left: len(job.Devices)}
	for _, device := range job.Devices {
		r.queues[device%t.seats] = append(r.queues[device%t.seats], device)
	}
	defer r.reporting.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.round = r
	t.changed.Broadcast()
	t.await(ctx, func() bool { return r.left == 0 || t.vacant == t.seats })
	if t.round = nil; r.left > 0 && ctx.Err() == nil {
		return fmt.Errorf("no Ray worker is left: %w", t.cause)
	}
	return nil
}

// take returns up to size devices for a seat, or nil if there are none now.
func (t *Team) take(seat, size int) *batch {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.round
	if r == nil || r.queued == 0 {
		return nil
	}
	home := seat
	for len(r.queues[home]) == 0 {
		home = (home + 1) % t.seats
	}
	// Batches shrink towards the end of a round, so that the workers finish together.
	n := min(size, len(r.queues[home]), r.queued/(2*t.seats)+1)
	b := &batch{r, home, r.queues[home][:n:n]}
	r.queues[home], r.queued = r.queues[home][n:], r.queued-n
	return b
}

func (t *Team) awaitWork(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.await(ctx, func() bool { return t.round != nil && t.round.queued > 0 })
}

// putBack has a batch played by another. No part of it has been reported, so nothing counts twice.
func (t *Team) putBack(b *batch) {
	t.update(func() {
		b.round.queues[b.home] = slices.Concat(b.devices, b.round.queues[b.home])
		b.round.queued += len(b.devices)
	})
}

// deliver reports a batch, unless its round has been given up.
func (t *Team) deliver(b *batch, result func(i int) fleet.Result) {
	t.mu.Lock()
	if t.round != b.round {
		t.mu.Unlock()
		return
	}
	b.round.reporting.Add(1)
	t.mu.Unlock()
	defer b.round.reporting.Done()
	for i := range b.devices {
		b.round.report(result(i))
	}
	t.update(func() { b.round.left -= len(b.devices) })
}
