package embedded

import (
	"context"
	"sync"
	"time"
)

const (
	reclaimInterval = time.Second
	// diskCheckInterval is less than a fast disk would take to use up its reserve of free space.
	diskCheckInterval = 200 * time.Millisecond
)

// startBackground starts the goroutines that watch the disk's free space and reclaim space. Close stops them.
func (e *engine) startBackground() {
	e.checkDisk()

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { repeat(ctx, diskCheckInterval, e.checkDisk) })
	running.Go(func() { repeat(ctx, reclaimInterval, func() { e.reclaimSpace(ctx) }) })
	e.stopBackground = func() {
		cancel()
		running.Wait()
	}
}

// repeat calls work once in each interval, until ctx ends.
func repeat(ctx context.Context, interval time.Duration, work func()) {
	tick := time.Tick(interval)
	for {
		select {
		case <-tick:
			work()
		case <-ctx.Done():
			return
		}
	}
}
