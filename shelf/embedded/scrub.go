package embedded

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

const (
	scrubBatch = 1 << 20
	// eagerBatches is how many batches are verified at full speed. After those, each batch is followed by scrubPause,
	// which leaves the disk to the flows.
	eagerBatches = 128
	scrubPause   = 50 * time.Millisecond
)

// scrub looks for missing segments, and then reads all that the store has, so that damage is reported before a message
// is due. It calls started when it has finished, or when only the slow part is left.
func (e *engine) scrub(ctx context.Context, started func()) {
	defer started()
	if err := errors.Join(e.findMissingSegments(ctx), e.verifyParts(ctx, started)); err != nil && ctx.Err() == nil {
		e.location.log.Error("cannot verify the shelf's files", "error", err)
	}
}

func (e *engine) findMissingSegments(ctx context.Context) error {
	e.reading.RLock()
	defer e.reading.RUnlock()
	usage, err := e.view.takeCensus(ctx, nil)
	if err != nil {
		return err
	}
	for number := range usage.liveBytes {
		if err := e.view.segments.CheckEnd(number); errors.Is(err, segment.ErrDamaged) {
			e.view.damage.addSegment(number, err)
		}
	}
	return nil
}

func (e *engine) verifyParts(ctx context.Context, slowingDown func()) error {
	keys := local.AllKeys()
	var buffer []byte
	for batch := 1; ctx.Err() == nil; batch++ {
		items, more, err := e.Load([]local.Range{keys}, scrubBatch, buffer)
		if err != nil || !more {
			return err
		}
		keys.From = slices.Concat(items[len(items)-1].Key, []byte{0})
		if buffer == nil {
			buffer = disk.AlignedBuffer(2 * scrubBatch)
		}
		if batch >= eagerBatches {
			slowingDown()
			time.Sleep(scrubPause)
		}
	}
	return nil
}
