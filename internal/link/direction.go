package link

import (
	"container/heap"
	"math"
	"slices"
	"sync"
	"time"
)

// A direction is one half of a link. Its transfers share the rate as a fluid would (processor sharing), so a small
// piece never waits for another transfer's large one. A piece that has left then flies for the delay.
//
// The model keeps its own clock, and works out the exact moment at which each piece leaves. So a timer that fires late
// delays a callback, but costs the link none of its rate.
type direction struct {
	rate     float64 // bytes a second; infinite for no limit
	delay    time.Duration
	counters *Counters

	mu sync.Mutex
	// clock is the moment up to which the model has been run.
	clock time.Time
	// served is how many bytes a transfer would have sent by clock, had it been active since the direction was last idle.
	served float64
	active activeTransfers
	// flying has the pieces that have left, in the order of their arrival.
	flying []flight
	timer  *time.Timer
	// delivering says that a goroutine is running callbacks, and will set the timer when it has finished.
	delivering bool
}

type flight struct {
	piece
	transfer *Transfer
	arrival  time.Time
}

func (d *direction) init(rate float64, delay time.Duration, counters *Counters) {
	*d = direction{rate: rate, delay: delay, counters: counters}
	if rate <= 0 {
		d.rate = math.Inf(1)
	}
}

func (d *direction) add(t *Transfer, p piece) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t.closed {
		return
	}
	now := time.Now()
	d.advance(now)

	if t.pieces == 0 {
		t.countedUntil = now
		d.counters.waiting.Add(1)
	}
	t.pieces++
	t.bytes += p.size
	t.queue = append(t.queue, p)
	if len(t.queue) == 1 {
		t.finish = d.served + float64(p.size)
		heap.Push(&d.active, t)
		d.setTimer(now)
	}
}

// remove closes a transfer, and gives its share of the rate to the others.
func (d *direction) remove(t *Transfer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t.closed = true
	if t.pieces == 0 {
		return
	}
	now := time.Now()
	d.advance(now)

	if len(t.queue) > 0 {
		heap.Remove(&d.active, t.index)
	}
	d.flying = slices.DeleteFunc(d.flying, func(f flight) bool { return f.transfer == t })
	d.countWait(t, now)
	d.counters.waiting.Add(-1)
	t.queue = nil
	t.pieces, t.bytes = 0, 0
	d.setTimer(now)
}

// advance runs the model up to now.
func (d *direction) advance(now time.Time) {
	for len(d.active) > 0 {
		leaves := d.nextDeparture()
		if leaves.After(now) {
			d.served += now.Sub(d.clock).Seconds() * d.rate / float64(len(d.active))
			d.clock = now
			return
		}

		t := d.active[0]
		d.clock, d.served = leaves, t.finish
		d.flying = append(d.flying, flight{piece: t.queue[0], transfer: t, arrival: leaves.Add(d.delay)})
		t.queue[0] = piece{}
		t.queue = t.queue[1:]
		if len(t.queue) == 0 {
			heap.Pop(&d.active)
		} else {
			t.finish += float64(t.queue[0].size)
			heap.Fix(&d.active, 0)
		}
	}
	d.clock, d.served = now, 0
}

// nextDeparture returns when the next piece will have left, unless transfers join or leave before then.
func (d *direction) nextDeparture() time.Time {
	const century = 100 * 365 * 24 * time.Hour // keeps the conversion from overflowing
	bytes := max(d.active[0].finish-d.served, 0) * float64(len(d.active))
	return d.clock.Add(time.Duration(min(bytes/d.rate*float64(time.Second), float64(century))))
}

// setTimer has deliver called when the next piece arrives.
func (d *direction) setTimer(now time.Time) {
	var arrival time.Time
	switch {
	case d.delivering:
		return
	case len(d.flying) > 0:
		arrival = d.flying[0].arrival
	case len(d.active) > 0:
		arrival = d.nextDeparture().Add(d.delay)
	default:
		if d.timer != nil {
			d.timer.Stop()
		}
		return
	}

	if d.timer == nil {
		d.timer = time.AfterFunc(arrival.Sub(now), d.deliver)
	} else {
		d.timer.Reset(arrival.Sub(now))
	}
}

// deliver runs the callbacks of the pieces that have arrived.
func (d *direction) deliver() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.delivering {
		return
	}
	d.delivering = true

	now := time.Now()
	d.advance(now)
	for len(d.flying) > 0 && !d.flying[0].arrival.After(now) {
		f := d.flying[0]
		d.flying[0] = flight{}
		d.flying = d.flying[1:]
		d.land(f, now)
		if f.crossed != nil {
			d.mu.Unlock()
			f.crossed()
			d.mu.Lock()
		}
	}

	d.delivering = false
	d.setTimer(time.Now())
}

// land counts a piece as crossed, and wakes the goroutine that may wait for its transfer.
func (d *direction) land(f flight, now time.Time) {
	t := f.transfer
	t.pieces--
	t.bytes -= f.size
	d.counters.bytes.Add(f.size)
	d.countWait(t, now)
	if t.pieces == 0 {
		d.counters.waiting.Add(-1)
	}
	select {
	case t.progress <- struct{}{}:
	default:
	}
}

func (d *direction) countWait(t *Transfer, now time.Time) {
	if waited := now.Sub(t.countedUntil).Truncate(time.Microsecond); waited > 0 {
		d.counters.waited.Add(waited.Microseconds())
		t.countedUntil = t.countedUntil.Add(waited)
	}
}

// activeTransfers is a [heap.Interface]. The transfer whose piece will leave first is on top.
type activeTransfers []*Transfer

func (a activeTransfers) Len() int           { return len(a) }
func (a activeTransfers) Less(i, j int) bool { return a[i].finish < a[j].finish }

func (a activeTransfers) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *activeTransfers) Push(x any) {
	t := x.(*Transfer)
	t.index = len(*a)
	*a = append(*a, t)
}

func (a *activeTransfers) Pop() any {
	last := len(*a) - 1
	t := (*a)[last]
	(*a)[last] = nil
	*a = (*a)[:last]
	return t
}
