package redis

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/redis/internal/location"
)

// bodyStore implements [blob.Store] for a shelf's large bodies. Each is a hash in Redis, which has the body's chunks or
// else the name of its file. A body expires unless an append claims it.
type bodyStore struct{ *flowShelf }

// Bodies implements [shelf.Shelf].
func (s *flowShelf) Bodies() blob.Store { return bodyStore{s} }

// An upload is one Put of a body.
type upload struct {
	*flowShelf
	key string
	// file is empty if the body goes into chunks.
	file string
	// generation is the shelf's at the start. If the flow is removed after that, the body cannot be finished or claimed.
	generation string
}

func (b bodyStore) Put(ctx context.Context, name string, r io.Reader, _ int64) (int64, error) {
	u := &upload{flowShelf: b.flowShelf, key: b.keys.ofBody(name)}
	if err := u.begin(ctx); err != nil {
		return 0, err
	}
	size, err := u.write(ctx, r)
	if errors.Is(err, location.ErrUnconfirmed) {
		return 0, err // A sweep now could come before the file does. The reservation's deadline leaves time for that.
	}
	if err != nil {
		return 0, errors.Join(err, u.discard(ctx, u.file))
	}
	return size, nil
}

func (b bodyStore) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	return b.store.openValue(ctx, b.keys.ofBody(name))
}

func (b bodyStore) Delete(ctx context.Context, name string) error {
	u := &upload{flowShelf: b.flowShelf, key: b.keys.ofBody(name)}
	return u.discard(ctx, "")
}

// operation returns a call of lua/bodies.lua for this body.
func (u *upload) operation(args ...any) *call {
	return &call{script: bodiesScript, keys: slices.Concat(u.keys.forBodiesScript, []string{u.key}), args: args}
}

// deadline returns when an upload that shows no more sign of life may be swept, in Unix milliseconds.
func (u *upload) deadline() int64 { return u.store.Now().Add(unclaimedTTL).UnixMilli() }

// begin reserves the body's file. It also refuses an upload that its append would refuse, before that takes any room.
func (u *upload) begin(ctx context.Context) (err error) {
	if u.file, err = u.store.external.newFileName(); err != nil {
		return err
	}
	if u.file != "" {
		if err := u.listForSweeps(ctx); err != nil {
			return err
		}
	}
	reply, err := u.store.doDurably(ctx, u.operation("begin_upload", u.file, u.deadline())).StringSlice()
	if err != nil {
		return err
	}
	u.generation = reply[0]
	if replacesBody := reply[1] == "1"; replacesBody {
		return u.discard(ctx, "")
	}
	return nil
}

// write stores the body's bytes durably, and then its sums. It returns the body's size.
func (u *upload) write(ctx context.Context, r io.Reader) (int64, error) {
	data := &summingReader{reader: r, blockSize: location.BlockSize}
	var chunks int
	var err error
	if u.file == "" {
		data.blockSize = chunkSize
		chunks, err = writeChunks(data, func(field string, value any) (int64, error) { return u.setField(ctx, field, value) })
	} else {
		err = u.writeFile(ctx, data)
	}
	if err != nil {
		return 0, err
	}
	finish := u.operation("finish_upload", u.generation, int(unclaimedTTL.Seconds()), data.sums(), u.file, chunks)
	return data.size, u.store.do(ctx, finish).Err()
}

// setField is the upload's [fieldSetter]. A full Redis refuses it, as it refuses the body's message.
func (u *upload) setField(ctx context.Context, field string, value any) (int64, error) {
	pipeline := u.store.client.TxPipeline()
	set := pipeline.HSet(ctx, u.key, field, value)
	pipeline.Expire(ctx, u.key, unclaimedTTL)
	fields := pipeline.HLen(ctx, u.key)
	if _, err := pipeline.Exec(ctx); err != nil {
		return 0, u.store.translateError(errors.Join(set.Err(), err))
	}
	return fields.Val(), nil
}

// writeFile writes the body's file, and keeps it reserved for as long as that takes.
func (u *upload) writeFile(ctx context.Context, r io.Reader) error {
	const extendInterval = unclaimedTTL / 5
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Nearly every upload ends before it needs a goroutine.
	timer := time.AfterFunc(extendInterval, func() {
		for ctx.Err() == nil {
			u.store.do(ctx, u.operation("extend_upload", u.file, u.deadline())) // If the reservation lapses, the upload fails at its end.
			select {
			case <-time.After(extendInterval):
			case <-ctx.Done():
			}
		}
	})
	defer timer.Stop()
	return u.store.external.location.Put(ctx, u.file, r)
}

// discard deletes the body, and has its file swept. So is unfinishedFile, unless that is empty.
func (u *upload) discard(ctx context.Context, unfinishedFile string) error {
	err := u.store.do(ctx, u.operation("discard", unfinishedFile)).Err()
	u.store.sweeper.request(u.flow)
	return err
}
