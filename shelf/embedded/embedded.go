// Package embedded is the store that lives in a folder. One process at a time can use a folder.
//
// Every write goes to a log of segments, with one sync for all the flows that write at the same time. Messages stay
// where the log put them. Pebble is the index: it has the small things, and references to the messages. Pebble
// keeps no log of its own, so a start replays the segments from the last checkpoint.
// Pebble's log would silently lose all that follows a flipped bit, and would end the process when the disk is full.
package embedded

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

var (
	// ErrLocked means that another process has the folder open.
	ErrLocked = errors.New("another process is using it")
	// ErrNeedsRepair means that damage has left it unknown what the shelf holds. Its messages are left as they are. See [Repair].
	ErrNeedsRepair = errors.New("it cannot be used until it is repaired")
)

// These are the entries of a store's folder.
const (
	lockName     = "lock"
	indexName    = "pebble"
	segmentsName = "segments"
)

// A location is a store's folder, and how its files are written.
type location struct {
	fs  vfs.FS
	dir string
	log *slog.Logger
	// scratch says that nobody would open the folder after a crash, and plain that direct I/O is not to be used.
	scratch, plain bool
	// minSegment and maxSegment bound the sizes of segments.
	minSegment, maxSegment int64
}

func locate(dir string, log *slog.Logger) location {
	return location{fs: vfs.Default, dir: dir, log: log, minSegment: 4 << 20, maxSegment: 64 << 20}
}

func (l location) path(names ...string) string {
	return l.fs.PathJoin(append([]string{l.dir}, names...)...)
}

func (l location) segments() segment.Folder {
	return segment.Folder{FS: l.fs, Path: l.path(segmentsName), Plain: l.plain}
}

// exists reports whether the folder has an entry.
func (l location) exists(names ...string) (bool, error) {
	_, err := l.fs.Stat(l.path(names...))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// lock takes the folder for this process, until the result is closed.
func (l location) lock() (io.Closer, error) {
	lock, err := l.fs.Lock(l.path(lockName))
	return lock, asLockError(err)
}

// asLockError returns ErrLocked for an error from taking a lock, unless the lock's file could not even be made.
func asLockError(err error) error {
	if _, cannotCreate := errors.AsType[*os.PathError](err); err == nil || cannotCreate {
		return err
	}
	return ErrLocked
}

// Open opens the store in dir, making the folder if need be. It converts a store of an earlier format.
func Open(dir string, log *slog.Logger) (shelf.Store, error) { return locate(dir, log).openStore() }

func (l location) openStore() (shelf.Store, error) {
	e, err := l.open()
	if err != nil {
		return nil, fmt.Errorf("open the shelf in %s: %w", l.dir, l.withAdvice(err))
	}
	return local.New(e), nil
}

// withAdvice tells the operator what to do about an error that wraps ErrNeedsRepair. It returns any other as it is.
func (l location) withAdvice(err error) error {
	if !errors.Is(err, ErrNeedsRepair) {
		return err
	}
	return fmt.Errorf("%w; restore it from a copy, or run: %s", err, l.repairCommand())
}

func (l location) repairCommand() string { return "deviceflow shelf check --repair " + l.dir }

// open returns an engine that holds the folder's lock, and looks after the folder in the background.
func (l location) open() (*engine, error) {
	if err := l.makeDir(); err != nil {
		return nil, err
	}
	lock, err := l.lock()
	if err != nil {
		return nil, err
	}
	e, err := l.openLocked()
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	e.lock = lock
	if err := e.startBackground(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (l location) openLocked() (*engine, error) {
	if err := l.finishRebuild(); err != nil {
		return nil, err
	}
	found, err := l.examine()
	if err != nil {
		return nil, err
	}
	if found.format == 1 {
		if err := l.migrate(); err != nil {
			return nil, fmt.Errorf("convert it to format %d: %w", storeFormat, err)
		}
		return l.openLocked()
	}
	return l.startEngine(found)
}

// makeDir makes the folder, so that it outlasts a crash.
func (l location) makeDir() error {
	if exists, err := l.exists(); exists || err != nil {
		return err
	}
	if err := l.fs.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	return segment.SyncDir(l.fs, l.fs.PathDir(l.dir))
}
