package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/task/runner"
)

// These are the records of a task's checkpoint set. The view set has the first two as well.
const (
	roundRecord  = "round"
	resultRecord = "result"
	// crashesRecord has the task's count of crashes at the time of the checkpoint.
	crashesRecord = "crashes"
	// modelBlobRecord has the name of the blob that holds the model.
	modelBlobRecord = "model_blob"
	// inlineModelRecord is where format 1 kept the model itself.
	inlineModelRecord = "model"
	// reservedPrefix, followed by a blob's name, is a record for each model blob that may exist.
	// Its value is the number of the attempt that reserved the name.
	reservedPrefix = "reserved/"
)

// A storedCheckpoint is the records of a task's checkpoint set.
type storedCheckpoint map[string][]byte

func (c storedCheckpoint) round() int        { return decodeNumber(c[roundRecord]) }
func (c storedCheckpoint) crashes() int      { return decodeNumber(c[crashesRecord]) }
func (c storedCheckpoint) modelBlob() string { return string(c[modelBlobRecord]) }

func (c storedCheckpoint) result() (*runner.Result, error) {
	return decodeOptional[runner.Result](c[resultRecord])
}

// reservedBlobs returns the names of all model blobs that may exist, including the checkpoint's own.
func (c storedCheckpoint) reservedBlobs() (names []string) {
	for record := range c {
		if name, found := strings.CutPrefix(record, reservedPrefix); found {
			names = append(names, name)
		}
	}
	return names
}

func (t taskRecords) checkpoint(ctx context.Context) (storedCheckpoint, error) {
	return t.read(ctx, checkpointSet)
}

// copyModel writes a checkpoint's model to w.
func (t taskRecords) copyModel(ctx context.Context, w io.Writer, c storedCheckpoint) error {
	if c.modelBlob() != "" {
		return t.copyBlob(ctx, w, c.modelBlob())
	}
	_, err := w.Write(c[inlineModelRecord])
	return err
}

// latestModel returns the model of the task's last checkpoint, or nil if there is none.
//
// The next checkpoint deletes that model's blob, even while it is being read. So the model is read whole, and a read
// that fails begins again with the newer one. A stream to a slow client could not do that.
func (t taskRecords) latestModel(ctx context.Context) ([]byte, error) {
	var failedBlob string
	var failure error
	for {
		c, err := t.checkpoint(ctx)
		if err != nil {
			return nil, err
		}
		if c.modelBlob() == "" {
			return c[inlineModelRecord], nil
		}
		if c.modelBlob() == failedBlob {
			return nil, failure
		}
		model, err := t.readModel(ctx, c.modelBlob())
		if err == nil {
			return model, nil
		}
		failedBlob, failure = c.modelBlob(), err
	}
}

// readModel reads the model in a blob, and not the state that may follow it.
func (t taskRecords) readModel(ctx context.Context, name string) ([]byte, error) {
	stored, _, err := t.store.Blobs().Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	model, err := runner.StoredModel(stored)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(model)
}

// A checkpointWriter stores one attempt's checkpoints. Each takes four steps:
//
//  1. A record reserves a new name for the model, so that the blob can be found after a crash.
//  2. The model is written to the blob of that name. No name is written twice.
//  3. One fenced write points the checkpoint at the blob. That write is also step 1 of the next checkpoint.
//  4. The blob of the checkpoint before is deleted.
//
// A displaced attempt fails at step 3, and so has touched only a blob of its own.
type checkpointWriter struct {
	fencedWriter

	// Each of these fields is the name of a model blob, or empty.
	current string // The last checkpoint that is known to be stored has this model.
	// reserved is a name that has been reserved, and under which nothing has been written.
	reserved string
	// written names the last blob that was written, whether or not its checkpoint was then stored.
	written string
	// deleted names a blob that has been deleted. The next write ends its reservation.
	deleted string
}

// takeOver shuts earlier attempts out, deletes the unused models that they left, and returns their last checkpoint.
func (w *checkpointWriter) takeOver(ctx context.Context) (storedCheckpoint, error) {
	records, err := w.acquire(ctx)
	if err != nil {
		return nil, err
	}
	c := storedCheckpoint(records)
	w.current = c.modelBlob()
	for _, name := range c.reservedBlobs() {
		if name != w.current {
			// The name stays reserved, since a displaced attempt may yet write the blob.
			// So the task's removal deletes the blob again, and makes up for a failure here.
			_ = w.task.store.Blobs().Delete(ctx, name)
		}
	}
	return c, nil
}

// save stores a checkpoint, together with the task's present count of crashes.
func (w *checkpointWriter) save(ctx context.Context, c Checkpoint, crashes int) error {
	result, err := encodeOptional(c.Result)
	if err != nil {
		return err
	}
	if err := w.writeModel(ctx, c.ModelFile); err != nil {
		return err
	}

	changes := map[string][]byte{
		roundRecord:       encodeNumber(c.Round),
		crashesRecord:     encodeNumber(crashes),
		resultRecord:      result,
		modelBlobRecord:   []byte(w.written),
		inlineModelRecord: nil,
		// The reservation is repeated, in case the task was removed while this replica was cut off.
		reservedPrefix + w.written: encodeNumber(w.attempt),
	}
	if w.deleted != "" {
		changes[reservedPrefix+w.deleted] = nil
	}
	if err := w.writeAndReserve(ctx, changes); err != nil {
		if errors.Is(err, errTakenOver) {
			w.discardWritten(ctx)
		}
		return err
	}

	replaced := w.current
	w.current = w.written
	if replaced == "" {
		return nil
	}
	// If this fails, the name stays reserved for the next attempt or the task's removal to delete.
	if err := w.task.store.Blobs().Delete(ctx, replaced); err == nil {
		w.deleted = replaced
	}
	return nil
}

// writeModel streams a file to a blob that has a new name, and sets w.written.
func (w *checkpointWriter) writeModel(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if w.reserved == "" {
		if err := w.writeAndReserve(ctx, map[string][]byte{}); err != nil {
			return err
		}
	}
	w.written = w.reserved
	w.reserved = ""
	_, err = w.task.store.Blobs().Put(ctx, w.written, file, blob.UnknownSize)
	return err
}

// writeAndReserve makes changes to the checkpoint set, and reserves a name for the next model in the same write.
func (w *checkpointWriter) writeAndReserve(ctx context.Context, changes map[string][]byte) error {
	name := w.task.blobName("model-" + rand.Text())
	changes[reservedPrefix+name] = encodeNumber(w.attempt)
	if err := w.write(ctx, changes); err != nil {
		return err
	}
	w.reserved = name
	return nil
}

// discardWritten deletes the last blob that the attempt wrote, once the attempt has been displaced or its task removed.
// It spares a blob that the checkpoint names: a write can succeed although its answer is lost.
func (w *checkpointWriter) discardWritten(ctx context.Context) {
	if w.written == "" {
		return
	}
	if c, err := w.task.checkpoint(ctx); err == nil && c.modelBlob() != w.written {
		_ = w.task.store.Blobs().Delete(ctx, w.written) // While the task exists, the name stays reserved.
	}
}
