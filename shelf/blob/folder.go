package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"sync"
	"syscall"
)

// A Folder is a Store that keeps each object in a file of its name. An object appears whole, by a rename, so other
// processes may read the folder. Nothing is synced to the disk.
type Folder struct{ root *os.Root }

// OpenFolder opens dir, and makes it if need be.
func OpenFolder(dir string) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Folder{root: root}, nil
}

// Put implements [Store].
func (f *Folder) Put(_ context.Context, name string, r io.Reader, _ int64) (int64, error) {
	temporary := path.Join(path.Dir(name), fmt.Sprintf(".%x", rand.Uint64()))
	size, err := f.writeFile(temporary, r)
	if err == nil {
		err = f.root.Rename(temporary, name)
	}
	if err != nil {
		_ = f.root.Remove(temporary) // The file may never have been made.
		return 0, err
	}
	return size, nil
}

const copyBufferSize = 256 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

func (f *Folder) writeFile(name string, r io.Reader) (int64, error) {
	file, err := f.create(name)
	if err != nil {
		return 0, err
	}
	buffer := copyBuffers.Get().(*[copyBufferSize]byte)
	defer copyBuffers.Put(buffer)
	// The wrapper hides the file's ReadFrom, which would copy through a small buffer of its own.
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, r, buffer[:])
	return size, errors.Join(err, file.Close())
}

// create makes a file, and the directories above it if they are missing.
func (f *Folder) create(name string) (*os.File, error) {
	file, err := f.root.Create(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := f.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return nil, err
	}
	return f.root.Create(name)
}

// Open implements [Store].
func (f *Folder) Open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	if err := checkName(name); err != nil {
		return nil, 0, err
	}
	// Stat comes first, because opening a named pipe would wait for its writer.
	info, err := f.root.Stat(name)
	if isSystemFault(err) {
		return nil, 0, err
	}
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%w: the folder has no file %s", ErrNoObject, name)
	}
	file, err := f.root.Open(name)
	if err != nil {
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// isSystemFault reports whether an error comes from the machine, such as a lack of descriptors, and not from the name.
func isSystemFault(err error) bool {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	badName := errno == syscall.ENOTDIR || errno == syscall.ENAMETOOLONG || errno == syscall.ELOOP || errno == syscall.EINVAL
	return fromSystem && !badName && !errors.Is(err, fs.ErrNotExist)
}

// Delete implements [Store].
func (f *Folder) Delete(_ context.Context, name string) error {
	if err := f.root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Close closes the folder. Its files stay.
func (f *Folder) Close() error { return f.root.Close() }
