package redis

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// chunkSize keeps each command short. It leaves room for Redis's own header within an
	// allocation of 512 KiB.
	chunkSize = 512<<10 - 64
	// unclaimedFor is how long a body outlasts its last chunk, unless an append claims it.
	unclaimedFor = 15 * time.Minute
)

func (s *flowShelf) bodyKey(o shelf.Origin) string { return s.base + "body:" + o.String() }

func (s *flowShelf) bodyKeys(origins []shelf.Origin) (keys []string) {
	for _, o := range origins {
		keys = append(keys, s.bodyKey(o))
	}
	return keys
}

func (s *flowShelf) WriteBody(ctx context.Context, o shelf.Origin, r io.Reader) (size int64, err error) {
	// An upload that its append would refuse is refused before it takes room in Redis.
	if _, err := s.durableMaster(ctx, s.store.lastConnected()); err != nil {
		return 0, err
	}
	var chunk bytes.Buffer
	for chunks := 0; err == nil; chunks++ {
		chunk.Reset()
		if _, err = chunk.ReadFrom(io.LimitReader(r, chunkSize)); err != nil {
			break
		}
		if chunk.Len() > 0 {
			size += int64(chunk.Len())
			err = s.setBodyField(ctx, o, strconv.Itoa(chunks), chunk.Bytes(), chunks+1)
		} else if err = s.setBodyField(ctx, o, "chunks", chunks, chunks+1); err == nil {
			return size, nil
		}
	}
	return 0, errors.Join(err, s.dropBody(ctx, o))
}

// setBodyField also checks that no earlier field has been lost on the way.
func (s *flowShelf) setBodyField(ctx context.Context, o shelf.Origin, field string, value any, wantFields int) error {
	key, pipeline := s.bodyKey(o), s.store.client.TxPipeline()
	set := pipeline.HSet(ctx, key, field, value)
	pipeline.Expire(ctx, key, unclaimedFor)
	fields := pipeline.HLen(ctx, key)
	if _, err := pipeline.Exec(ctx); err != nil {
		return s.store.translate(errors.Join(set.Err(), err))
	}
	if fields.Val() != int64(wantFields) {
		return errors.New("redis lost part of a body while it was being written")
	}
	return nil
}

func (s *flowShelf) dropBody(ctx context.Context, o shelf.Origin) error {
	return s.store.client.Unlink(ctx, s.bodyKey(o)).Err()
}

func (s *flowShelf) OpenBody(ctx context.Context, o shelf.Origin) (io.ReadCloser, error) {
	r := &bodyReader{field: func(name string) *redis.StringCmd { return s.store.client.HGet(ctx, s.bodyKey(o), name) }}
	var err error
	if r.chunks, err = r.field("chunks").Int(); errors.Is(err, redis.Nil) {
		return nil, fmt.Errorf("body %v: %w", o, fs.ErrNotExist)
	}
	return io.NopCloser(r), err
}

type bodyReader struct {
	field        func(name string) *redis.StringCmd
	next, chunks int
	chunk        strings.Reader
}

func (r *bodyReader) Read(p []byte) (int, error) {
	if r.chunk.Len() == 0 && r.next < r.chunks {
		chunk, err := r.field(strconv.Itoa(r.next)).Result()
		if err != nil {
			return 0, fmt.Errorf("read a body from Redis: %v", err) //nolint:errorlint // Redis's EOF must not pass for the body's
		}
		r.chunk.Reset(chunk)
		r.next++
	}
	return r.chunk.Read(p)
}
