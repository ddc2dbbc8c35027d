//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/dispatcher"
)

const (
	warmUpSeconds = 1
	// cooldown lets the requests that wrk hung up on finish before anything is counted.
	cooldown = 100 * time.Millisecond
)

// A trial is one contender, freshly started, in front of a fresh sink.
type trial struct {
	instance
	lab  *lab
	sink *sink
	work work
	size int
	// last has the totals at the end of the previous flood.
	last tally
}

// A tally holds the running totals that do not come from wrk.
type tally struct {
	// atSink counts the requests that have reached the sink.
	atSink uint64
	counts dispatcher.Counts // zero if the instance keeps none
	cpu    time.Duration
}

// A score is the outcome of a trial.
type score struct {
	rate float64 // requests a second
	cpu  float64 // the proxy's microseconds a request
}

func newScore(requests float64, elapsed, cpu time.Duration) score {
	return score{rate: requests / elapsed.Seconds(), cpu: float64(cpu.Microseconds()) / requests}
}

// posts is the workload on which wrk POSTs bodies of size bytes.
type posts struct {
	size int
	with string // the conditions, in words
	conditions
}

func (p posts) tools() []*tool {
	if p.tls {
		return []*tool{wrk, nginx, openssl}
	}
	return []*tool{wrk, nginx}
}

func (p posts) introduce(l *lab) {
	l.report.heading("%s", strings.TrimSuffix("Throughput, "+humanize.SI(float64(p.size), "B")+" bodies, "+p.with, ", "))
	l.report.paragraph("wrk POSTs random bytes on %d connections, towards a sink. Figures are medians of %d × %d s, "+
		"taken in turns, each with a fresh process and shelf and after a warm-up. A contender that answers before it delivers "+
		"is rated by what the sink received, over the time until its shelf had drained. CPU is the proxy's own user and system time; "+
		"well under a whole core means that the disk, the other core or another program set the pace.",
		p.connectionCount(), l.repeats, l.seconds)
}

func (p posts) try(ctx context.Context, l *lab, c contender) (score, error) {
	p.flows = c.flows
	l, err := l.withConditions(ctx, p.conditions)
	if err != nil {
		return score{}, err
	}
	if c.try != nil {
		return c.try(ctx, l, p.size)
	}
	s, err := l.startSink(ctx)
	if err != nil {
		return score{}, err
	}
	defer s.close()
	e, err := c.start(ctx, l, s.address)
	if err != nil {
		return score{}, err
	}
	defer e.close()

	t := &trial{instance: e, lab: l, sink: s, work: c.work, size: p.size}
	stored := p.size
	if c.work == forwards {
		stored = 0
	}
	return l.afterWarmUp(stored, func(seconds int) (score, error) { return t.measure(ctx, seconds) })
}

// afterWarmUp measures twice, and returns the second score. Each request stores so many bytes, and the
// second time is cut short if it would otherwise fill the shelf or the disk.
func (l *lab) afterWarmUp(stored int, measure func(seconds int) (score, error)) (score, error) {
	room, err := l.room()
	if err != nil {
		return score{}, err
	}
	warm, err := measure(warmUpSeconds)
	if err != nil {
		return score{}, fmt.Errorf("warming up: %w", err)
	}
	seconds := l.seconds
	if bytesASecond := warm.rate * float64(stored); bytesASecond*float64(warmUpSeconds+seconds) > room {
		seconds = int(room/bytesASecond) - warmUpSeconds
		if seconds < 1 {
			return score{}, fmt.Errorf("%s has room for %s, too little at %s a second",
				l.dir, megabytes(room), megabytes(bytesASecond))
		}
		log.Printf("  measuring for %d s, since there is room for %s", seconds, megabytes(room))
	}
	return measure(seconds)
}

func (t *trial) measure(ctx context.Context, seconds int) (score, error) {
	began := time.Now()
	f, err := t.lab.flood(ctx, t.address, t.size, seconds)
	if err == nil && t.work == relays {
		_, err = t.settle(ctx)
	}
	if err != nil {
		return score{}, err
	}
	untilDrained := time.Since(began) // wrk's start-up is in here too, which can only lower DeviceFlow's rate

	before := t.last
	if t.last, err = t.tally(ctx); err != nil {
		return score{}, err
	}
	if err := t.audit(f, before, t.last); err != nil {
		return score{}, err
	}
	done, elapsed := float64(f.Answered), f.duration()
	if t.work == relays {
		done, elapsed = float64(t.last.atSink-before.atSink), untilDrained
	}
	return newScore(done, elapsed, t.last.cpu-before.cpu), nil
}

func (t *trial) tally(ctx context.Context) (now tally, err error) {
	if err := sleep(ctx, cooldown+t.lab.slow); err != nil {
		return now, err
	}
	var settleErr, cpuErr error
	if t.settle != nil {
		now.counts, settleErr = t.settle(ctx)
	}
	now.cpu, cpuErr = t.cpu()
	now.atSink, err = t.sink.received()
	return now, errors.Join(settleErr, cpuErr, err)
}

// audit checks that wrk, the sink and the control API agree.
func (t *trial) audit(f flood, before, after tally) error {
	var faults []error
	if t.work != keeps {
		faults = append(faults, f.accountsFor("the sink", after.atSink-before.atSink))
	}
	if t.settle != nil {
		c := after.counts
		faults = append(faults, f.accountsFor("the control API", c.Received-before.counts.Received))
		// A device may leave while its request is already at the sink.
		if after.atSink < c.Delivered || after.atSink > c.Delivered+c.Abandoned {
			faults = append(faults, fmt.Errorf("the sink counts %d, but the control API says %+v", after.atSink, c))
		}
	}
	return errors.Join(faults...)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
