// Package local is the store for a single process, written once over any ordered key-value engine.
// Packages memory and embedded supply the engines.
package local

import (
	"bytes"
	"errors"
	"slices"
)

// A Reader reads an ordered key-value map. Beside its value, which is small, a key may have parts: strings of bytes,
// such as messages, that the engine keeps elsewhere and that can be damaged one by one.
type Reader interface {
	// Scan visits the keys in [from, to) in order until visit returns false. It does not read their parts.
	// The slices are valid only during the visit.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
	// Load returns the keys of each range in turn, with their parts. It stops once it has read about maxBytes,
	// and then reports that there may be more. The caller owns the items, whose parts may use the memory of buffer.
	Load(ranges []Range, maxBytes int, buffer []byte) (items []Item, more bool, err error)
}

// An Engine is a Reader with atomic writes.
type Engine interface {
	Reader
	// Write applies ops atomically, and keeps no reference to them. Reads see them at once. Writes survive
	// a crash in the order in which they returned. After an error, nothing has changed.
	Write(ops []Op) (Pending, error)
	// Check says why the engine should be given no new messages, or returns nil.
	Check() error
	// Damage describes the damage that the engine has found to parts that it still has, and what to do about it, or returns nil.
	Damage() error
	Close() error
}

// A Pending is a write that may not have reached the disk.
type Pending interface {
	// Sync returns once the write is sure to survive a crash. After an error the engine takes no more writes.
	Sync() error
}

// Settled is a Pending for which nobody needs to wait.
type Settled struct{}

// Sync implements [Pending].
func (Settled) Sync() error { return nil }

// A Range has the keys in [From, To).
type Range struct{ From, To []byte }

// Contains reports whether the range has a key.
func (r Range) Contains(key []byte) bool {
	return bytes.Compare(r.From, key) <= 0 && bytes.Compare(key, r.To) < 0
}

// An Item is a key with all that it has.
type Item struct {
	Key, Value []byte
	Parts      []Part
}

// A Part has verified bytes, or else the reason why they cannot be had.
type Part = struct {
	Data []byte
	Err  error
}

// An Op sets Key to Value. If Value is nil it deletes Key, or [Key, End) if End is set.
type Op struct {
	Key, Value, End []byte
	// Parts become the key's parts. An empty one stands for a part that has been lost.
	Parts [][]byte
	// Link, if set, gives the key one part that another key had before this write. The part is not copied.
	Link *Link
}

// A Link names a part of a key, counted from 0.
type Link struct {
	Key  []byte
	Part int
}

// ErrNoPart means that a link names a part that is not there.
var ErrNoPart = errors.New("a message that is to be moved is no longer in the log")

// only returns the range that has just one key.
func only(key []byte) Range { return Range{From: key, To: append(slices.Clip(key), 0)} }

// get returns a copy of key's value, or nil if there is no such key.
func get(r Reader, key []byte) (value []byte, err error) {
	err = r.Scan(key, only(key).To, func(_, v []byte) bool {
		value = append([]byte{}, v...)
		return false
	})
	return value, err
}

// writeDurably is Write for a caller that waits for the sync.
func writeDurably(e Engine, ops []Op) error {
	pending, err := e.Write(ops)
	if err != nil {
		return err
	}
	return pending.Sync()
}

// forEachBatch loads all the keys of a range, about a megabyte at a time.
func forEachBatch(r Reader, keys Range, visit func([]Item) error) error {
	for {
		items, more, err := r.Load([]Range{keys}, 1<<20, nil)
		if err != nil || len(items) == 0 {
			return err
		}
		if err := visit(items); err != nil || !more {
			return err
		}
		keys.From = only(items[len(items)-1].Key).To
	}
}
