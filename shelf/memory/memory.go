// Package memory is a store that keeps its shelves in memory and forgets them when the process ends.
// It starts no goroutines, which suits tests and simulations.
package memory

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/internal/local"
)

// New returns an empty store.
func New() shelf.Store { return local.New(&engine{files: map[string][]byte{}}) }

// NewWithClock returns an empty store that takes its time from now, as a simulation needs.
func NewWithClock(now func() time.Time) shelf.Store {
	return local.NewWithClock(&engine{files: map[string][]byte{}}, now)
}

type engine struct {
	mu    sync.RWMutex
	keys  btree.Map[string, []byte]
	files map[string][]byte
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

func (e *engine) WriteFile(name string, r io.Reader) (int64, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return 0, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.files[name] = data
	return int64(len(data)), nil
}

func (e *engine) OpenFile(name string) (io.ReadCloser, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	data, ok := e.files[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (e *engine) RemoveFile(name string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.files, name)
	return nil
}

func (e *engine) Files() ([]string, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Keys(e.files)), nil
}

func (*engine) Reclaim(local.Garbage) {}
func (*engine) Check() error          { return nil }
func (*engine) Close() error          { return nil }
