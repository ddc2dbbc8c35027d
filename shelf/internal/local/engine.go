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
	// and a durable write is sure to survive once it has returned.
	Write(ops []Op, durable bool) error
	// Reclaim tells the engine where space can be won back.
	Reclaim(Garbage)
	// Check says why the engine should be given no new messages, or returns nil.
	Check() error
	Close() error

	// Bodies has the large bodies of all shelves.
	Bodies() ListedStore
	// Blobs is what [shelf.Store.Blobs] returns.
	Blobs() blob.Store
}

// A ListedStore is a blob store that can name all its objects, so that unclaimed objects can be found.
type ListedStore interface {
	blob.Store
	Names() ([]string, error)
}

// An Op sets Key to Value. If Value is nil it deletes Key, or [Key, End) if End is set.
type Op struct {
	Key, Value, End []byte
}

// Garbage describes the deleted keys of one shelf. It replaces the last Garbage that had the same From,
// except that their sizes add up.
type Garbage struct {
	// The keys were deleted within [From, To).
	From, To []byte
	// Size is roughly how many bytes were deleted.
	Size int64
	// DeadFrom, if set, says that [DeadFrom, To) holds no key any more, and will not be written again.
	DeadFrom []byte
}

// get returns a copy of key's value, or nil if the engine has no such key.
func get(e Engine, key []byte) (value []byte, err error) {
	nextKey := append(slices.Clip(key), 0)
	err = e.Scan(key, nextKey, func(_, v []byte) bool {
		value = append([]byte{}, v...)
		return false
	})
	return value, err
}
