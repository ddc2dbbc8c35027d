// Package agenda keeps things until their time comes.
package agenda

import (
	"container/heap"
	"math"
	"time"
)

// Never is later than any time.
const Never = time.Duration(math.MaxInt64)

// An Agenda returns its items in the order of their times, and among equals in the order in which they were added.
// The zero Agenda is empty. It is not safe for concurrent use.
type Agenda[T any] struct {
	entries entries[T]
	added   uint64
}

// Len returns the number of items.
func (a *Agenda[T]) Len() int { return len(a.entries) }

// Add adds an item that is due at a time.
func (a *Agenda[T]) Add(at time.Duration, item T) {
	a.entries = append(a.entries, entry[T]{at: at, order: a.added, item: item})
	a.added++
	heap.Fix(&a.entries, len(a.entries)-1) // Unlike heap.Push, this allocates nothing.
}

// Next returns the time of the first item, or [Never] if there is none.
func (a *Agenda[T]) Next() time.Duration {
	if len(a.entries) == 0 {
		return Never
	}
	return a.entries[0].at
}

// Take removes the first item, which must exist, and returns it with its time.
func (a *Agenda[T]) Take() (time.Duration, T) {
	first := a.entries[0]
	heap.Pop(&a.entries)
	return first.at, first.item
}

type entry[T any] struct {
	at    time.Duration
	order uint64
	item  T
}

// entries is a [heap.Interface].
type entries[T any] []entry[T]

func (e *entries[T]) Len() int      { return len(*e) }
func (e *entries[T]) Swap(i, j int) { (*e)[i], (*e)[j] = (*e)[j], (*e)[i] }
func (e *entries[T]) Push(x any)    { *e = append(*e, x.(entry[T])) }

func (e *entries[T]) Less(i, j int) bool {
	a, b := &(*e)[i], &(*e)[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

// Pop returns nil, since Take already has the entry.
func (e *entries[T]) Pop() any {
	last := len(*e) - 1
	(*e)[last] = entry[T]{}
	*e = (*e)[:last]
	return nil
}
