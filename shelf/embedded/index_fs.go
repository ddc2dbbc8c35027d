package embedded

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// An indexFS is the file system as Pebble sees it. It differs from the real one in two ways.
//
// It hides failed writes, since Pebble meets those by ending the process or by trying again without a pause. A write
// waits until it succeeds, and the engine refuses new messages meanwhile.
//
// It also syncs the log before each new table, and the directory before each new marker. So the index on the disk never
// refers to a frame or a file that is not there.
type indexFS struct {
	vfs.FS
	engine *engine
}

func (f indexFS) Unwrap() vfs.FS { return f.FS }

func anyError(error) bool { return true }

func (f indexFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	h := &f.engine.health
	if strings.HasSuffix(name, ".sst") && h.started.Load() {
		if err := h.haltOn(f.engine.log.Sync()); err != nil {
			return nil, err
		}
	}
	// A marker names the present manifest. Pebble syncs their directory only after it has made both, so a loss of
	// power could keep the marker alone.
	if strings.HasPrefix(f.PathBase(name), "marker.") {
		if err := h.haltOn(segment.SyncDir(f.FS, f.PathDir(name))); err != nil {
			return nil, err
		}
	}
	var file vfs.File
	err := h.retryWhile(anyError, func() (err error) {
		file, err = f.FS.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	return indexFile{File: file, health: h}, nil
}

func (f indexFS) OpenDir(name string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return indexFile{File: dir, health: &f.engine.health}, nil
}

type indexFile struct {
	vfs.File
	health *health
}

func (f indexFile) Write(p []byte) (written int, err error) {
	err = f.health.retryWhile(anyError, func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

// A sync that has failed cannot be tried again, because the system may have dropped the data.
func (f indexFile) Sync() error     { return f.health.haltOn(f.File.Sync()) }
func (f indexFile) SyncData() error { return f.health.haltOn(f.File.SyncData()) }
