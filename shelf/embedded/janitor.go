package embedded

import (
	"context"
	"sync"
	"time"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

const (
	collectEvery   = time.Second
	checkDiskEvery = 200 * time.Millisecond // before a fast disk could use up the reserve
	// Less garbage than minGarbage is not worth a compaction. A busy shelf gets none, only a range
	// deletion for each busyGarbage, which lets Pebble drop whole files without reading them.
	minGarbage  = 1 << 20
	busyGarbage = 64 << 20
)

// The janitor gives space back and watches what is left of the disk. Left to itself, Pebble would
// keep delivered messages until enough new ones arrived to cause a compaction.
type janitor struct {
	mu          sync.Mutex
	heaps       map[string]*heap
	stopJanitor func()
}

// A heap is the garbage of one shelf.
type heap struct {
	local.Garbage
	buried  int64 // how much of Size a range deletion covers
	growing bool  // since the janitor's last round
}

func (e *engine) startJanitor() {
	e.heaps = map[string]*heap{}
	e.checkDisk()

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for period, chore := range map[time.Duration]func(){checkDiskEvery: e.checkDisk, collectEvery: func() { e.collect(ctx) }} {
		running.Go(func() {
			for tick := time.Tick(period); ; {
				select {
				case <-tick:
					chore()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	e.stopJanitor = func() {
		cancel()
		running.Wait()
	}
}

func (j *janitor) Reclaim(g local.Garbage) {
	j.mu.Lock()
	defer j.mu.Unlock()
	h := j.heaps[string(g.From)]
	if h == nil {
		h = &heap{}
		j.heaps[string(g.From)] = h
	}
	g.Size += h.Size
	h.Garbage, h.growing = g, true
}

func (e *engine) collect(ctx context.Context) {
	for _, g := range e.bury() {
		if err := e.db.Compact(ctx, g.From, g.To, false); err != nil {
			e.backgroundError(err)
			return
		}
	}
}

// bury writes range deletions over dead spans, and returns the garbage that is ripe for compaction.
// It holds mu throughout, so that no span is withdrawn on the way.
func (e *engine) bury() (ripe []local.Garbage) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for name, h := range e.heaps {
		quiet := !h.growing && h.Size >= minGarbage
		h.growing = false
		if h.Dead != nil && (h.Size-h.buried >= busyGarbage || quiet && h.Size > h.buried) {
			if e.Write([]local.Op{{Key: h.Dead, End: h.To}}, false) != nil {
				return nil // Write has reported it
			}
			h.buried = h.Size
		}
		if !quiet {
			continue
		}
		// Compacting rewrites what is live in the span, so wait until that is the smaller part.
		if used, err := e.db.EstimateDiskUsage(h.From, h.To); err == nil && uint64(h.Size) >= used/2 {
			ripe = append(ripe, h.Garbage)
			delete(e.heaps, name)
		}
	}
	return ripe
}

func (e *engine) checkDisk() {
	usage, err := e.fs.GetDiskUsage(e.dir)
	if short := (disk.Usage{Free: usage.AvailBytes, Total: usage.TotalBytes}).Admit(0); err == nil && short != nil {
		e.backgroundError(short)
	} else if e.trouble.Swap(nil) != nil {
		e.log.Info("the shelf takes messages again")
	}
}
