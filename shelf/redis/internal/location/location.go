// Package location keeps the large bodies of Redis shelves as files, in a shared folder or an S3 bucket.
//
// Each shelf has a directory of its own there, with a random id and a marker file. Only where the marker can be seen does a
// missing file mean a lost body. Anywhere else it means a folder that is not mounted, or the wrong location.
package location

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/blob"
)

// BlockSize is how many bytes of a body are written or read at once.
const BlockSize = 512 << 10

const (
	// markerName has the version of the directory's format. In format 1 each other file is a body in a bucket, and a pack in a folder.
	markerName = "deviceflow-bodies-1.txt"
	markerText = "This directory has the large bodies of a DeviceFlow shelf in Redis. Keep it whole, with its name and this file.\n"
	// nameSize is the number of random bytes in a file's own name.
	nameSize = 16
)

// ErrUnconfirmed marks a failed Put whose file may still appear, because a server can outlast its client's patience.
var ErrUnconfirmed = errors.New("the bucket has not confirmed the body")

// blocks has buffers of BlockSize bytes that suit direct I/O.
var blocks = sync.Pool{New: func() any { return (*[BlockSize]byte)(disk.AlignedBuffer(BlockSize)) }}

// storage is a folder or a bucket. A name is a directory's id, a slash and a file's own name.
type storage interface {
	// createDirectory durably makes a directory with its marker.
	createDirectory(ctx context.Context, id string) error
	// removeDirectory removes a directory that has only its marker.
	removeDirectory(ctx context.Context, id string) error
	// findMarker returns an error that wraps [fs.ErrNotExist] if a directory's marker is missing.
	findMarker(ctx context.Context, id string) error
	// put durably stores a new file. After an error, a part of the file may be there.
	put(ctx context.Context, name string, r io.Reader) error
	// open returns a file's body, and at least its size. If there is no such file, the error wraps [fs.ErrNotExist].
	open(ctx context.Context, name string) (io.ReadCloser, int64, error)
	// remove durably removes files of one directory. It succeeds for those that are missing.
	remove(ctx context.Context, names []string) error
	checkRoom() error
	io.Closer
}

// A Location is a folder or a bucket. Its methods are safe for concurrent use.
type Location struct {
	name    string
	storage storage
}

// Open opens a folder, which need not exist, or a bucket as [blob.Open] takes it.
func Open(ctx context.Context, name string) (*Location, error) {
	if !blob.IsURL(name) {
		dir, err := filepath.Abs(name)
		return &Location{name: dir, storage: newFolder(dir)}, err
	}
	objects, err := blob.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	withoutQuery, _, _ := strings.Cut(name, "?")
	return &Location{name: strings.TrimSuffix(withoutQuery, "/"), storage: bucket{objects}}, nil
}

// String names the location.
func (l *Location) String() string { return l.name }

// Describe returns the full name of a file.
func (l *Location) Describe(name string) string { return l.name + "/" + name }

func randomName() string {
	var name [nameSize]byte
	rand.Read(name[:])
	return hex.EncodeToString(name[:])
}

// NewFileName returns a name in a directory that no file has ever had.
func NewFileName(id string) string { return id + "/" + randomName() }

// CreateDirectory makes a new directory, and returns its id.
func (l *Location) CreateDirectory(ctx context.Context) (string, error) {
	id := randomName()[:12]
	return id, l.storage.createDirectory(ctx, id)
}

// RemoveDirectory removes a directory that has no body.
func (l *Location) RemoveDirectory(ctx context.Context, id string) error {
	return l.storage.removeDirectory(ctx, id)
}

// CheckDirectory says why a directory cannot be seen now, or returns nil. Its error never wraps [blob.ErrNoObject].
func (l *Location) CheckDirectory(ctx context.Context, id string) error {
	err := l.storage.findMarker(ctx, id)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the shelf's large bodies are not in %s, which has no %s/%s: mount it, or correct `bodies`",
			l.name, id, markerName)
	}
	if err != nil {
		return fmt.Errorf("cannot reach the bodies in %s: %w", l.name, err)
	}
	return nil
}

