package results

import "slices"

// A lowestMap keeps a value for each of the lowest keys that it has seen, up to a limit.
//
// A key that has been refused or evicted can never come back. So each value that remains has seen all of its key's
// updates, and the result does not depend on their order.
type lowestMap[K comparable, V any] struct {
	limit   int
	compare func(a, b K) int
	create  func() *V

	keys      []K // in order
	values    map[K]*V
	truncated bool // some key was refused or evicted
}

func newLowestMap[K comparable, V any](limit int, compare func(a, b K) int, create func() *V) *lowestMap[K, V] {
	return &lowestMap[K, V]{limit: limit, compare: compare, create: create, values: map[K]*V{}}
}

// get returns a key's value, which it creates if need be. It returns nil if the key is too high to be kept.
func (m *lowestMap[K, V]) get(key K) *V {
	if value := m.values[key]; value != nil {
		return value
	}
	at, _ := slices.BinarySearchFunc(m.keys, key, m.compare)
	if len(m.keys) == m.limit {
		m.truncated = true
		if at == m.limit {
			return nil
		}
		delete(m.values, m.keys[m.limit-1])
		m.keys = m.keys[:m.limit-1]
	}
	m.keys = slices.Insert(m.keys, at, key)
	m.values[key] = m.create()
	return m.values[key]
}
