package embedded

import (
	"context"
	"sync"

	"github.com/simdc/deviceflow/shelf/internal/local"
)

// Left to itself, Pebble would keep delivered messages on the disk until enough new ones arrived to cause a compaction.
// So the engine keeps count of each shelf's garbage, and has it removed in one of two ways. A busy shelf gets a range
// deletion now and then, which lets Pebble drop whole files without reading them. An idle shelf also gets a compaction.
const (
	// minIdleGarbage is the least garbage, in bytes, that is worth a compaction.
	minIdleGarbage = 1 << 20
	// minBusyGarbage is the least garbage, in bytes, that is worth a range deletion on a busy shelf.
	minBusyGarbage = 64 << 20
)

// A garbageTable has the garbage of each shelf, by its From key.
type garbageTable struct {
	mu      sync.Mutex
	byShelf map[string]*shelfGarbage
}

type shelfGarbage struct {
	local.Garbage
	// rangeDeleted is how much of Size a range deletion covers already.
	rangeDeleted int64
	// busy says that the garbage has grown since reclaimSpace last ran.
	busy bool
}

// Reclaim implements [local.Engine]. It only records the garbage, for reclaimSpace.
func (e *engine) Reclaim(g local.Garbage) {
	e.garbage.mu.Lock()
	defer e.garbage.mu.Unlock()
	known := e.garbage.byShelf[string(g.From)]
	if known == nil {
		known = &shelfGarbage{}
		e.garbage.byShelf[string(g.From)] = known
	}
	g.Size += known.Size
	known.Garbage = g
	known.busy = true
}

// reclaimSpace gives the space of deleted messages back to the disk, where that is worth the work.
func (e *engine) reclaimSpace(ctx context.Context) {
	for _, g := range e.deleteDeadRanges() {
		if err := e.db.Compact(ctx, g.From, g.To, false); err != nil {
			e.failForNow(err)
			return
		}
	}
}

// deleteDeadRanges writes the range deletions that are due, and returns the garbage that is worth a compaction.
// It holds the table's mutex throughout, so that Reclaim cannot withdraw a dead span that is about to be deleted.
func (e *engine) deleteDeadRanges() (toCompact []local.Garbage) {
	e.garbage.mu.Lock()
	defer e.garbage.mu.Unlock()
	for from, g := range e.garbage.byShelf {
		idleWithGarbage := !g.busy && g.Size >= minIdleGarbage
		g.busy = false

		uncovered := g.Size - g.rangeDeleted
		deletionIsDue := uncovered >= minBusyGarbage || (idleWithGarbage && uncovered > 0)
		if g.DeadFrom != nil && deletionIsDue {
			if err := e.Write([]local.Op{{Key: g.DeadFrom, End: g.To}}, false); err != nil {
				return nil // Write has logged the error.
			}
			g.rangeDeleted = g.Size
		}
		if !idleWithGarbage {
			continue
		}
		// A compaction rewrites what is live in the span, so it waits until that is the smaller part.
		used, err := e.db.EstimateDiskUsage(g.From, g.To)
		if err == nil && uint64(g.Size) >= used/2 {
			toCompact = append(toCompact, g.Garbage)
			delete(e.garbage.byShelf, from)
		}
	}
	return toCompact
}
