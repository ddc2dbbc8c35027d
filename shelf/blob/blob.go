// Package blob keeps values that are too large for a message or a record, and streams them in and out.
//
// The stores here keep them in a folder, an S3 bucket or memory. Package shelf/redis has a fourth store.
package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// ErrNoObject means that a name has no object that can be used, so asking for it again will not help.
var ErrNoObject = errors.New("no usable object")

// UnknownSize stands for the size of an object that has not been measured.
const UnknownSize = -1

// A Store keeps objects under names, which are relative paths with slashes. No name leads outside the store.
// Its methods are safe for concurrent use.
type Store interface {
	// Put stores all that r yields, and returns the number of bytes. The caller gives that number as size
	// if it knows it, and otherwise UnknownSize. After an error, no part of r is kept.
	//
	// Put replaces an object of the same name. Only a store from [Open] does that all at once. In the others,
	// nobody may read the name meanwhile, and an error may leave no object at all.
	Put(ctx context.Context, name string, r io.Reader, size int64) (int64, error)

	// Open returns an object, which the caller closes, and its size or UnknownSize.
	Open(ctx context.Context, name string) (io.ReadCloser, int64, error)

	// Delete removes an object. It succeeds if there is none.
	Delete(ctx context.Context, name string) error
}

// A StoreCloser is a Store that holds files or connections until it is closed.
type StoreCloser interface {
	Store
	io.Closer
}

// Open opens a location that several processes share: a folder, which it makes if need be, or
// s3://bucket/prefix?endpoint=URL&region=NAME.
func Open(ctx context.Context, location string) (StoreCloser, error) {
	if IsURL(location) {
		return openBucket(ctx, location)
	}
	folder, err := OpenFolder(location)
	if err != nil {
		return nil, err
	}
	return folder, nil
}

// IsURL reports whether a location is something other than a folder. A mistyped URL must not become a folder's name.
func IsURL(location string) bool {
	return strings.Contains(location, "://") || strings.HasPrefix(strings.ToLower(location), "s3:")
}

// Check says what is wrong with a location, and opens nothing.
func Check(location string) error {
	if !IsURL(location) {
		return nil
	}
	_, err := parseBucket(location)
	return err
}

// Write stores data as an object.
func Write(ctx context.Context, s Store, name string, data []byte) error {
	_, err := s.Put(ctx, name, bytes.NewReader(data), int64(len(data)))
	return err
}

// Read returns a whole object of at most limit bytes.
func Read(ctx context.Context, s Store, name string, limit int64) ([]byte, error) {
	object, size, err := s.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	if size > limit {
		return nil, fmt.Errorf("%w: %s has %d bytes, and the limit is %d", ErrNoObject, name, size, limit)
	}
	if size != UnknownSize {
		data := make([]byte, size)
		_, err = io.ReadFull(object, data)
		return data, err
	}
	data, err := io.ReadAll(io.LimitReader(object, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: %s is over the limit of %d bytes", ErrNoObject, name, limit)
	}
	return data, err
}

func checkName(name string) error {
	if !fs.ValidPath(name) || name == "." || len(name) > 1024 {
		return fmt.Errorf("%w: %.80q is not a name within the storage", ErrNoObject, name)
	}
	return nil
}
