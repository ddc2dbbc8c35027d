package embedded

import (
	"context"
	"errors"
	"time"

	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

const (
	// A busy store takes a checkpoint at least this often, which bounds what a start must replay.
	checkpointInterval = 5 * time.Second
	// idleTime is how long a store must go without writes to count as idle.
	idleTime = time.Second
	// censusShare holds the time spent on censuses to one part in so many.
	censusShare = 50
	// A segment is sparse if less than one part in sparseShare is live. What is left in it is relocated after
	// sparseTime, in which a shelf that is being delivered would have emptied it anyway.
	sparseShare = 3
	sparseTime  = 5 * time.Second
	// minCompaction is the least number of deleted keys that is worth a compaction of an idle index.
	minCompaction = 10_000
)

// A collector gives the space of deleted messages back to the disk, and takes the checkpoints.
//
// Nothing counts references as they come and go. The collector takes a census of the index, and deletes each segment
// to which nothing refers. So no mistake in a count can delete a message, and no crash can leak a segment.
type collector struct {
	engine *engine
	// writes is the engine's count of writes, which last changed at lastWrite.
	writes    uint64
	lastWrite time.Time
	// checkpointed is the count of writes at the last checkpoint.
	checkpointed   uint64
	lastCheckpoint time.Time
	// counted is the state of the engine at the last census, and nextCensus the earliest time for another.
	counted    censusState
	nextCensus time.Time
	// compacted is the engine's count of deletions at the last compaction of the index, and keys the size of the index.
	compacted uint64
	keys      uint64
	// sparseSince says since when each sparse segment has been sparse.
	sparseSince map[uint64]time.Time
}

// A censusState changes whenever a census might find more to free.
type censusState struct{ deletions, head uint64 }

func newCollector(e *engine) *collector {
	now := time.Now()
	return &collector{engine: e, lastWrite: now, lastCheckpoint: now}
}

// step does what is due at the time now.
func (c *collector) step(ctx context.Context, now time.Time) {
	if c.engine.health.permanent() != nil {
		return
	}
	if err := c.collect(ctx, now); err != nil && ctx.Err() == nil {
		c.engine.health.failForNow(err)
	}
}

func (c *collector) collect(ctx context.Context, now time.Time) error {
	e := c.engine
	e.writeMu.Lock()
	writes, deletions := e.writes, e.deletions
	e.writeMu.Unlock()
	if writes != c.writes {
		c.writes = writes
		c.lastWrite = now
	}
	idle := now.Sub(c.lastWrite) >= idleTime
	shortOfRoom := e.health.check() != nil

	if idle && !shortOfRoom {
		if err := e.log.Shrink(); err != nil {
			return err
		}
	}
	state := censusState{deletions: deletions, head: e.log.Head()}
	mayFreeMore := state != c.counted || c.relocationIsDue(now)
	if mayFreeMore && (shortOfRoom || !now.Before(c.nextCensus)) {
		if err := c.freeSegments(ctx, now); err != nil {
			return err
		}
		c.counted = state
	}
	if writes != c.checkpointed && (idle || now.Sub(c.lastCheckpoint) >= checkpointInterval) {
		if err := c.checkpoint(now); err != nil {
			return err
		}
	}
	// Left to itself, Pebble would keep deleted keys until enough new ones had come to cause a compaction.
	if idle && !shortOfRoom && deletions-c.compacted >= max(minCompaction, c.keys) {
		c.compacted = deletions
		return e.db.Compact(ctx, local.AllKeys().From, local.AllKeys().To, false)
	}
	return nil
}

func (c *collector) checkpoint(now time.Time) error {
	c.checkpointed = c.writes
	c.lastCheckpoint = now
	return c.engine.checkpoint()
}

func (c *collector) relocationIsDue(now time.Time) bool {
	for _, since := range c.sparseSince {
		if now.Sub(since) >= sparseTime {
			return true
		}
	}
	return false
}

// freeSegments takes a census, deletes the dead segments, and empties those that have been sparse for a while.
func (c *collector) freeSegments(ctx context.Context, now time.Time) error {
	e := c.engine
	full, err := e.fullSegments()
	damage := e.view.damage.snapshot()
	if err != nil || len(full)+len(damage) == 0 {
		return err
	}
	began := time.Now()
	usage, err := e.view.takeCensus(ctx, damage)
	if err != nil {
		return err
	}
	c.keys = usage.keys
	c.nextCensus = now.Add(censusShare * time.Since(began))
	for number, span := range damage {
		if !usage.affected[number] {
			e.view.damage.forget(number, span)
		}
	}

	var dead []uint64
	toEmpty := map[uint64]bool{}
	room := e.roomToRelocate()
	sparseSince := map[uint64]time.Time{}
	for _, number := range full {
		live := usage.liveBytes[number]
		since, wasSparse := c.sparseSince[number]
		switch {
		case live == 0:
			dead = append(dead, number)
		case usage.affected[number] || live*sparseShare >= e.sizeOf(number):
			continue
		case !wasSparse:
			sparseSince[number] = now
		case now.Sub(since) < sparseTime || (live > room && len(toEmpty) > 0):
			sparseSince[number] = since
		default:
			toEmpty[number] = true
			room -= live
		}
	}
	c.sparseSince = sparseSince
	return errors.Join(c.deleteSegments(dead, now), e.relocate(ctx, toEmpty))
}

// deleteSegments deletes segments to which the index no longer refers.
func (c *collector) deleteSegments(numbers []uint64, now time.Time) error {
	if len(numbers) == 0 {
		return nil
	}
	// After a checkpoint, no replay needs the segments, and no crash can bring back a key that refers to them.
	if err := c.checkpoint(now); err != nil {
		return err
	}
	e := c.engine
	e.reading.Lock()
	e.reading.Unlock() //nolint:staticcheck // Taking the lock has waited out the reads that began before the census.
	for _, number := range numbers {
		if err := e.location.fs.Remove(e.view.segments.FileName(number)); err != nil {
			return err
		}
	}
	return nil
}

// fullSegments returns the segments before the head. When it returns, the index has all that has been written to them.
func (e *engine) fullSegments() (full []uint64, _ error) {
	e.writeMu.Lock()
	head := e.log.Head()
	e.writeMu.Unlock()
	numbers, err := e.view.segments.List()
	if err != nil {
		return nil, err
	}
	for _, number := range numbers {
		if number < head {
			full = append(full, number)
		}
	}
	return full, e.catchUp()
}

// sizeOf returns the size of a segment's file, or zero if that cannot be found out.
func (e *engine) sizeOf(number uint64) int64 {
	info, err := e.location.fs.Stat(e.view.segments.FileName(number))
	if err != nil {
		return 0
	}
	return info.Size()
}

// A census says how the index uses the segments.
type census struct {
	keys uint64
	// liveBytes says for each segment that is in use how much it would take to write its live contents again.
	liveBytes map[uint64]int64
	// affected has the segments in whose damaged span something is live.
	affected map[uint64]bool
}

func (v view) takeCensus(ctx context.Context, damage map[uint64]damagedSpan) (census, error) {
	c := census{liveBytes: map[uint64]int64{}, affected: map[uint64]bool{}}
	err := v.scanReferences(local.AllKeys(), func(r *reference) bool {
		c.keys++
		if size := r.extent.Size(); size > 0 {
			number := r.extent.Segment
			c.liveBytes[number] += size + int64(len(r.key)+len(r.value)+segment.MaxEncodedSize(len(r.extent.Parts)))
			if span, damaged := damage[number]; damaged && span.overlaps(r.extent) {
				c.affected[number] = true
			}
		}
		return ctx.Err() == nil
	})
	return c, errors.Join(err, ctx.Err())
}
