package location

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/blob"
)

// Replicas that run as different users can share a group, if their umask allows that.
const (
	directoryMode = 0o770
	fileMode      = 0o660
)

// A folder is a storage on a file system. It keeps nothing open, so it always sees what is mounted at present.
// Files bypass the page cache where they can, because filling that costs more than all else that is done to a body.
type folder struct {
	dir string
	// syncs has a *directorySync for each directory's id.
	syncs sync.Map
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

func (f *folder) createDirectory(_ context.Context, id string) error {
	dir := f.path(id)
	existing := f.dir
	for isMissing(existing) && filepath.Dir(existing) != existing {
		existing = filepath.Dir(existing)
	}
	if err := os.MkdirAll(dir, directoryMode); err != nil {
		return err
	}
	marker, err := os.OpenFile(filepath.Join(dir, markerName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	_, err = marker.WriteString(markerText)
	err = errors.Join(err, marker.Sync(), marker.Close(), syncPath(dir))
	for err == nil && dir != existing {
		dir = filepath.Dir(dir)
		err = syncPath(dir)
	}
	return err
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// put makes no directory, so it never writes beneath a mount point that has nothing mounted.
func (f *folder) put(_ context.Context, name string, r io.Reader) error {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	directory := f.syncOf(path.Dir(name))
	change := directory.changes.Add(1)
	disk.UseDirectIO(file.Fd())
	err = writeBlocks(file, r)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return directory.syncUpTo(change)
}

// writeBlocks copies r to a file, and adds the zeros that direct I/O needs at the end.
func writeBlocks(file *os.File, r io.Reader) error {
	block := blocks.Get().(*[BlockSize]byte)
	defer blocks.Put(block)
	for {
		n, ended, err := fill(r, block[:])
		if err != nil {
			return err
		}
		padded := block[:disk.RoundUp(n)]
		clear(padded[n:])
		if _, err := file.Write(padded); err != nil || ended {
			return err
		}
	}
}

func (f *folder) open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	file, err := os.Open(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, fmt.Errorf("%w: %w", blob.ErrNoObject, err)
	}
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	disk.UseDirectIO(file.Fd())
	return file, info.Size(), nil
}

func (f *folder) remove(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f *folder) syncDirectory(id string) error { return syncPath(f.path(id)) }

func (f *folder) checkRoom() error {
	usage, err := disk.Of(f.dir)
	if err != nil {
		return nil //nolint:nilerr // A file system that cannot be measured is still tried.
	}
	return usage.Admit(0)
}

func (*folder) Close() error { return nil }

// A directorySync lets one sync of a directory serve all the files that were made before it.
type directorySync struct {
	path string
	// changes counts the files that have been made.
	changes atomic.Uint64

	mu sync.Mutex
	// synced is how many of them a sync has covered.
	synced uint64
}

func (f *folder) syncOf(id string) *directorySync {
	found, known := f.syncs.Load(id)
	if !known {
		found, _ = f.syncs.LoadOrStore(id, &directorySync{path: f.path(id)})
	}
	return found.(*directorySync)
}

// syncUpTo returns once the change that has this number is durable.
func (d *directorySync) syncUpTo(change uint64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.synced >= change {
		return nil
	}
	covered := d.changes.Load()
	if err := syncPath(d.path); err != nil {
		return err
	}
	d.synced = covered
	return nil
}

func syncPath(dir string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a directory.
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
