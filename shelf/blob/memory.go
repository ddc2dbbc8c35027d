package blob

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
)

// Memory is a Store that ends with its process. The zero value is empty and ready to use.
type Memory struct {
	mu      sync.RWMutex
	objects map[string][]byte
}

// Put implements [Store].
func (m *Memory) Put(_ context.Context, name string, r io.Reader, _ int64) (int64, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects == nil {
		m.objects = map[string][]byte{}
	}
	m.objects[name] = data
	return int64(len(data)), nil
}

// Open implements [Store].
func (m *Memory) Open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	data, found := m.objects[name]
	if !found {
		return nil, 0, fmt.Errorf("%w: there is no %s in memory", ErrNoObject, name)
	}
	return io.NopCloser(bytes.NewReader(data)), int64(len(data)), nil
}

// Delete implements [Store].
func (m *Memory) Delete(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, name)
	return nil
}

// Names returns the names of all objects.
func (m *Memory) Names() ([]string, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Keys(m.objects)), nil
}
