package load

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	pulse = 20 * time.Millisecond
	// starvedAt is how long a goroutine must wait for a core, on average, before the sender counts as short of one.
	starvedAt = 10 * time.Millisecond
)

// blame finds out why messages leave late. A slow service holds one back only when every connection is
// waiting for it. A sender that is short of CPU also fills its connections, so that is ruled out first.
type blame struct {
	full atomic.Int64 // when the connections were last all in use, since the start
	wait atomic.Int64 // for a core, lately

	service, sender atomic.Int64 // late messages
}

// watch measures the wait for a core until ctx ends.
func (b *blame) watch(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		time.Sleep(pulse)
		runtime.Gosched() // a timer would let this goroutine jump the queue
		b.wait.Store((3*b.wait.Load() + int64(time.Since(began)-pulse)) / 4)
	}
}

// late blames someone for a message that was due so long after the start.
func (b *blame) late(due time.Duration) {
	if time.Duration(b.full.Load()) > due && time.Duration(b.wait.Load()) < starvedAt {
		b.service.Add(1)
	} else {
		b.sender.Add(1)
	}
}
