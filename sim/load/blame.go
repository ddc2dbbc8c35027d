package load

import (
	"context"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

const (
	// pulse is several times the tick in which systems count CPU time.
	pulse = 50 * time.Millisecond
	// starvedAt is how long a goroutine must wait for a core before the sender counts as short of one.
	starvedAt = pulse / 2
)

// blame finds out who holds a test up, and for how long. A slow service does so only when every connection
// is waiting for it. A sender that is short of CPU also fills its connections, so that is ruled out first.
type blame struct {
	full, late atomic.Bool // since the last pulse: all connections were in use; a message left too late

	service, sender time.Duration // belong to watch until it returns
}

// A strain is what the sender went through during one pulse.
type strain struct {
	length     time.Duration // more than a pulse by the wait for a core
	used       float64       // cores
	cores      int           // that it may use
	full, late bool
}

// starved takes one idle core for none, since the service may be running there.
func (s strain) starved() bool {
	cores := float64(s.cores)
	return s.length > pulse+starvedAt || s.used > max(min(cores-1, 0.75*cores), 0.75)
}

func (b *blame) add(s strain) {
	if s.full && !s.starved() {
		b.service += s.length
	} else if s.full || s.late {
		b.sender += s.length
	}
}

// watch takes the sender's pulse until ctx ends. full reports whether all connections are in use.
func (b *blame) watch(ctx context.Context, full func() bool) {
	began, spent := time.Now(), cpuSeconds()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pulse):
		}
		runtime.Gosched() // a timer would let this goroutine jump the queue
		now, total := time.Now(), cpuSeconds()
		b.add(strain{
			length: now.Sub(began), used: (total - spent) / now.Sub(began).Seconds(), cores: runtime.GOMAXPROCS(0),
			full: b.full.Swap(false) || full(), late: b.late.Swap(false),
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
