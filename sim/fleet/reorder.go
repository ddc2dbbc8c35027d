package fleet

import "sync"

// Producers must wait once the buffer holds more than either of these.
const (
	maxBufferedMessages = 4096
	maxBufferedBytes    = 64 << 20
)

// A reorderBuffer puts messages back into the planned order. It has no goroutine: the producer that adds
// the next message in that order emits all that are ready, while the other producers go on computing.
type reorderBuffer struct {
	emit func(position int, m *Message)
	// nextWillCome says that the next message is sure to come even while the other producers are blocked.
	// That is not so if an executor can be lost, because the blocked producers would have to take over its devices.
	nextWillCome bool

	mu sync.Mutex
	// pending has the messages that wait for their turn, by position, and bytes is their size.
	pending map[int]*Message
	bytes   int
	// blocked has a channel for each blocked producer, by the position of its message.
	blocked  map[int]chan struct{}
	next     int // the position to emit next
	emitting bool
	canceled bool
}

func newReorderBuffer(emit func(int, *Message), nextWillCome bool) *reorderBuffer {
	return &reorderBuffer{emit: emit, nextWillCome: nextWillCome, pending: map[int]*Message{}, blocked: map[int]chan struct{}{}}
}

// add must be called once for each position. m may be nil.
// If the buffer is full and is sure to drain, add blocks until m has been emitted.
func (b *reorderBuffer) add(position int, m *Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending[position] = m
	b.bytes += m.size()
	if !b.emitting {
		b.emitReady()
	}
	if position < b.next || b.canceled {
		return
	}
	full := len(b.pending) > maxBufferedMessages || b.bytes > maxBufferedBytes
	willDrain := b.nextWillCome || b.emitting
	if full && willDrain {
		unblocked := make(chan struct{})
		b.blocked[position] = unblocked
		b.mu.Unlock()
		<-unblocked
		b.mu.Lock()
	}
}

// emitReady emits messages in order until one is missing. The caller holds mu, which is released during each emit.
func (b *reorderBuffer) emitReady() {
	b.emitting = true
	for {
		m, ready := b.pending[b.next]
		if !ready {
			break
		}
		delete(b.pending, b.next)
		b.mu.Unlock()
		b.emit(b.next, m)
		b.mu.Lock()
		b.bytes -= m.size()
		b.unblock(b.next)
		b.next++
	}
	b.emitting = false
	if !b.nextWillCome {
		b.unblockAll()
	}
}

// unblock wakes the producer of one position. It wakes no others, since a fleet of many grades can have thousands blocked.
func (b *reorderBuffer) unblock(position int) {
	if unblocked, ok := b.blocked[position]; ok {
		close(unblocked)
		delete(b.blocked, position)
	}
}

func (b *reorderBuffer) unblockAll() {
	for position := range b.blocked {
		b.unblock(position)
	}
}

// cancel wakes all producers, and keeps later ones from blocking.
func (b *reorderBuffer) cancel() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.canceled = true
	b.unblockAll()
}
