package strategy

import (
	"runtime"
	"sync"
	"weak"
)

// A memo lets strategies share what is costly to make: a curve's table, or a file's rows. Flows often
// differ only in a window or a dropout, and a proxy compiles a flow again to change or to preview it.
// A value is remembered for as long as anyone points to it.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]weak.Pointer[memoEntry[V]]
}

type memoEntry[V any] struct {
	once  sync.Once
	value V
	err   error
}

// get returns the value that build gives, which must depend only on key. Callers must not change it.
func (m *memo[K, V]) get(key K, build func() (V, error)) (*V, error) {
	e := m.entry(key)
	e.once.Do(func() { e.value, e.err = build() })
	return &e.value, e.err // a pointer into the entry keeps it alive
}

// entry returns the entry for a key, which it creates if none is alive.
func (m *memo[K, V]) entry(key K) *memoEntry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	e := m.entries[key].Value()
	if e == nil {
		e = new(memoEntry[V])
		if m.entries == nil {
			m.entries = map[K]weak.Pointer[memoEntry[V]]{}
		}
		m.entries[key] = weak.Make(e)
		runtime.AddCleanup(e, m.forget, key)
	}
	return e
}

// forget removes a key after its entry has been collected.
func (m *memo[K, V]) forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries[key].Value() == nil { // otherwise the key has a new entry by now
		delete(m.entries, key)
	}
}
