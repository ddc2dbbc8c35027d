package shelftest

import (
	"testing"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/blob/blobtest"
)

// Blobs checks the blob store that [shelf.Store.Blobs] returns.
func Blobs(t *testing.T, newPlace func(*testing.T) Place) {
	run(t, newPlace, "they are a blob store", testBlobsAsBlobStore)
	run(t, newPlace, "they outlast a close", testBlobsOutlastReopening)
}

func testBlobsAsBlobStore(f *fixture) { blobtest.Run(f.T, f.store.Blobs()) }

// A store removes the bodies that no message claims. No message claims a blob, and it must stay all the same.
func testBlobsOutlastReopening(f *fixture) {
	f.skipUnlessLasting()
	const kept, deleted = "tasks/1/kept", "tasks/1/deleted"
	f.ok(blob.Write(f.Context(), f.store.Blobs(), kept, []byte("a checkpoint")))
	f.ok(blob.Write(f.Context(), f.store.Blobs(), deleted, []byte("an upload")))
	f.ok(f.store.Blobs().Delete(f.Context(), deleted))

	f.reopen()
	data, err := blob.Read(f.Context(), f.store.Blobs(), kept, 1<<10)
	f.ok(err)
	f.equal("the blob", string(data), "a checkpoint")
	_, err = blob.Read(f.Context(), f.store.Blobs(), deleted, 1<<10)
	f.fails(err, blob.ErrNoObject)
}
