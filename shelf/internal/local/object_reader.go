package local

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/simdc/deviceflow/shelf/blob"
)

// An objectReader reads an object chunk by chunk. Close may be called during a Read.
type objectReader struct {
	reader Reader
	object prefix
	size   int64

	mu     sync.Mutex
	closed bool
	// offset is how much has been read. The chunks follow it, and are in buffer.
	offset int64
	chunks []Item
	buffer *[readSize + readSlack]byte
}

func (r *objectReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
		return 0, os.ErrClosed
	case r.offset == r.size:
		return 0, io.EOF
	case len(r.chunks) == 0:
		if err := r.loadChunks(); err != nil {
			return 0, err
		}
	}

	start := r.offset - r.offset%chunkSize
	if len(r.chunks) == 0 || numberAt(r.object.afterTag(r.chunks[0].Key), 0) != uint64(start) {
		return 0, fmt.Errorf("%w: the shelf lacks its bytes from %d on", blob.ErrNoObject, start)
	}
	chunk := r.chunks[0].Parts[0]
	if chunk.Err != nil {
		return 0, fmt.Errorf("%w: %w", blob.ErrNoObject, chunk.Err)
	}
	rest := chunk.Data[r.offset-start:]
	n := copy(p, rest)
	r.offset += int64(n)
	if n == len(rest) {
		r.chunks = r.chunks[1:]
	}
	return n, nil
}

func (r *objectReader) loadChunks() (err error) {
	if r.buffer == nil {
		r.buffer = readBuffers.Get().(*[readSize + readSlack]byte)
	}
	rest := Range{From: r.object.key(chunkTag, uint64(r.offset)), To: r.object.end()}
	r.chunks, _, err = r.reader.Load([]Range{rest}, readSize, r.buffer[:])
	return err
}

func (r *objectReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.buffer != nil {
		readBuffers.Put(r.buffer)
	}
	r.closed = true
	r.buffer = nil
	r.chunks = nil
	return nil
}
