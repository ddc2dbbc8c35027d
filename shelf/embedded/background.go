package embedded

import (
	"context"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

const (
	collectInterval = 250 * time.Millisecond
	// diskCheckInterval is less than a fast disk would take to use up its reserve of free space.
	diskCheckInterval = 100 * time.Millisecond
	// maxStartScrub is how long a start waits for the first part of the scrub.
	maxStartScrub = time.Second
)

// startBackground finishes what a crash left, and starts the goroutines that watch the disk's free space, verify the
// files and reclaim space. Close stops them.
func (e *engine) startBackground() error {
	if err := e.view.checkEnds(e.log.Head()); err != nil {
		return err
	}
	if err := local.Recover(e); err != nil {
		return e.location.blameIndex(err)
	}
	e.checkDisk()

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	e.stopBackground = func() {
		cancel()
		running.Wait()
	}
	scrubbed := make(chan struct{})
	running.Go(func() { e.scrub(ctx, sync.OnceFunc(func() { close(scrubbed) })) })
	select {
	case <-scrubbed:
	case <-time.After(maxStartScrub):
	}
	c := newCollector(e)
	running.Go(func() { repeat(ctx, collectInterval, func() { c.step(ctx, time.Now()) }) })
	running.Go(func() { repeat(ctx, diskCheckInterval, e.checkDisk) })
	return e.health.permanent()
}

// checkDisk tells the engine's health how much room there is. A disk that cannot be measured counts as having room.
func (e *engine) checkDisk() {
	space := disk.Usage{}
	if usage, err := e.location.fs.GetDiskUsage(e.location.dir); err == nil {
		space = disk.Usage{Free: usage.AvailBytes, Total: usage.TotalBytes}
	}
	e.health.observe(space)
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
