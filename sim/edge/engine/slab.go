package engine

import (
	"fmt"
	"iter"
)

// MaxUnderWay limits the tasks or tuples that exist at once, so that a system which falls ever
// further behind ends with an error before the machine runs out of memory.
const MaxUnderWay = 10_000_000

// ErrBacklog says that a run passed MaxUnderWay.
var ErrBacklog = fmt.Errorf(
	"the work under way at once passed the limit of %d: shorten the run, or give the system more capacity", MaxUnderWay)

// A Slab holds the items that events refer to, under small ids. The id of a removed item is used again.
type Slab[T any] struct {
	items []T
	free  []int32
}

// Add returns an id and its item, which the caller must overwrite. It invalidates earlier pointers.
func (s *Slab[T]) Add() (int32, *T) {
	if n := len(s.free) - 1; n >= 0 {
		id := s.free[n]
		s.free = s.free[:n]
		return id, &s.items[id]
	}
	s.items = append(s.items, *new(T))
	return int32(len(s.items) - 1), &s.items[len(s.items)-1]
}

// At returns an item that has been added and not removed.
func (s *Slab[T]) At(id int32) *T { return &s.items[id] }

// Remove frees an item's id.
func (s *Slab[T]) Remove(id int32) { s.free = append(s.free, id) }

// Full reports whether the slab has passed MaxUnderWay.
func (s *Slab[T]) Full() bool { return len(s.items) > MaxUnderWay }

// All yields the items that have not been removed.
func (s *Slab[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		removed := make([]bool, len(s.items))
		for _, id := range s.free {
			removed[id] = true
		}
		for i := range s.items {
			if !removed[i] && !yield(&s.items[i]) {
				return
			}
		}
	}
}
