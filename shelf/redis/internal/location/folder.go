package location

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/internal/parallel"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
	"github.com/simdc/deviceflow/shelf/redis/internal/batch"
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
	// packs gathers the bodies that are written at the same time.
	packs batch.Batcher[*pendingBody]
	// noLinks says that the file system has refused a hard link, so that each pack can have only one body.
	noLinks atomic.Bool
}

func newFolder(dir string) *folder {
	f := &folder{dir: dir}
	f.packs.Send = f.writeBodies
	f.packs.MaxItems, f.packs.MaxBytes = maxPackBodies, maxPackBodies*BlockSize
	return f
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

func (f *folder) removeDirectory(_ context.Context, id string) error {
	return errors.Join(os.Remove(filepath.Join(f.path(id), markerName)), os.Remove(f.path(id)))
}

func (f *folder) findMarker(_ context.Context, id string) error {
	_, err := os.Stat(filepath.Join(f.path(id), markerName))
	return err
}

// A pendingBody is a body on its way into a pack.
type pendingBody struct {
	path string
	// data has the body, or its first block if rest has more. It is padded for direct I/O.
	data []byte
	rest io.Reader
	err  error
}

func (f *folder) put(_ context.Context, name string, r io.Reader) error {
	block := blocks.Get().(*[BlockSize]byte)
	defer blocks.Put(block)
	data, ended, err := fillPadded(r, block[:])
	if err != nil {
		return err
	}
	body := &pendingBody{path: f.path(name), data: data}
	if !ended {
		body.rest = r
	}
	if !ended || !canFreeParts || f.noLinks.Load() {
		return writePack([]*pendingBody{body})
	}
	f.packs.Do(body, len(data))
	return body.err
}

// fillPadded is fill, and returns the bytes with the zeros that direct I/O needs after them.
func fillPadded(r io.Reader, buffer []byte) (data []byte, ended bool, err error) {
	n, ended, err := chunk.Fill(r, buffer)
	data = buffer[:disk.RoundUp(n)]
	clear(data[n:])
	return data, ended, err
}

// writeBodies writes bodies as one pack if it can, and gives each its result.
func (f *folder) writeBodies(bodies []*pendingBody) {
	elsewhere := func(b *pendingBody) bool { return filepath.Dir(b.path) != filepath.Dir(bodies[0].path) }
	if !slices.ContainsFunc(bodies, elsewhere) {
		err := writePack(bodies)
		if _, linkFailed := errors.AsType[*os.LinkError](err); !linkFailed {
			for _, b := range bodies {
				b.err = err
			}
			return
		}
		if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
			f.noLinks.Store(true)
		}
	}
	for _, b := range bodies {
		_ = os.Remove(b.path) // If this name was made and stays, writePack reports that.
		b.err = writePack([]*pendingBody{b})
	}
}

// writePack durably writes bodies into one new file, which gets a name for each. Only a lone body may have a rest.
// It makes no directory, so it never writes beneath a mount point that has nothing mounted.
func writePack(bodies []*pendingBody) error {
	first := bodies[0]
	file, err := os.OpenFile(first.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	if err := errors.Join(fillPack(file, bodies), file.Close()); err != nil {
		return err
	}
	return syncPath(filepath.Dir(first.path))
}

func fillPack(file *os.File, bodies []*pendingBody) error {
	first := bodies[0]
	for _, b := range bodies[1:] {
		if err := os.Link(first.path, b.path); err != nil {
			return err
		}
	}
	buffers := [][]byte{packHeader(bodies)}
	for _, b := range bodies {
		buffers = append(buffers, b.data)
	}
	disk.UseDirectIO(file.Fd())
	if err := writeAll(file, buffers); err != nil {
		return err
	}

	for ended := first.rest == nil; !ended; {
		var data []byte
		var err error
		if data, ended, err = fillPadded(first.rest, first.data); err != nil {
			return err
		}
		if _, err := file.Write(data); err != nil {
			return err
		}
	}
	return file.Sync()
}

func (f *folder) open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, 0, err
	}
	size, err := seekBody(file)
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	disk.UseDirectIO(file.Fd())
	return file, size, nil
}

// seekBody moves to the body that a pack was opened for, and returns how many bytes the file has from there on.
func seekBody(file *os.File) (int64, error) {
	part, err := findPart(file, file.Name())
	if err != nil {
		return 0, err
	}
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	_, err = file.Seek(part.offset, io.SeekStart)
	return max(end-part.offset, 0), err
}

func (f *folder) remove(_ context.Context, names []string) error {
	var paths []string
	for _, name := range names {
		paths = append(paths, f.path(name))
	}
	freeParts(paths)
	const parallelRemovals = 4 // The last name of a file waits for the disk.
	err := parallel.For(len(paths), parallelRemovals, func(i int) error {
		if err := os.Remove(paths[i]); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return syncPath(filepath.Dir(paths[0]))
}

func (f *folder) checkRoom() error {
	usage, err := disk.Of(f.dir)
	if err != nil {
		return nil //nolint:nilerr // A file system that cannot be measured is still tried.
	}
	return usage.Admit(0)
}

func (*folder) Close() error { return nil }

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
