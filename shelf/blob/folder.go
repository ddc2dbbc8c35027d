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
	"runtime"
	"sync"
	"syscall"
)

// A Mode says who uses a folder, and so how its files are written.
type Mode int

const (
	// Shared is for a folder that other processes and users read. An object appears whole, by a rename.
	Shared Mode = iota
	// Durable is for a folder that only its owner uses. An object has reached the disk when Put returns.
	Durable
	// Scratch is Durable without the wait for the disk, for a folder that nobody would open after a crash.
	Scratch
)

// A Folder is a Store that keeps each object in a file of its name.
type Folder struct {
	root *os.Root
	mode Mode
}

// OpenFolder opens dir, and makes it if need be.
func OpenFolder(dir string, mode Mode) (*Folder, error) {
	if err := os.MkdirAll(dir, mode.permissions()); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Folder{root: root, mode: mode}, nil
}

// permissions returns the permissions for a new directory. A file gets the same, less the right to execute it.
func (m Mode) permissions() fs.FileMode {
	if m == Shared {
		return 0o777
	}
	return 0o700
}

// Put implements [Store].
func (f *Folder) Put(_ context.Context, name string, r io.Reader, _ int64) (int64, error) {
	target := name
	if f.mode == Shared {
		target = path.Join(path.Dir(name), fmt.Sprintf(".%x", rand.Uint64()))
	}
	size, err := f.writeFile(target, r)
	if err == nil && target != name {
		err = f.root.Rename(target, name)
	}
	if err != nil {
		_ = f.root.Remove(target) // The file may never have been made.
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
	if err == nil && f.mode == Durable {
		err = errors.Join(file.Sync(), f.syncDir(path.Dir(name)))
	}
	return size, errors.Join(err, file.Close())
}

// create makes a file, and the directories above it if they are missing.
func (f *Folder) create(name string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	permissions := f.mode.permissions()
	file, err := f.root.OpenFile(name, flags, permissions&^0o111)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := f.root.MkdirAll(path.Dir(name), permissions); err != nil {
		return nil, err
	}
	return f.root.OpenFile(name, flags, permissions&^0o111)
}

// syncDir makes the entries of a directory, and of those above it within the folder, outlast a crash.
func (f *Folder) syncDir(name string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a directory.
		return nil
	}
	dir, err := f.root.Open(name)
	if err != nil {
		return err
	}
	if err := errors.Join(dir.Sync(), dir.Close()); err != nil || name == "." {
		return err
	}
	return f.syncDir(path.Dir(name))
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

// Names returns the names of all objects.
func (f *Folder) Names() ([]string, error) {
	var names []string
	err := fs.WalkDir(f.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

// Close closes the folder. Its files stay.
func (f *Folder) Close() error { return f.root.Close() }
