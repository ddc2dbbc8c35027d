package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/task/archive"
)

// A task has sets of records of its own. They are apart because they are read at different times.
const (
	// sourceSet has the task file.
	sourceSet = "source"
	// checkpointSet has what the next attempt starts from.
	checkpointSet = "checkpoint"
	// viewSet has what users look at: the result, the progress and the log.
	viewSet = "view"
)

// pieceSet names the set in which format 1 kept one piece of the archive of a task's files.
func pieceSet(index int) string { return "files/" + strconv.Itoa(index) }

// taskRecords reads and writes what is stored under one task's key: its sets of records, and the blobs that they name.
// Blobs cannot be listed, so a record names each blob from before it is written until after it is deleted.
type taskRecords struct {
	store Store
	key   string
}

func (m *Manager) recordsOf(key string) taskRecords { return taskRecords{store: m.store, key: key} }

func (t taskRecords) setName(set string) string   { return "task/" + t.key + "/" + set }
func (t taskRecords) blobName(part string) string { return "task-" + t.key + "-" + part }

func (t taskRecords) read(ctx context.Context, set string) (map[string][]byte, error) {
	records, _, err := t.store.Records(ctx, t.setName(set), 0)
	return records, err
}

// A storedSource is a task file in the store. If files were uploaded with it, Dir is a folder among them.
type storedSource struct {
	Source
	// FilesBlob names the zip archive of the uploaded files, if there are any.
	FilesBlob string `json:"files_blob,omitempty"`
	// Pieces is the number of sets over which format 1 spread that archive.
	Pieces int `json:"pieces,omitempty"`
}

func (s storedSource) hasFiles() bool { return s.FilesBlob != "" || s.Pieces > 0 }

// create stores a new task's file, and the files that were uploaded with it.
func (t taskRecords) create(ctx context.Context, s Submission) error {
	source := storedSource{Source: s.Source}
	if s.Uploaded != nil {
		source.Dir = s.Uploaded.Dir
		source.FilesBlob = t.blobName("files")
	}
	data, err := json.Marshal(source)
	if err != nil {
		return err
	}
	if err := t.store.Swap(ctx, t.setName(sourceSet), 0, map[string][]byte{"source": data}); err != nil {
		return err
	}
	if s.Uploaded == nil {
		return nil
	}

	reader, writer := io.Pipe()
	var zipping sync.WaitGroup
	zipping.Go(func() { writer.CloseWithError(s.Uploaded.WriteZip(writer)) })
	_, err = t.store.Blobs().Put(ctx, source.FilesBlob, reader, blob.UnknownSize)
	reader.Close() // This ends the goroutine if Put has failed.
	zipping.Wait()
	return err
}

// source returns the task's file, which is zero if none is stored.
func (t taskRecords) source(ctx context.Context) (storedSource, error) {
	var s storedSource
	records, err := t.read(ctx, sourceSet)
	if err != nil || records["source"] == nil {
		return s, err
	}
	err = json.Unmarshal(records["source"], &s)
	return s, err
}

// unpackFiles unpacks the task's uploaded files in a scratch folder, and returns the task's own folder among them.
func (t taskRecords) unpackFiles(ctx context.Context, s storedSource, scratch string) (string, error) {
	zipFile := filepath.Join(scratch, "files.zip") // A zip archive cannot be read as a stream.
	defer os.Remove(zipFile)
	if err := writeFile(zipFile, func(w io.Writer) error { return t.copyArchive(ctx, w, s) }); err != nil {
		return "", retryableError{fmt.Errorf("read the task's files: %w", err)}
	}
	root := filepath.Join(scratch, "files")
	return filepath.Join(root, s.Dir), archive.Unpack(zipFile, root, s.Dir)
}

// copyArchive writes the zip archive of the task's uploaded files to w.
func (t taskRecords) copyArchive(ctx context.Context, w io.Writer, s storedSource) error {
	if s.FilesBlob != "" {
		return t.copyBlob(ctx, w, s.FilesBlob)
	}
	for i := range s.Pieces {
		records, err := t.read(ctx, pieceSet(i))
		if err != nil {
			return err
		}
		if _, err := w.Write(records["piece"]); err != nil {
			return err
		}
	}
	return nil
}

func (t taskRecords) copyBlob(ctx context.Context, w io.Writer, name string) error {
	object, _, err := t.store.Blobs().Open(ctx, name)
	if err != nil {
		return err
	}
	defer object.Close()
	_, err = io.Copy(w, object)
	return err
}

// writeFile creates a file, and has fill write its content.
func writeFile(path string, fill func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	err = fill(file)
	return errors.Join(err, file.Close())
}

// deleteAll deletes all that is stored under the task's key. It deletes each thing before the record that names it,
// so it can be repeated after a failure.
func (t taskRecords) deleteAll(ctx context.Context) error {
	source, err := t.source(ctx)
	if err != nil {
		return err
	}
	checkpoint, err := t.checkpoint(ctx)
	if err != nil {
		return err
	}

	blobs := checkpoint.reservedBlobs()
	if source.FilesBlob != "" {
		blobs = append(blobs, source.FilesBlob)
	}
	for _, name := range blobs {
		if err := t.store.Blobs().Delete(ctx, name); err != nil {
			return err
		}
	}

	sets := []string{checkpointSet, viewSet}
	for i := range source.Pieces {
		sets = append(sets, pieceSet(i))
	}
	sets = append(sets, sourceSet)
	for _, set := range sets {
		if err := t.store.DeleteSet(ctx, t.setName(set)); err != nil {
			return err
		}
	}
	return nil
}

// encodeNumber returns the value of a record that holds a number.
func encodeNumber(n int) []byte { return []byte(strconv.Itoa(n)) }

// decodeNumber reads a record that holds a number. An absent record is zero.
func decodeNumber(value []byte) int {
	n, _ := strconv.Atoi(string(value))
	return n
}

// decodeOptional reads a record that holds JSON. An absent record is nil.
func decodeOptional[T any](value []byte) (*T, error) {
	if len(value) == 0 {
		return nil, nil
	}
	var decoded *T
	err := json.Unmarshal(value, &decoded)
	return decoded, err
}

// encodeOptional returns the value of a record that holds JSON. Nil deletes the record.
func encodeOptional[T any](value *T) ([]byte, error) {
	if value == nil {
		return nil, nil
	}
	return json.Marshal(value)
}
