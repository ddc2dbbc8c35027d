package h2

import (
	"sync"
	"sync/atomic"
)

// These limits bound the bytes that all the streams of the process have buffered. They are variables for the tests' sake.
var (
	// tightMemory is where windows go back to their first size.
	tightMemory int64 = 256 << 20
	// heldMemory is where a stream is reset if it brings more bytes, and none of its bytes has moved on yet.
	heldMemory int64 = 1 << 30
	// maxMemory is where any stream is reset if it brings more bytes than can move on at once.
	maxMemory int64 = 3 << 29
)

var buffered atomic.Int64

// Buffered returns how many bytes of bodies all the streams of the process have in memory.
func Buffered() int64 { return buffered.Load() }

// MemoryIsTight reports whether streams should buffer no more than they must.
func MemoryIsTight() bool { return buffered.Load() > tightMemory }

// A chunk is a piece of a Buffer.
type chunk struct {
	data []byte
	next *chunk
	pool *sync.Pool
}

// chunkSizes has small sizes too, so that a short message which is held for hours takes little memory.
var (
	chunkSizes = [...]int{512, 4 << 10, frameSize}
	chunkPools [len(chunkSizes)]sync.Pool
)

// newChunk returns the smallest chunk that has room for size bytes, or else the largest.
func newChunk(size int) *chunk {
	class := 0
	for class < len(chunkSizes)-1 && chunkSizes[class] < size {
		class++
	}
	buffered.Add(int64(chunkSizes[class]))
	if c, ok := chunkPools[class].Get().(*chunk); ok {
		return c
	}
	return &chunk{data: make([]byte, 0, chunkSizes[class]), pool: &chunkPools[class]}
}

func (c *chunk) room() int { return cap(c.data) - len(c.data) }

func (c *chunk) free() {
	buffered.Add(-int64(cap(c.data)))
	c.data, c.next = c.data[:0], nil
	c.pool.Put(c)
}

// A Buffer is a queue of bytes in pooled memory, which counts towards [Buffered] until it has been read or released.
// The zero Buffer is empty. It is not safe for concurrent use.
type Buffer struct {
	first, last *chunk
	// The next byte to read is at offset in current. Unless the buffer keeps what is read, current is first.
	current *chunk
	offset  int
	unread  int

	keeping bool
	kept    int
}

// Len returns how many bytes are unread.
func (b *Buffer) Len() int { return b.unread }

// Write appends p. It never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if b.last == nil || b.last.room() == 0 {
			c := newChunk(b.unread + len(rest))
			b.link(c, c)
		}
		n := min(len(rest), b.last.room())
		b.last.data = append(b.last.data, rest[:n]...)
		b.unread += n
		rest = rest[n:]
	}
	return len(p), nil
}

// link appends a list of chunks.
func (b *Buffer) link(first, last *chunk) {
	if b.last == nil {
		b.first, b.current = first, first
	} else {
		b.last.next = first
	}
	b.last = last
}

// next reads up to n bytes, and at least one. They are valid until trim.
func (b *Buffer) next(n int) []byte {
	if b.offset == len(b.current.data) {
		b.current, b.offset = b.current.next, 0
	}
	p := b.current.data[b.offset:min(b.offset+n, len(b.current.data))]
	b.offset += len(p)
	b.unread -= len(p)
	b.kept += len(p)
	return p
}

// trim frees the chunks that have been read, unless the buffer keeps them.
func (b *Buffer) trim() {
	if b.keeping {
		return
	}
	if b.unread == 0 {
		b.current, b.offset = nil, 0
		b.last = nil
	}
	for b.first != b.current {
		read := b.first
		b.first = read.next
		read.free()
	}
	b.kept = 0
}

// Take reads up to n bytes, and appends them to dst.
func (b *Buffer) Take(dst []byte, n int) []byte {
	for end := len(dst) + min(n, b.unread); len(dst) < end; {
		dst = append(dst, b.next(end-len(dst))...)
	}
	b.trim()
	return dst
}

// Move appends up to n bytes of from, which must not be keeping. If that is all of a large buffer, the bytes are not copied.
func (b *Buffer) Move(from *Buffer, n int) {
	n = min(n, from.unread)
	fitsLastChunk := b.last != nil && n <= b.last.room()
	if n > 0 && n == from.unread && from.offset == 0 && !fitsLastChunk {
		b.link(from.first, from.last)
		b.unread += n
		*from = Buffer{}
		return
	}
	for n > 0 {
		moved, _ := b.Write(from.next(n))
		n -= moved
	}
	from.trim()
}

// Keep makes an empty buffer keep the bytes that are read, so that they can be read again.
func (b *Buffer) Keep() { b.keeping = true }

// Kept returns how many bytes have been read and kept.
func (b *Buffer) Kept() int { return b.kept }

// Forget ends Keep.
func (b *Buffer) Forget() {
	b.keeping = false
	b.trim()
}

// Rewind makes all bytes unread again. It reports false if they have not been kept.
func (b *Buffer) Rewind() bool {
	if b.keeping {
		b.current, b.offset = b.first, 0
		b.unread += b.kept
		b.kept = 0
	}
	return b.keeping
}

// Release empties the buffer.
func (b *Buffer) Release() {
	b.unread = 0
	b.Forget()
}
