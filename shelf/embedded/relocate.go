package embedded

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// relocationBatch is about how many bytes are relocated in one write.
const relocationBatch = 1 << 20

// roomToRelocate returns how many bytes one relocation may copy. A relocation goes by keys, so it may empty no segment until
// it ends. If it filled the disk before then, no space would come back, and no delivery could be recorded.
func (e *engine) roomToRelocate() int64 {
	const shareOfFreeSpace = 4
	usage, err := e.location.fs.GetDiskUsage(e.location.dir)
	if err != nil {
		return math.MaxInt64
	}
	return int64(usage.AvailBytes / shareOfFreeSpace)
}

// relocate copies all that is live in some segments to the end of the log, so that a few messages which must wait
// long do not keep those segments. Only the collector calls it, so no segment is deleted meanwhile.
func (e *engine) relocate(ctx context.Context, segments map[uint64]bool) error {
	if len(segments) == 0 {
		return nil
	}
	if err := e.log.Sync(); err != nil { // A frame that still waits for the disk would look damaged.
		return err
	}
	var (
		batch    []reference
		size     int
		batchErr error
	)
	err := e.view.scanReferences(local.AllKeys(), func(r *reference) bool {
		if segments[r.extent.Segment] && r.extent.Size() > 0 {
			batch = append(batch, r.clone())
			size += r.readCost()
		}
		if size >= relocationBatch {
			batchErr = e.relocateBatch(batch)
			batch = nil
			size = 0
		}
		return batchErr == nil && ctx.Err() == nil
	})
	if err := errors.Join(err, batchErr, ctx.Err()); err != nil {
		return err
	}
	return e.relocateBatch(batch)
}

func (e *engine) relocateBatch(references []reference) error {
	items, err := e.view.read(references, nil)
	if err != nil {
		return err
	}
	pending, err := e.rewrite(references, items)
	if err != nil {
		return err
	}
	return pending.Sync()
}

// rewrite writes items again, unless they are damaged or no longer have the extents from which they were read.
func (e *engine) rewrite(references []reference, items []local.Item) (local.Pending, error) {
	e.writeMu.Lock()
	defer e.writeMu.Unlock()
	isDamaged := func(p local.Part) bool { return errors.Is(p.Err, segment.ErrDamaged) }
	var ops []local.Op
	for i, r := range references {
		current, err := e.extentOf(r.key)
		if err != nil {
			return nil, err
		}
		if current.Address == r.extent.Address && !slices.ContainsFunc(items[i].Parts, isDamaged) {
			ops = append(ops, items[i].Op())
		}
	}
	e.deletions++ // The old copies are garbage now.
	return e.write(ops)
}
