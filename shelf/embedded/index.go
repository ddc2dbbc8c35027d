package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// Each of the store's keys has in Pebble its extent, as [segment.Extent.Encode] writes it, and then its value.
// Two more keys are the engine's own. Their numbers have eight big-endian bytes each.
const (
	// formatKey has the store's format.
	formatKey = "F"
	// positionKey has the position of the first frame that the index may not have whole: sequence, segment and offset.
	positionKey = "P"

	storeFormat = 2
)

func (l location) indexOptions() *pebble.Options {
	o := &pebble.Options{
		FS:                          l.fs,
		FormatMajorVersion:          pebble.FormatValueSeparation,
		DisableWAL:                  true,
		CacheSize:                   48 << 20, // The memory tables count against this.
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 3,
		MaxOpenFiles:                128,
		L0StopWritesThreshold:       200, // A stall would hold up every flow.
		Logger:                      pebbleLog{l.log},
		// By default, Pebble ends the process when it meets damage. The read that met it gets an error in any case.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
	}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

// pebbleLog passes on the errors that Pebble logs.
type pebbleLog struct{ log *slog.Logger }

func (pebbleLog) Infof(string, ...any)                {}
func (l pebbleLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// A readOnlyIndex is Pebble, opened so that it changes no file.
type readOnlyIndex struct {
	*pebble.DB
	lock *pebble.Lock
}

// openIndexReadOnly fails with ErrLocked while an earlier version has the store open, since that locks only the index.
func (l location) openIndexReadOnly() (_ readOnlyIndex, err error) {
	lock, err := pebble.LockDirectory(l.path(indexName), l.fs)
	if err != nil {
		return readOnlyIndex{}, asLockError(err)
	}
	defer func() {
		if cause := recover(); cause != nil { // Pebble does not check all that it reads of a damaged file.
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = errors.Join(err, lock.Close())
		}
	}()
	o := l.indexOptions()
	o.Lock = lock
	o.ReadOnly = true
	o.DisableTableStats = true
	db, err := pebble.Open(l.path(indexName), o)
	return readOnlyIndex{DB: db, lock: lock}, err
}

func (x readOnlyIndex) Close() error { return errors.Join(x.DB.Close(), x.lock.Close()) }

// getRaw returns a copy of what Pebble has under a key, or nil.
func getRaw(r pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// scanRaw visits the keys in [from, to) with what Pebble has under them, until visit returns false.
func scanRaw(r pebble.Reader, from, to []byte, visit func(key, raw []byte) bool) error {
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for it.First(); it.Valid(); it.Next() {
		raw, err := it.ValueAndErr()
		if err != nil || !visit(it.Key(), raw) {
			break
		}
	}
	return it.Close() // Close returns any error that the iterator has met.
}

func encodePosition(p segment.Position) []byte {
	value := binary.BigEndian.AppendUint64(nil, p.Sequence)
	value = binary.BigEndian.AppendUint64(value, p.Segment)
	return binary.BigEndian.AppendUint64(value, uint64(p.Offset))
}

func decodePosition(value []byte) segment.Position {
	at := segment.Address{Segment: binary.BigEndian.Uint64(value[8:]), Offset: int64(binary.BigEndian.Uint64(value[16:]))}
	return segment.Position{Sequence: binary.BigEndian.Uint64(value), Address: at}
}

// verifyTables checks every block of the index. A scan would pass over those that only a compaction reads.
func (l location) verifyTables(index readOnlyIndex) error {
	levels, err := index.SSTables()
	if err != nil {
		return err
	}
	for _, table := range slices.Concat(levels...) {
		name := l.path(indexName, table.BackingSSTNum.String()+".sst")
		if err := l.verifyTable(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (l location) verifyTable(name string) error {
	file, err := l.fs.Open(name)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	options := l.indexOptions()
	options.EnsureDefaults()
	reader, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(reader.ValidateBlockChecksums(), reader.Close())
}
