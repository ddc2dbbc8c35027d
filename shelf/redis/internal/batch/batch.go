// Package batch gathers the items that arrive while earlier ones are under way, so that one round trip or one write serves them all.
package batch

import (
	"slices"
	"sync"
)

const (
	// usualSenders is how many batches may be under way before the next must wait, and so grows. With two,
	// the other side works on one batch while this process handles the results of the other.
	usualSenders = 2
	// MaxSenders is that limit while full batches are waiting.
	MaxSenders = 16
)

// A Batcher gathers items into batches. An item that finds it idle is sent at once, by its own caller.
// It is safe for concurrent use once its exported fields are set.
type Batcher[T any] struct {
	// Send sends a batch, and stores each item's result in that item.
	Send func(items []T)
	// A batch takes no more items once it has MaxItems or MaxBytes.
	MaxItems, MaxBytes int

	mu sync.Mutex
	// waiting has the batches that have not been sent, oldest first. Only the last takes more items.
	waiting []*batch[T]
	senders int
}

type batch[T any] struct {
	items []T
	bytes int
	sent  chan struct{}
}

// Do returns when an item has been sent and has its result. The item adds about size bytes to its batch.
// It takes no context, because work that others share cannot be called off.
func (b *Batcher[T]) Do(item T, size int) {
	b.mu.Lock()
	own := b.openBatch()
	own.items = append(own.items, item)
	own.bytes += size
	var next *batch[T]
	if b.senders < usualSenders || (len(b.waiting) > 1 && b.senders < MaxSenders) {
		b.senders++
		next = b.takeBatch()
	}
	b.mu.Unlock()

	if next != nil {
		b.sendBatch(next)
	}
	<-own.sent
}

// openBatch returns the batch that takes the next item. The caller holds mu.
func (b *Batcher[T]) openBatch() *batch[T] {
	if n := len(b.waiting); n > 0 {
		if last := b.waiting[n-1]; len(last.items) < b.MaxItems && last.bytes < b.MaxBytes {
			return last
		}
	}
	opened := &batch[T]{sent: make(chan struct{})}
	b.waiting = append(b.waiting, opened)
	return opened
}

// takeBatch removes the oldest batch, which the caller must then send. The caller holds mu.
func (b *Batcher[T]) takeBatch() *batch[T] {
	oldest := b.waiting[0]
	b.waiting = slices.Delete(b.waiting, 0, 1)
	return oldest
}

// sendBatch sends one batch, and leaves the next to a new goroutine.
func (b *Batcher[T]) sendBatch(current *batch[T]) {
	b.Send(current.items)
	close(current.sent)

	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.senders--
		return
	}
	go b.sendBatch(b.takeBatch())
}
