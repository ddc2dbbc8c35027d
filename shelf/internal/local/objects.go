package local

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

const (
	// chunkSize is the size of the parts into which an object is cut. A chunk is verified before any of it is handed out.
	chunkSize = 256 << 10
	// readSize is how much of an object is loaded at once.
	readSize = 2 * chunkSize
	// readSlack is the room that an engine may need around the chunks that it loads, to read whole blocks.
	readSlack = 32 << 10
)

var (
	chunkBuffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}
	readBuffers  = sync.Pool{New: func() any { return new([readSize + readSlack]byte) }}
)

// objects is a [blob.Store] in the keys of an engine.
type objects struct {
	engine Engine
	// space begins the keys of all the objects.
	space string
}

func (o objects) prefix(name string) prefix { return newPrefix(o.space, name) }

// Put implements [blob.Store]. The object is durable when Put returns.
func (o objects) Put(_ context.Context, name string, r io.Reader, _ int64) (int64, error) {
	size, err := o.upload(name, r, func(ops []Op) error {
		_, err := o.engine.Write(ops)
		return err
	})
	if err != nil {
		return 0, err
	}
	return size, writeDurably(o.engine, []Op{{Key: o.prefix(name).uploadKey()}})
}

// upload stores an object through write, and leaves it marked as an upload, which the next start would delete.
func (o objects) upload(name string, r io.Reader, write func([]Op) error) (size int64, err error) {
	p := o.prefix(name)
	ops, err := appendDeletion(nil, o.engine, p)
	if err != nil {
		return 0, err
	}
	ops = append(ops, Op{Key: p.uploadKey(), Value: []byte{}})

	buffer := chunkBuffers.Get().(*[chunkSize]byte)
	defer chunkBuffers.Put(buffer)
	for ended := false; !ended; ops = ops[:0] {
		var n int
		n, ended, err = chunk.Fill(r, buffer[:])
		if n > 0 {
			ops = append(ops, Op{Key: p.key(chunkTag, uint64(size)), Value: []byte{}, Parts: [][]byte{buffer[:n]}})
			size += int64(n)
		}
		if ended {
			ops = append(ops, Op{Key: []byte(p), Value: appendNumbers(nil, uint64(size))})
		}
		if err == nil {
			err = write(ops)
		}
		if err != nil {
			_, _ = deleteObject(o.engine, p) // The next start deletes what is left.
			return 0, err
		}
	}
	return size, nil
}

// appendDeletion appends the operations that delete an object. They name each key, since a range deletion for each
// message would slow down all reads.
func appendDeletion(ops []Op, r Reader, object prefix) ([]Op, error) {
	err := r.Scan([]byte(object), object.end(), func(key, _ []byte) bool {
		ops = append(ops, Op{Key: bytes.Clone(key)})
		return true
	})
	return ops, err
}

func deleteObject(e Engine, object prefix) (Pending, error) {
	ops, err := appendDeletion([]Op{{Key: object.uploadKey()}}, e, object)
	if err != nil {
		return nil, err
	}
	return e.Write(ops)
}

// Delete implements [blob.Store].
func (o objects) Delete(_ context.Context, name string) error {
	pending, err := deleteObject(o.engine, o.prefix(name))
	if err != nil {
		return err
	}
	return pending.Sync()
}

// Names returns the names of all objects, with those that are being uploaded.
func (o objects) Names() ([]string, error) { return namesIn(o.engine, o.space) }

// listUploads returns the objects that are unfinished or unclaimed.
func listUploads(r Reader) (uploads []prefix, err error) {
	err = r.Scan([]byte(uploadSpace), spaceEnd(uploadSpace), func(key, _ []byte) bool {
		uploads = append(uploads, prefix(key[len(uploadSpace):]))
		return true
	})
	return uploads, err
}

// deleteUploads deletes the uploads that a crash left.
func deleteUploads(e Engine) error {
	uploads, err := listUploads(e)
	if err != nil {
		return err
	}
	for _, object := range uploads {
		if _, err := deleteObject(e, object); err != nil {
			return err
		}
	}
	return nil
}

// Open implements [blob.Store].
func (o objects) Open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	object, err := openObject(o.engine, o.prefix(name))
	if err != nil {
		return nil, 0, err
	}
	if object == nil {
		return nil, 0, fmt.Errorf("%w: the shelf has no %s", blob.ErrNoObject, name)
	}
	return object, object.size, nil
}

// openObject returns nil if there is no such object.
func openObject(r Reader, object prefix) (*objectReader, error) {
	value, err := get(r, []byte(object))
	if value == nil {
		return nil, err
	}
	return &objectReader{reader: r, object: object, size: int64(numberAt(value, 0))}, nil
}
