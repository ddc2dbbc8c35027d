// Package storage is where devices leave results that are too large to pass through the proxy:
// a folder, or an S3 bucket.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strings"
)

// ErrNoObject means that asking for a name again will not help.
var ErrNoObject = errors.New("no usable object")

// A Storage keeps objects under names, which are relative paths with slashes. No name leads outside it.
// It is safe for concurrent use.
type Storage interface {
	// Put replaces an object, all at once.
	Put(ctx context.Context, name string, data []byte) error
	// Get returns an object of at most limit bytes.
	Get(ctx context.Context, name string, limit int64) ([]byte, error)
	Close() error
}

// IsURL reports whether a place is something other than a folder.
func IsURL(place string) bool { return strings.Contains(place, "://") }

// Check says what is wrong with a place, and opens nothing.
func Check(place string) (err error) {
	if IsURL(place) {
		_, err = parseBucket(place)
	}
	return err
}

// Open opens a folder, which it makes if need be, or s3://bucket/prefix?endpoint=URL&region=NAME.
func Open(ctx context.Context, place string) (Storage, error) {
	if IsURL(place) {
		return openBucket(ctx, place)
	}
	if err := os.MkdirAll(place, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(place)
	if err != nil {
		return nil, err
	}
	return folder{root}, nil
}

func checkName(name string) error {
	if !fs.ValidPath(name) || name == "." || len(name) > 1024 {
		return fmt.Errorf("%w: %.80q is not a name within the storage", ErrNoObject, name)
	}
	return nil
}

func readSized(from io.Reader, name string, size, limit int64) ([]byte, error) {
	if size > limit {
		return nil, fmt.Errorf("%w: %s has %d bytes, and the limit is %d", ErrNoObject, name, size, limit)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(from, data)
	return data, err
}

type folder struct{ root *os.Root }

func (f folder) Put(_ context.Context, name string, data []byte) error {
	draft := path.Join(path.Dir(name), fmt.Sprintf(".%x", rand.Uint64()))
	err := f.root.WriteFile(draft, data, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		if err = f.root.MkdirAll(path.Dir(name), 0o777); err == nil {
			err = f.root.WriteFile(draft, data, 0o666)
		}
	}
	if err == nil {
		err = f.root.Rename(draft, name)
	}
	if err != nil {
		_ = f.root.Remove(draft) // it may never have been made
	}
	return err
}

func (f folder) Get(_ context.Context, name string, limit int64) ([]byte, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	info, err := f.root.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: the folder has no file %s", ErrNoObject, name)
	}
	file, err := f.root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readSized(file, name, info.Size(), limit)
}

func (f folder) Close() error { return f.root.Close() }
