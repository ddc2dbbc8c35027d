package mqtt

import "sync"

// maxCopied is the size in bytes past which a packet is worth a write of its own.
const maxCopied = 64 << 10

var batchBuffers = sync.Pool{New: func() any { return new([]byte) }}

// A batch gathers packets for one write. It has a buffer only while it has packets. The zero batch is empty.
type batch struct{ buffer *[]byte }

// add puts a packet behind the others. If the packet is large, it writes them all.
func (b *batch) add(packet []byte, write func([]byte) error) error {
	if len(packet) > maxCopied {
		if err := b.flush(write); err != nil {
			return err
		}
		return write(packet)
	}
	if b.buffer == nil {
		b.buffer = batchBuffers.Get().(*[]byte)
	}
	*b.buffer = append(*b.buffer, packet...)
	return nil
}

// flush writes the packets, if there are any, and empties the batch.
func (b *batch) flush(write func([]byte) error) error {
	if b.buffer == nil {
		return nil
	}
	err := write(*b.buffer)
	*b.buffer = (*b.buffer)[:0]
	batchBuffers.Put(b.buffer)
	b.buffer = nil
	return err
}
