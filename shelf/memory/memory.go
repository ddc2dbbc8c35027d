// Package memory is a store that keeps its shelves in memory and forgets them when the process ends.
// It starts no goroutines, which suits tests and simulations.
package memory

import (
	"bytes"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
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
	keys btree.Map[string, []byte]

	bodies, blobs blob.Memory
}

func (e *engine) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	e.mu.RLock()
	defer e.mu.RUnlock()
	e.keys.Ascend(string(from), func(key string, value []byte) bool {
		return key < string(to) && visit([]byte(key), value)
	})
	return nil
}

func (e *engine) Write(ops []local.Op, _ bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, op := range ops {
		switch {
		case op.Value != nil:
			e.keys.Set(string(op.Key), bytes.Clone(op.Value))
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
	return nil
}

func (e *engine) Bodies() local.ListedStore { return &e.bodies }
func (e *engine) Blobs() blob.Store         { return &e.blobs }

func (*engine) Reclaim(local.Garbage) {}
func (*engine) Check() error          { return nil }
func (*engine) Close() error          { return nil }
