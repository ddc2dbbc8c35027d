package embedded

import (
	"context"
	"errors"
	"slices"

	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// relocationBatch is about how many bytes are relocated in one write.
const relocationBatch = 1 << 20

// relocate copies all that is live in some segments to the end of the log, so that a few messages which must wait
// long do not keep those segments. Only the collector calls it, so no segment is deleted meanwhile.
func (e *engine) relocate(ctx context.Context, segments map[uint64]bool) error {
	if len(segments) == 0 {
		return nil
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
