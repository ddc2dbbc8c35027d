package redis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// A large value in Redis is a hash, whose fields 0, 1, 2 and so on are its chunks.
const (
	// chunkSize keeps each command short. It leaves room for Redis's own header within an
	// allocation of 512 KiB.
	chunkSize = 512<<10 - 64
	// unclaimedTTL is how long a value outlasts its last write, unless something makes it persistent.
	unclaimedTTL = 15 * time.Minute
	// countField has a value's number of chunks. It is written last, so only a whole value has it.
	countField = "chunks"
	// sumsField has the sums of a value's blocks. A value of format 1 has none.
	sumsField = "sums"
	// fileField names the file of a body that has no chunks.
	fileField = "file"
	// generationField has the shelf's generation at a body's upload. A body of format 1 has none.
	generationField = "generation"
)

// A fieldSetter sets one field of a hash, and returns how many fields the hash then has.
type fieldSetter func(field string, value any) (int64, error)

// add adds a field to a value, and checks that the value still has the given number of earlier fields.
func (set fieldSetter) add(earlier int, field string, value any) error {
	fields, err := set(field, value)
	if err == nil && fields != int64(earlier+1) {
		return errors.New("redis lost part of a body while it was being written")
	}
	return err
}

// writeChunks stores all that r yields, and returns the number of chunks.
func writeChunks(r io.Reader, set fieldSetter) (int, error) {
	var chunk bytes.Buffer
	for index := 0; ; index++ {
		chunk.Reset()
		if _, err := chunk.ReadFrom(io.LimitReader(r, chunkSize)); err != nil || chunk.Len() == 0 {
			return index, err
		}
		if err := set.add(index, strconv.Itoa(index), chunk.Bytes()); err != nil {
			return 0, err
		}
	}
}

// openValue opens the body or the blob under a key, wherever its bytes are.
func (s *Store) openValue(ctx context.Context, key string) (io.ReadCloser, int64, error) {
	fields, err := s.do(ctx, &call{args: []any{"hmget", key, countField, sumsField, fileField, generationField}}).Slice()
	if errors.Is(err, shelf.ErrDamaged) {
		return nil, 0, fmt.Errorf("%w: the key %s in Redis has the wrong type", blob.ErrNoObject, key)
	}
	if err != nil {
		return nil, 0, err
	}
	countText, _ := fields[0].(string)
	sums, hasSums := fields[1].(string)
	if file, hasFile := fields[2].(string); hasFile {
		return s.external.openFile(ctx, file, []byte(sums))
	}
	count, err := strconv.Atoi(countText)
	if err != nil {
		return nil, 0, fmt.Errorf("%w: Redis has no %s", blob.ErrNoObject, key)
	}

	chunks := &chunkSource{key: key, get: func(field string) *redis.StringCmd { return s.client.HGet(ctx, key, field) }}
	if isFormat1 := !hasSums && fields[3] == nil; isFormat1 {
		return &unverifiedReader{chunkSource: chunks, count: count}, blob.UnknownSize, nil
	}
	r, err := newVerifyingReader("the key "+key+" in Redis", []byte(sums), chunkSize)
	if err != nil {
		return nil, 0, err
	}
	r.blockSource = chunks
	return r, r.size, nil
}

// A chunkSource is the [blockSource] of a value in Redis.
type chunkSource struct {
	key string
	get func(field string) *redis.StringCmd
	// next is the number of the chunk to fetch next.
	next int
}

func (c *chunkSource) NextBlock(int) ([]byte, error) {
	chunk, err := c.get(strconv.Itoa(c.next)).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, fmt.Errorf("%w: the key %s in Redis has lost its chunk %d", blob.ErrNoObject, c.key, c.next)
	}
	if err != nil {
		return nil, fmt.Errorf("read a body from Redis: %v", err) //nolint:errorlint // Redis's EOF must not pass for the body's.
	}
	c.next++
	return chunk, nil
}

func (*chunkSource) Release() {}

func (*chunkSource) Close() error { return nil }

// An unverifiedReader reads a value of format 1, which has count chunks and no sums.
type unverifiedReader struct {
	*chunkSource
	count int
	chunk bytes.Reader
}

func (r *unverifiedReader) Read(p []byte) (int, error) {
	if r.chunk.Len() == 0 && r.next < r.count {
		chunk, err := r.NextBlock(chunkSize)
		if err != nil {
			return 0, err
		}
		r.chunk.Reset(chunk)
	}
	return r.chunk.Read(p)
}
