package embedded

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/simdc/deviceflow/shelf/internal/local"
	"github.com/simdc/deviceflow/shelf/internal/segment"
)

const (
	// maxUnapplied is the size in bytes at which changes are applied to the index although nobody has asked to read them.
	maxUnapplied = 512 << 10
	// maxRetained is the size in bytes above which a buffer of changes is not kept for reuse.
	maxRetained = 1 << 20
)

// engine implements [local.Engine]. Code that needs several of its mutexes takes them in the order in which they are declared.
type engine struct {
	location location
	health   health
	lock     io.Closer
	db       *pebble.DB
	log      *segment.Log
	view     view
	// markErr says that the mark was damaged when the engine started.
	markErr        error
	stopBackground func()

	// reading is held for reading from the time when a reference is looked up until its parts have been read.
	// A segment is deleted only after this has been locked for writing.
	reading sync.RWMutex

	// writeMu keeps the changes in the same order in the log and in the index.
	writeMu sync.Mutex
	// writes counts all writes, and deletions the keys and the ranges that they have deleted.
	writes, deletions uint64
	// parts and changes are reused by each write.
	parts   [][]byte
	changes []byte

	indexMu sync.Mutex
	// unapplied has the changes that are in the log and not yet in the index. Applying many at once is cheaper.
	unapplied []byte
	sorter    changeSorter
	// position is that of the frame which has the last of those changes, or a later one.
	position segment.Position
}

// Write implements [local.Engine].
func (e *engine) Write(ops []local.Op) (local.Pending, error) {
	e.writeMu.Lock()
	defer e.writeMu.Unlock()
	return e.write(ops)
}

// write is Write for a caller that holds writeMu.
func (e *engine) write(ops []local.Op) (local.Pending, error) {
	if err := e.health.permanent(); err != nil {
		return nil, err
	}
	linked, err := e.resolveLinks(ops)
	if err != nil {
		return nil, err
	}
	defer func() {
		clear(e.parts)
		e.parts = e.parts[:0]
	}()
	maxChanges := 0
	for i := range ops {
		e.parts = append(e.parts, ops[i].Parts...)
		maxChanges += maxChangeSize(&ops[i])
	}

	e.changes = e.changes[:0]
	frame, err := e.log.Append(e.parts, maxChanges, func(rest segment.Extent) []byte {
		for i := range ops {
			op := &ops[i]
			var extent segment.Extent
			extent, rest = rest.Cut(len(op.Parts))
			if op.Link != nil {
				extent = linked[i]
			}
			if op.Value == nil {
				e.deletions++
			}
			e.changes = appendChange(e.changes, op, extent)
		}
		return e.changes
	})
	if err != nil {
		return nil, e.health.refuse(err)
	}
	e.writes++

	e.indexMu.Lock()
	defer e.indexMu.Unlock()
	e.unapplied = append(e.unapplied, e.changes...)
	e.position = frame.Position
	if cap(e.changes) > maxRetained {
		e.changes = nil
	}
	if len(e.unapplied) >= maxUnapplied {
		if err := e.apply(); err != nil {
			return nil, err
		}
	}
	if e.location.scratch {
		return local.Settled{}, nil
	}
	return frame, nil
}

// resolveLinks returns the extent to which each operation links, or nil if none has a link. The caller holds writeMu,
// so that no part is relocated meanwhile.
func (e *engine) resolveLinks(ops []local.Op) (linked []segment.Extent, _ error) {
	var sources map[string]segment.Extent
	for i := range ops {
		link := ops[i].Link
		if link == nil {
			continue
		}
		if linked == nil {
			linked = make([]segment.Extent, len(ops))
			sources = map[string]segment.Extent{}
		}
		source, known := sources[string(link.Key)]
		if !known {
			var err error
			if source, err = e.extentOf(link.Key); err != nil {
				return nil, err
			}
			sources[string(link.Key)] = source
		}
		if link.Part >= len(source.Parts) {
			return nil, local.ErrNoPart
		}
		linked[i] = source.Slice(link.Part)
	}
	return linked, nil
}

