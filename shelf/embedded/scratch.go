package embedded

import (
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/shelf"
)

// OpenScratch is Open for a folder that nobody would open again after a crash. The store never waits
// for a sync. Pebble otherwise does that some twenty times just to open.
func OpenScratch(dir string, log *slog.Logger) (shelf.Store, error) {
	return locate(dir, log).asScratch().openStore()
}

func (l location) asScratch() location {
	l.fs = unsyncedFS{l.fs}
	l.scratch = true
	l.plain = true
	return l
}

// An unsyncedFS is a file system whose files ignore every request to sync.
type unsyncedFS struct{ vfs.FS }

func (u unsyncedFS) Unwrap() vfs.FS { return u.FS }

func (u unsyncedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return unsynced(u.FS.Create(name, category))
}

func (u unsyncedFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return unsynced(u.FS.OpenReadWrite(name, category, options...))
}

func (u unsyncedFS) OpenDir(name string) (vfs.File, error) { return unsynced(u.FS.OpenDir(name)) }

type unsyncedFile struct{ vfs.File }

func unsynced(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (unsyncedFile) Sync() error                { return nil }
func (unsyncedFile) SyncData() error            { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error) { return true, nil }
