// Package memory is a store that keeps its shelves in memory and forgets them when the process ends.
// It starts no goroutines, which suits tests and simulations.
package memory

import (
	"bytes"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

// New returns an empty store.
func New() shelf.Store { return local.New(new(engine)) }

// NewWithClock returns an empty store that takes its time from now, as a simulation needs.
func NewWithClock(now func() time.Time) shelf.Store {
	return local.NewWithClock(new(engine), now)
}

// engine implements [local.Engine] with a B-tree.
type engine struct {
	mu   sync.RWMutex
	keys btree.Map[string, entry]
}

// An entry is never changed, so linked keys can share a part.
type entry struct {
	value []byte
	parts [][]byte
}

func (e *engine) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	e.keys.Ascend(string(from), func(key string, found entry) bool {
		return key < string(to) && visit([]byte(key), found.value)
	})
	return nil
}

func (e *engine) Load(ranges []local.Range, maxBytes int, _ []byte) (items []local.Item, more bool, _ error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, r := range ranges {
		e.keys.Ascend(string(r.From), func(key string, found entry) bool {
			if key >= string(r.To) {
				return false
			}
			item := local.Item{Key: []byte(key), Value: bytes.Clone(found.value), Parts: make([]local.Part, len(found.parts))}
			for i, part := range found.parts {
				item.Parts[i].Data = bytes.Clone(part)
				maxBytes -= len(part)
			}
			items = append(items, item)
			more = maxBytes <= 0
			return !more
		})
		if more {
			break
		}
	}
	return items, more, nil
}

func (e *engine) Write(ops []local.Op) (local.Pending, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	entries := make([]entry, len(ops))
	for i, op := range ops {
		entries[i].value = bytes.Clone(op.Value)
		for _, part := range op.Parts {
			entries[i].parts = append(entries[i].parts, bytes.Clone(part))
		}
		if op.Link != nil {
			source, _ := e.keys.Get(string(op.Link.Key))
			if op.Link.Part >= len(source.parts) {
				return nil, local.ErrNoPart
			}
			entries[i].parts = [][]byte{source.parts[op.Link.Part]}
		}
	}
	for i, op := range ops {
		switch {
		case op.Value != nil:
			e.keys.Set(string(op.Key), entries[i])
		case op.End == nil:
			e.keys.Delete(string(op.Key))
		default:
			for _, key := range e.keys.Keys() {
				if key >= string(op.Key) && key < string(op.End) {
					e.keys.Delete(key)
				}
			}
		}
	}
	return local.Settled{}, nil
}

func (*engine) Check() error  { return nil }
func (*engine) Damage() error { return nil }
func (*engine) Close() error  { return nil }
