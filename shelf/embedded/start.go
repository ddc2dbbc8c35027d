package embedded

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// startEngine brings the index up to date, and starts a log after the last whole frame.
func (l location) startEngine(f findings) (_ *engine, err error) {
	e := &engine{location: l, health: health{log: l.log}, markErr: f.markErr}
	mark, err := l.prepareSegments(f)
	if err != nil {
		return nil, err
	}
	if f.markErr != nil {
		l.log.Error("a file of the shelf is damaged, and has been made again; the shelf cannot tell whether it lost its last writes too",
			"error", f.markErr)
	}

	options := l.indexOptions()
	options.FS = indexFS{FS: l.fs, engine: e}
	options.EventListener.BackgroundError = e.health.failForNow
	options.EventListener.DataCorruption = func(info pebble.DataCorruptionInfo) {
		_ = e.health.failForGood(needsRepair("its index file %s is damaged (%w)", info.Path, info.Details))
	}
	if e.db, err = pebble.Open(l.path(indexName), options); err != nil {
		return nil, err
	}
	e.view = view{index: e.db, segments: l.segments(), damage: newDamageTable(l.log)}
	logOptions := segment.Options{
		MinSegment: l.minSegment,
		MaxSegment: l.segmentLimit(),
		Retry:      e.health.retry,
		Failed:     e.health.failForGood,
	}
	if e.log, err = segment.Open(l.segments(), mark, logOptions); err != nil {
		return nil, errors.Join(err, e.db.Close())
	}
	e.health.started.Store(true)

	e.unapplied = f.changes
	err = e.db.Set([]byte(formatKey), binary.BigEndian.AppendUint64(nil, storeFormat), pebble.NoSync)
	if err == nil {
		err = e.checkpoint()
	}
	if err != nil {
		return nil, errors.Join(err, e.db.Close(), e.log.Close())
	}
	return e, nil
}

// prepareSegments makes the replayed frames durable, deletes the segments after them, and writes a mark that covers them.
func (l location) prepareSegments(f findings) (segment.Mark, error) {
	segments := l.segments()
	for _, dir := range []string{segments.Path, l.path(indexName)} {
		if err := l.fs.MkdirAll(dir, 0o700); err != nil {
			return segment.Mark{}, err
		}
	}
	numbers, err := segments.List()
	if err != nil {
		return segment.Mark{}, err
	}
	mark := segment.Mark{Synced: max(f.next.Sequence, 1) - 1, Segment: max(f.mark.Segment, f.next.Segment), Checkpoint: f.mark.Checkpoint}
	for _, number := range numbers {
		if number >= f.from.Segment && number <= f.next.Segment && len(f.changes) > 0 {
			if err := segments.Sync(number); err != nil {
				return mark, err
			}
		}
		if number <= f.lastSegment() {
			mark.Segment = max(mark.Segment, number)
		}
	}
	// This comes first because it frees the spare segment, whose room a nearly full disk needs.
	if err := segments.DeleteAfter(mark.Segment); err != nil {
		return mark, err
	}
	if err := segments.WriteMark(mark); err != nil {
		return mark, err
	}
	return mark, segment.SyncDir(l.fs, l.dir)
}

// segmentLimit returns the size of the largest segment, which is less than usual on a small disk.
func (l location) segmentLimit() int64 {
	const leastSegmentsOnDisk = 32
	limit := l.maxSegment
	if usage, err := l.fs.GetDiskUsage(l.dir); err == nil {
		for limit > l.minSegment && uint64(limit)*leastSegmentsOnDisk > usage.TotalBytes {
			limit /= 2
		}
	}
	return limit
}
