// Package local is the store for a single process, written once over any ordered key-value engine.
// Packages memory and embedded supply the engines.
package local

import (
	"slices"

	"github.com/simdc/deviceflow/shelf/blob"
)

// An Engine is an ordered key-value map with atomic writes, and a place for large bodies.
type Engine interface {
	// Scan visits the keys in [from, to) in order until visit returns false.
	// The slices are valid only during the visit.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
	// Write applies ops atomically. Writes survive a crash in the order in which they returned,
	// and a durable one has survived once it returns.
	Write(ops []Op, durable bool) error
	// Reclaim tells the engine where space can be won back.
	Reclaim(Garbage)
	// Check says why the engine should be given no new messages, or returns nil.
	Check() error
	Close() error

	// Bodies has the large bodies of all shelves. Blobs is the store's [shelf.Store.Blobs].
	Bodies() ListedStore
	Blobs() blob.Store
}

// A ListedStore is a blob store that can name all its objects, so that those which nothing claims can be found.
type ListedStore interface {
	blob.Store
	Names() ([]string, error)
}

// An Op sets Key to Value. If Value is nil it deletes Key, or [Key, End) if End is set.
type Op struct {
	Key, Value, End []byte
}

// Garbage describes deleted keys. It replaces the last Garbage with the same From, but sizes add up.
type Garbage struct {
	From, To []byte // the span in which keys were deleted
	Size     int64  // bytes, roughly
	// Dead, if set, begins a span up to To that holds no live key and will not be written again.
	Dead []byte
}

// get returns a copy of key's value, or nil.
func get(e Engine, key []byte) (value []byte, err error) {
	err = e.Scan(key, append(slices.Clip(key), 0), func(_, v []byte) bool {
		value = append([]byte{}, v...)
		return false
	})
	return value, err
}