// CheckRoom returns an error if the location is known to be too full for more bodies.
func (l *Location) CheckRoom() error {
	if err := l.storage.checkRoom(); err != nil {
		return fmt.Errorf("no more bodies fit in %s: %w", l.name, err)
	}
	return nil
}

// Put durably stores all that r yields as a new file. After an error, the caller must still delete that file.
func (l *Location) Put(ctx context.Context, name string, r io.Reader) error {
	return l.storage.put(ctx, name, r)
}

// OpenFile opens the file of a body that has size bytes. Its error wraps [blob.ErrNoObject] only if the body is surely lost.
func (l *Location) OpenFile(ctx context.Context, name string, size int64) (*File, error) {
	if !isFileName(name) {
		return nil, fmt.Errorf("%w: its reference %.80q is damaged", blob.ErrNoObject, name)
	}
	reader, stored, err := l.storage.open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		if err := l.CheckDirectory(ctx, path.Dir(name)); err != nil {
			return nil, err
		}
		reader, stored, err = l.storage.open(ctx, name) // The folder may have been mounted just now.
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", blob.ErrNoObject, l.Describe(name))
	}
	if err != nil {
		return nil, err
	}
	if stored != blob.UnknownSize && stored < size {
		err := fmt.Errorf("%w: %s is cut short: it has %d bytes of %d", blob.ErrNoObject, l.Describe(name), stored, size)
		return nil, errors.Join(err, reader.Close())
	}
	return &File{reader: reader, block: blocks.Get().(*[BlockSize]byte)}, nil
}

// isFileName reports whether a name could be from NewFileName. No other name from Redis may lead to a read or a deletion.
func isFileName(name string) bool {
	isHex := func(text string) bool { return text != "" && strings.Trim(text, "0123456789abcdef") == "" }
	id, file, _ := strings.Cut(name, "/")
	return isHex(id) && isHex(file) && len(file) == 2*nameSize
}

// Delete durably removes files, and returns those that are now surely gone. Its error is about the others.
func (l *Location) Delete(ctx context.Context, names []string) (gone []string, err error) {
	byDirectory := map[string][]string{}
	for _, name := range names {
		if isFileName(name) {
			byDirectory[path.Dir(name)] = append(byDirectory[path.Dir(name)], name)
		} else {
			gone = append(gone, name) // There never was such a file.
		}
	}
	for id, files := range byDirectory {
		if failure := l.deleteFrom(ctx, id, files); failure != nil {
			err = failure
		} else {
			gone = append(gone, files...)
		}
	}
	return gone, err
}

func (l *Location) deleteFrom(ctx context.Context, id string, names []string) error {
	// Removing a file from a folder that is not mounted would seem to succeed, so the marker must be there before and after.
	if err := l.CheckDirectory(ctx, id); err != nil {
		return err
	}
	if err := l.storage.remove(ctx, names); err != nil {
		return err
	}
	return l.CheckDirectory(ctx, id)
}

// Close frees the location's connections.
func (l *Location) Close() error { return l.storage.Close() }

// A File reads a body block by block.
type File struct {
	reader io.ReadCloser
	block  *[BlockSize]byte
}

// NextBlock returns the next size bytes, which are valid until the next call or Release. Only the last block may be
// smaller than BlockSize.
func (f *File) NextBlock(size int) ([]byte, error) {
	if _, err := io.ReadAtLeast(f.reader, f.block[:disk.RoundUp(size)], size); err != nil {
		// The file was long enough when it was opened. If it has been cut since, the next attempt finds that.
		return nil, fmt.Errorf("read a body's file: %v", err) //nolint:errorlint // The file's EOF must not pass for the body's.
	}
	return f.block[:size], nil
}

// Release lets other files use this one's buffer. It is safe to repeat, and no NextBlock may follow.
func (f *File) Release() {
	if f.block != nil {
		blocks.Put(f.block)
		f.block = nil
	}
}

// Close closes the file. It may be called while NextBlock is under way.
func (f *File) Close() error { return f.reader.Close() }