// extentOf returns the extent of a key, which is empty if there is no such key.
func (e *engine) extentOf(key []byte) (extent segment.Extent, _ error) {
	if err := e.catchUp(); err != nil {
		return extent, err
	}
	raw, err := getRaw(e.db, key)
	if raw != nil {
		_, err = extent.Decode(raw)
	}
	return extent, err
}

// catchUp lets reads of the index see all writes that have returned.
func (e *engine) catchUp() error {
	e.indexMu.Lock()
	defer e.indexMu.Unlock()
	if len(e.unapplied) == 0 {
		return nil
	}
	return e.apply()
}

// apply gives the index the unapplied changes, with the position from which a replay would have to start.
// The caller holds indexMu.
func (e *engine) apply() error {
	b := e.db.NewBatch()
	err := e.sorter.addTo(b, e.unapplied)
	if err == nil {
		err = b.Set([]byte(positionKey), encodePosition(e.position), nil)
	}
	if err == nil {
		err = b.Commit(pebble.NoSync)
	}
	if err != nil {
		return e.health.failForGood(err)
	}
	e.unapplied = e.unapplied[:0]
	if cap(e.unapplied) > maxRetained {
		e.unapplied = nil
	}
	return b.Close()
}

// Scan implements [local.Reader].
func (e *engine) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if err := e.catchUp(); err != nil {
		return err
	}
	return e.view.Scan(from, to, visit)
}

// Load implements [local.Reader].
func (e *engine) Load(ranges []local.Range, maxBytes int, buffer []byte) ([]local.Item, bool, error) {
	if err := e.catchUp(); err != nil {
		return nil, false, err
	}
	e.reading.RLock()
	defer e.reading.RUnlock()
	references, more, err := e.view.find(ranges, maxBytes)
	if err != nil {
		return nil, false, err
	}
	var last segment.Address
	for _, r := range references {
		if last.Before(r.extent.Address) {
			last = r.extent.Address
		}
	}
	if err := e.log.SyncTo(last); err != nil {
		return nil, false, err
	}
	items, err := e.view.read(references, buffer)
	return items, more, err
}

// seal ends the open frame, brings the index up to it, and returns the position after it.
func (e *engine) seal() (segment.Position, error) {
	e.writeMu.Lock()
	defer e.writeMu.Unlock()
	e.indexMu.Lock()
	defer e.indexMu.Unlock()
	e.position = e.log.Seal()
	return e.position, e.apply()
}

// checkpoint makes the index durable, so that no frame so far will have to be replayed.
func (e *engine) checkpoint() error {
	if err := e.health.permanent(); err != nil {
		return err
	}
	position, err := e.seal()
	if err != nil {
		return err
	}
	if err := e.db.Flush(); err != nil {
		return err
	}
	return e.log.SetCheckpoint(position)
}

// Check implements [local.Engine].
func (e *engine) Check() error { return e.location.withAdvice(e.health.check()) }

// Damage implements [local.Engine].
func (e *engine) Damage() error {
	causes := e.view.damage.causes()
	if len(causes) == 0 && e.markErr != nil {
		return fmt.Errorf("%w; it has been made again, and a restart ends this report", e.markErr)
	}
	if len(causes) == 0 {
		return nil
	}
	err := causes[0]
	if len(causes) > 1 {
		err = fmt.Errorf("%w; %d segments are damaged in all", err, len(causes))
	}
	return fmt.Errorf("%w; purge the messages that fail because of it, or stop the proxy and run: %s", err, e.location.repairCommand())
}

// Close implements [local.Engine]. It does not wait for a disk that takes no writes. All that was acknowledged is
// in the log then, and the next start replays it.
func (e *engine) Close() error {
	closed := make(chan error, 1)
	go func() {
		if e.stopBackground != nil {
			e.stopBackground()
		}
		err := errors.Join(e.checkpoint(), e.db.Close(), e.log.Close())
		if e.lock != nil {
			err = errors.Join(err, e.lock.Close())
		}
		closed <- err
	}()
	return e.health.unlessStalled(closed)
}
