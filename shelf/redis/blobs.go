package redis

import (
	"context"
	"errors"
	"io"

	"github.com/simdc/deviceflow/shelf/blob"
)

// blobStore implements [blob.Store] for the values that belong to no message. They are always chunks in Redis.
type blobStore struct{ store *Store }

// Blobs implements [shelf.Store].
func (s *Store) Blobs() blob.Store { return blobStore{s} }

func (b blobStore) key(name string) string { return b.store.key("blob:" + name) }

func (b blobStore) Put(ctx context.Context, name string, r io.Reader, _ int64) (int64, error) {
	if err := b.Delete(ctx, name); err != nil {
		return 0, err
	}
	data := &summingReader{reader: r, blockSize: chunkSize}
	if err := b.write(ctx, b.key(name), data); err != nil {
		return 0, errors.Join(err, b.Delete(ctx, name))
	}
	return data.size, nil
}

func (b blobStore) write(ctx context.Context, key string, data *summingReader) error {
	// Like a record, a blob is written even to a full Redis, so that a backlog of messages does not fail the running tasks.
	set := fieldSetter(func(field string, value any) (int64, error) {
		return b.store.run(ctx, storeScript, []string{key}, "add_blob_field", field, value, int(unclaimedTTL.Seconds())).Int64()
	})
	chunks, err := writeChunks(data, set)
	if err != nil {
		return err
	}
	if err := set.add(chunks, sumsField, data.sums()); err != nil {
		return err
	}
	if err := set.add(chunks+1, countField, chunks); err != nil {
		return err
	}
	return b.store.translateError(b.store.client.Persist(ctx, key).Err())
}

func (b blobStore) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	return b.store.openValue(ctx, b.key(name))
}

func (b blobStore) Delete(ctx context.Context, name string) error {
	return b.store.client.Unlink(ctx, b.key(name)).Err()
}
