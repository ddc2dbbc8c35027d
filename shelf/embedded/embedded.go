// Package embedded is the store that lives in a folder: shelves in Pebble, and large bodies in
// files beside it. One process at a time can use a folder.
package embedded

import (
	"cmp"
	"context"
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

type engine struct {
	db   *pebble.DB
	fs   vfs.FS
	lock *pebble.Lock
	dir  string
	log  *slog.Logger

	// Large values are plain files: they are written once, and their space returns the moment they go.
	bodies, blobs *blob.Folder

	// Pebble panics with its locks held when it cannot write its log, so writes enter one at a time
	// and none enters after a failure. Their syncs still overlap.
	writing sync.Mutex
	wedged  bool // by a panic
	broken  atomic.Pointer[error]
	trouble atomic.Pointer[error] // passes by itself; the janitor reviews it

	janitor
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
	e := &engine{fs: fs, dir: dir, log: log}
	index := filepath.Join(dir, "pebble")
	if err := os.MkdirAll(index, 0o700); err != nil {
		return nil, err
	}
	if e.lock, err = pebble.LockDirectory(index, fs); err != nil {
		if _, cannotCreate := errors.AsType[*os.PathError](err); cannotCreate {
			return nil, err
		}
		return nil, ErrLocked
	}
	if err := e.openFolders(); err != nil {
		return nil, errors.Join(err, e.lock.Close())
	}
	if e.db, err = pebble.Open(index, e.options()); err != nil {
		return nil, errors.Join(err, e.bodies.Close(), e.blobs.Close(), e.lock.Close())
	}
	e.startJanitor()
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
		CacheSize:                   64 << 20, // the memory tables count against it
		MemTableSize:                16 << 20,
		MemTableStopWritesThreshold: 3,
		MaxOpenFiles:                128,
		L0StopWritesThreshold:       200, // a stall would hold up every flow, and reads are sequential
		Logger:                      pebbleLog{e.log},
		EventListener:               &pebble.EventListener{BackgroundError: e.backgroundError},
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	o.TargetFileSizes[0] = 32 << 20
	// Pages go to blob files once, and compactions move only their keys.
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled: true, MinimumSize: 1 << 10, MaxBlobReferenceDepth: 1000,
			RewriteMinimumAge: time.Minute, TargetGarbageRatio: 0.5, // for files that a few failed messages keep
		}
	}
	return o
}

func (e *engine) backgroundError(err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	err = fmt.Errorf("the shelf cannot write: %w", err)
	if e.trouble.Swap(&err) == nil {
		e.log.Error("refusing messages for now", "error", err)
	}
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
	return it.Close() // has any error from above
}

func (e *engine) Write(ops []local.Op, durable bool) error {
	if e.isScratch() {
		durable = false
	}
	b := e.db.NewBatch(pebble.WithMaxRetainedSizeBytes(2 * shelf.MaxBatch))
	for _, op := range ops {
		// These fail only on indexed batches.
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
			return e.fail(err)
		}
	}
	return b.Close()
}

func (e *engine) apply(b *pebble.Batch, durable bool) (err error) {
	e.writing.Lock()
	defer e.writing.Unlock()
	if broken := e.broken.Load(); broken != nil {
		return *broken
	}
	defer func() {
		if cause := recover(); cause != nil {
			e.wedged, err = true, e.fail(fmt.Errorf("%v", cause))
		}
	}()
	if durable {
		return e.db.ApplyNoSyncWait(b, pebble.Sync)
	}
	return e.db.Apply(b, pebble.NoSync)
}

// fail ends all writing. After a failed sync nobody knows what the disk holds, until it is read again.
func (e *engine) fail(cause error) error {
	err := fmt.Errorf("the shelf cannot write, and takes nothing more until it is restarted: %w", cause)
	if e.broken.CompareAndSwap(nil, &err) {
		e.log.Error("refusing messages", "error", err)
	}
	return err
}

func (e *engine) Check() error {
	if err := cmp.Or(e.broken.Load(), e.trouble.Load()); err != nil {
		return *err
	}
	return nil
}

func (e *engine) Close() error {
	e.stopJanitor()
	e.writing.Lock()
	defer e.writing.Unlock()
	if e.wedged {
		return e.Check()
	}
	return errors.Join(e.db.Close(), e.bodies.Close(), e.blobs.Close(), e.lock.Close())
}

type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
