package redis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

const (
	// chunkSize keeps each command short. It leaves room for Redis's own header within an
	// allocation of 512 KiB.
	chunkSize = 512<<10 - 64
	// unclaimedTTL is how long an object outlasts its last chunk, unless something makes it persistent.
	unclaimedTTL = 15 * time.Minute
	// countField has an object's number of chunks. It is written last, so only a whole object has it.
	countField = "chunks"
)

// chunkedStore implements [blob.Store]. Each object is a hash, whose fields 0, 1, 2 and so on are its chunks.
type chunkedStore struct {
	store *Store
	// prefix and an object's name make the object's key.
	prefix string
	// shelf is set if the objects are a flow's bodies. A body expires unless an append claims it. Blobs never expire.
	shelf *flowShelf
}

// Blobs implements [shelf.Store].
func (s *Store) Blobs() blob.Store { return chunkedStore{store: s, prefix: s.key("blob:")} }

// Bodies implements [shelf.Shelf].
func (s *flowShelf) Bodies() blob.Store {
	return chunkedStore{store: s.store, prefix: s.bodyPrefix(), shelf: s}
}

func (s *flowShelf) bodyPrefix() string { return s.keyPrefix + "body:" }

func (s *flowShelf) bodyKeys(origins []shelf.Origin) []string {
	var keys []string
	for _, origin := range origins {
		keys = append(keys, s.bodyPrefix()+origin.String())
	}
	return keys
}

func (c chunkedStore) Put(ctx context.Context, name string, r io.Reader, _ int64) (int64, error) {
	if c.shelf != nil {
		// An upload that its append would refuse is refused before it takes room in Redis.
		if _, err := c.shelf.durableMaster(ctx, c.store.lastConnected()); err != nil {
			return 0, err
		}
	}
	if err := c.Delete(ctx, name); err != nil {
		return 0, err
	}
	size, err := c.writeChunks(ctx, c.prefix+name, r)
	if err == nil && c.shelf == nil {
		err = c.store.translateError(c.store.client.Persist(ctx, c.prefix+name).Err())
	}
	if err != nil {
		return 0, errors.Join(err, c.Delete(ctx, name))
	}
	return size, nil
}

func (c chunkedStore) writeChunks(ctx context.Context, key string, r io.Reader) (size int64, err error) {
	var chunk bytes.Buffer
	for index := 0; ; index++ {
		chunk.Reset()
		if _, err := chunk.ReadFrom(io.LimitReader(r, chunkSize)); err != nil {
			return 0, err
		}
		if chunk.Len() == 0 {
			return size, c.addField(ctx, key, index, countField, index)
		}
		if err := c.addField(ctx, key, index, strconv.Itoa(index), chunk.Bytes()); err != nil {
			return 0, err
		}
		size += int64(chunk.Len())
	}
}

// addField adds a field to an object, and checks that the object still has the given number of earlier fields.
func (c chunkedStore) addField(ctx context.Context, key string, earlier int, field string, value any) error {
	set := c.setBodyField
	if c.shelf == nil {
		set = c.setBlobField
	}
	fields, err := set(ctx, key, field, value)
	if err != nil {
		return err
	}
	if fields != int64(earlier+1) {
		return errors.New("redis lost part of a body while it was being written")
	}
	return nil
}

// setBodyField returns the object's number of fields. A full Redis refuses it, as it refuses the body's message.
func (c chunkedStore) setBodyField(ctx context.Context, key, field string, value any) (int64, error) {
	pipeline := c.store.client.TxPipeline()
	set := pipeline.HSet(ctx, key, field, value)
	pipeline.Expire(ctx, key, unclaimedTTL)
	fields := pipeline.HLen(ctx, key)
	if _, err := pipeline.Exec(ctx); err != nil {
		return 0, c.store.translateError(errors.Join(set.Err(), err))
	}
	return fields.Val(), nil
}

// setBlobField is setBodyField for a blob. Like a record, a blob is written even to a full Redis,
// so that a backlog of messages does not fail the tasks that are running.
func (c chunkedStore) setBlobField(ctx context.Context, key, field string, value any) (int64, error) {
	return c.store.run(ctx, storeScript, []string{key}, "add_blob_field", field, value, int(unclaimedTTL.Seconds())).Int64()
}

func (c chunkedStore) Delete(ctx context.Context, name string) error {
	return c.store.client.Unlink(ctx, c.prefix+name).Err()
}

func (c chunkedStore) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	getField := func(field string) *redis.StringCmd { return c.store.client.HGet(ctx, c.prefix+name, field) }
	count, err := getField(countField).Int()
	if errors.Is(err, redis.Nil) {
		return nil, 0, fmt.Errorf("%w: Redis has no %s", blob.ErrNoObject, name)
	}
	if err != nil {
		return nil, 0, err
	}
	return io.NopCloser(&chunkReader{getField: getField, count: count}), blob.UnknownSize, nil
}

// A chunkReader reads an object from Redis, one chunk at a time.
type chunkReader struct {
	getField func(name string) *redis.StringCmd
	// next is the number of the chunk to fetch next, and count how many chunks there are.
	next, count int
	chunk       strings.Reader
}

func (r *chunkReader) Read(p []byte) (int, error) {
	if r.chunk.Len() == 0 && r.next < r.count {
		chunk, err := r.getField(strconv.Itoa(r.next)).Result()
		if err != nil {
			return 0, fmt.Errorf("read a body from Redis: %v", err) //nolint:errorlint // Redis's EOF must not pass for the body's.
		}
		r.chunk.Reset(chunk)
		r.next++
	}
	return r.chunk.Read(p)
}
