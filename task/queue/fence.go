package queue

import (
	"context"
	"errors"

	"github.com/simdc/deviceflow/shelf"
)

// errTakenOver means that a later attempt has displaced this one.
var errTakenOver = errors.New("another replica has taken the task over")

// attemptRecord is the record of a fenced set that has the number of the last attempt to write there.
const attemptRecord = "attempt"

// A fencedWriter writes one of a task's sets for one attempt. Once a later attempt has written to that set, the
// writer changes nothing and returns errTakenOver. So a replica that was cut off cannot spoil its successor's work.
type fencedWriter struct {
	task     taskRecords
	set      string
	attempt  int
	revision uint64
}

// acquire reads the set and shuts earlier attempts out of it, as one step.
func (w *fencedWriter) acquire(ctx context.Context) (map[string][]byte, error) {
	for {
		records, revision, err := w.task.store.Records(ctx, w.task.setName(w.set), 0)
		if err != nil {
			return nil, err
		}
		if decodeNumber(records[attemptRecord]) > w.attempt {
			return nil, errTakenOver
		}
		w.revision = revision
		if w.attempt == 1 {
			return records, nil // There is nobody to shut out.
		}
		if err := w.swap(ctx, map[string][]byte{}); !errors.Is(err, shelf.ErrStale) {
			return records, err
		}
	}
}

// write makes changes to the set atomically. It adds the attempt's number to changes.
func (w *fencedWriter) write(ctx context.Context, changes map[string][]byte) error {
	for {
		if err := w.swap(ctx, changes); !errors.Is(err, shelf.ErrStale) {
			return err
		}
		if _, err := w.acquire(ctx); err != nil {
			return err
		}
	}
}

func (w *fencedWriter) swap(ctx context.Context, changes map[string][]byte) error {
	changes[attemptRecord] = encodeNumber(w.attempt)
	if err := w.task.store.Swap(ctx, w.task.setName(w.set), w.revision, changes); err != nil {
		return err
	}
	w.revision++
	return nil
}
