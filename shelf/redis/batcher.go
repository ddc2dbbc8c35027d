package redis

import (
	"slices"
	"sync"

	"github.com/simdc/deviceflow/shelf"
)

const (
	// maxBatchItems and maxBatchBytes bound a batch, and so the time for which it keeps Redis from other clients.
	maxBatchItems = 256
	maxBatchBytes = shelf.MaxBatch
	// usualSenders is how many batches may be under way before the next must wait, and so grows. With two,
	// Redis works on one batch while this process handles the answers to the other.
	usualSenders = 2
	// maxSenders is that limit while full batches are waiting.
	maxSenders = 16
)

// A batcher gathers the items that arrive while earlier ones are under way, so that one round trip serves them all.
// An item that finds the batcher idle is sent at once, by its own caller.
type batcher[T any] struct {
	// send sends a batch, and stores each item's result in that item.
	send func(items []T)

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

// do returns when an item has been sent and has its result. The item adds about size bytes to the round trip.
// It takes no context, because a round trip that others share cannot be called off. callTimeout bounds each one.
func (b *batcher[T]) do(item T, size int) {
	b.mu.Lock()
	own := b.openBatch()
	own.items = append(own.items, item)
	own.bytes += size
	var next *batch[T]
	if b.senders < usualSenders || (len(b.waiting) > 1 && b.senders < maxSenders) {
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
func (b *batcher[T]) openBatch() *batch[T] {
	if n := len(b.waiting); n > 0 {
		if last := b.waiting[n-1]; len(last.items) < maxBatchItems && last.bytes < maxBatchBytes {
			return last
		}
	}
	opened := &batch[T]{sent: make(chan struct{})}
	b.waiting = append(b.waiting, opened)
	return opened
}

// takeBatch removes the oldest batch, which the caller must then send. The caller holds mu.
func (b *batcher[T]) takeBatch() *batch[T] {
	oldest := b.waiting[0]
	b.waiting = slices.Delete(b.waiting, 0, 1)
	return oldest
}

// sendBatch sends one batch, and leaves the next to a new goroutine.
func (b *batcher[T]) sendBatch(current *batch[T]) {
	b.send(current.items)
	close(current.sent)

	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.senders--
		return
	}
	go b.sendBatch(b.takeBatch())
}
