// Package embedded is the store that lives in a folder: shelves in Pebble, and large bodies in
// files beside it. One process at a time can use a folder.
package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

// ErrLocked means that another process has the folder open.
var ErrLocked = errors.New("another process is using it")

// engine implements [local.Engine] with Pebble.
type engine struct {
	db   *pebble.DB
	fs   vfs.FS
	lock *pebble.Lock
	dir  string
	log  *slog.Logger

	// Large values are plain files, so they are written only once, and their space is free as soon as they are deleted.
	bodies, blobs *blob.Folder

	// Pebble panics with its own locks held when it cannot write its log, and any other write would then wait for
	// ever. So writes enter Pebble one at a time, and none enters after a failure. Their syncs still overlap.
	writeMu sync.Mutex
	// panicked says that Pebble has panicked, and so cannot even be closed. It is guarded by writeMu.
	panicked bool

	// permanentErr is set by failForGood, and temporaryErr by failForNow.
	permanentErr atomic.Pointer[error]
	temporaryErr atomic.Pointer[error]

	garbage        garbageTable
	stopBackground func()
}

// Open opens the store in dir, making the folder if need be.
func Open(dir string, log *slog.Logger) (shelf.Store, error) { return openStore(dir, vfs.Default, log) }

func openStore(dir string, fs vfs.FS, log *slog.Logger) (shelf.Store, error) {
	e, err := open(dir, fs, log)
	if err != nil {
		return nil, fmt.Errorf("open the shelf in %s: %w", dir, err)
	}
	return local.New(e), nil
}

func open(dir string, fs vfs.FS, log *slog.Logger) (_ *engine, err error) {
	e := &engine{fs: fs, dir: dir, log: log, garbage: garbageTable{byShelf: map[string]*shelfGarbage{}}}
	pebbleDir := filepath.Join(dir, "pebble")
	if err := os.MkdirAll(pebbleDir, 0o700); err != nil {
		return nil, err
	}
	if e.lock, err = pebble.LockDirectory(pebbleDir, fs); err != nil {
		if _, cannotCreate := errors.AsType[*os.PathError](err); cannotCreate {
			return nil, err
		}
		return nil, ErrLocked
	}
	if err := e.openFolders(); err != nil {
		return nil, errors.Join(err, e.lock.Close())
	}
	if e.db, err = pebble.Open(pebbleDir, e.options()); err != nil {
		return nil, errors.Join(err, e.bodies.Close(), e.blobs.Close(), e.lock.Close())
	}
	e.startBackground()
	if err := local.Recover(e); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *engine) openFolders() (err error) {
	mode := blob.Durable
	if e.isScratch() {
		mode = blob.Scratch
	}
	if e.bodies, err = blob.OpenFolder(filepath.Join(e.dir, "bodies"), mode); err != nil {
		return err
	}
	if e.blobs, err = blob.OpenFolder(filepath.Join(e.dir, "blobs"), mode); err != nil {
		return errors.Join(err, e.bodies.Close())
	}
	return nil
}

func (e *engine) Bodies() local.ListedStore { return e.bodies }

func (e *engine) Blobs() blob.Store { return e.blobs }

func (e *engine) options() *pebble.Options {
	o := &pebble.Options{
		FS:                          e.fs,
		Lock:                        e.lock,
		FormatMajorVersion:          pebble.FormatValueSeparation,
		CacheSize:                   64 << 20, // The memory tables count against this.
		MemTableSize:                16 << 20,
		MemTableStopWritesThreshold: 3,
		MaxOpenFiles:                128,
		L0StopWritesThreshold:       200, // A stall would hold up every flow, and reads are sequential.
		Logger:                      pebbleLog{e.log},
		EventListener:               &pebble.EventListener{BackgroundError: e.failForNow},
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	o.TargetFileSizes[0] = 32 << 20
	// Pages are written once, to Pebble's own blob files, and compactions move only their keys.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled: true, MinimumSize: 1 << 10, MaxBlobReferenceDepth: 1000,
			// These two let Pebble rewrite a file that only a few failed messages keep alive.
			RewriteMinimumAge: time.Minute, TargetGarbageRatio: 0.5,
		}
	}
	return o
}

func (e *engine) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	it, err := e.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for it.First(); it.Valid(); it.Next() {
		value, err := it.ValueAndErr()
		if err != nil || !visit(it.Key(), value) {
			break
		}
	}
	return it.Close() // Close returns any error that the iterator has met.
}

func (e *engine) Write(ops []local.Op, durable bool) error {
	if e.isScratch() {
		durable = false
	}
	b := e.db.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * shelf.MaxBatch))
	for _, op := range ops {
		// These calls can fail only on an indexed batch, which b is not.
		switch {
		case op.Value != nil:
			_ = b.Set(op.Key, op.Value, nil)
		case op.End == nil:
			_ = b.Delete(op.Key, nil)
		default:
			_ = b.DeleteRange(op.Key, op.End, nil)
		}
	}
	if err := e.apply(b, durable); err != nil {
		return err
	}
	if durable {
		if err := b.SyncWait(); err != nil {
			return e.failForGood(err)
		}
	}
	return b.Close()
}

// apply hands a batch to Pebble, and turns a panic there into an error. It does not wait for the sync.
func (e *engine) apply(b *pebble.Batch, durable bool) (err error) {
	e.writeMu.Lock()
	defer e.writeMu.Unlock()
	if failure := e.permanentErr.Load(); failure != nil {
		return *failure
	}
	defer func() {
		if cause := recover(); cause != nil {
			e.panicked = true
			err = e.failForGood(fmt.Errorf("%v", cause))
		}
	}()
	if durable {
		return e.db.ApplyNoSyncWait(b, pebble.Sync)
	}
	return e.db.Apply(b, pebble.NoSync)
}

func (e *engine) Close() error {
	e.stopBackground()
	e.writeMu.Lock()
	defer e.writeMu.Unlock()
	if e.panicked {
		return e.Check()
	}
	return errors.Join(e.db.Close(), e.bodies.Close(), e.blobs.Close(), e.lock.Close())
}

// pebbleLog passes on what Pebble logs. A fatal error becomes a panic, which apply recovers from, and not an exit.
type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
