package visit

import (
	"context"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

const (
	// sampleInterval is several times the tick in which systems count CPU time.
	sampleInterval = 50 * time.Millisecond
	// maxCoreWait is how long a goroutine may wait for a core before the sender counts as short of CPU.
	maxCoreWait = sampleInterval / 2
)

// A bottleneckMonitor measures for how long the service, and the sender itself, hold a test up.
// A slow service does so only while every connection is waiting for it. A sender that is short of CPU
// also fills its connections, so the monitor rules that out first.
type bottleneckMonitor struct {
	// full is set when all connections are in use, and late when a message leaves too late. Each sample clears both.
	full, late atomic.Bool

	// service and sender are the time for which each was the bottleneck. Only watch may use them until it returns.
	service, sender time.Duration
}

// A senderSample is the state of the sender during one sampleInterval.
type senderSample struct {
	// length is the interval, plus the time that the monitor waited for a core.
	length time.Duration
	// used is how many cores the process kept busy, and cores is how many it may use.
	used  float64
	cores int
	// full and late are the monitor's flags for this interval.
	full, late bool
}

// starved reports whether the sender was short of CPU. One idle core does not count as spare,
// since the service may be running there.
func (s senderSample) starved() bool {
	cores := float64(s.cores)
	usable := max(min(cores-1, 0.75*cores), 0.75)
	waitedForCore := s.length > sampleInterval+maxCoreWait
	return waitedForCore || s.used > usable
}

// add charges a sample's time to the service, to the sender, or to neither if nothing held the test up.
func (b *bottleneckMonitor) add(s senderSample) {
	if s.full && !s.starved() {
		b.service += s.length
	} else if s.full || s.late {
		b.sender += s.length
	}
}

// watch samples the sender until ctx ends. full reports whether all connections are in use.
func (b *bottleneckMonitor) watch(ctx context.Context, full func() bool) {
	began, spent := time.Now(), cpuSeconds()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(sampleInterval):
		}
		// A goroutine that a timer wakes runs first. Yielding makes this one wait for a core as the workers do.
		runtime.Gosched()
		now, total := time.Now(), cpuSeconds()
		b.add(senderSample{
			length: now.Sub(began),
			used:   (total - spent) / now.Sub(began).Seconds(),
			cores:  runtime.GOMAXPROCS(0),
			full:   b.full.Swap(false) || full(),
			late:   b.late.Swap(false),
		})
		began, spent = now, total
	}
}

// cpuSeconds returns the CPU time of this process, or zero where the system does not tell.
func cpuSeconds() float64 {
	times, err := (&process.Process{Pid: int32(os.Getpid())}).Times()
	if err != nil {
		return 0
	}
	return times.User + times.System
}
