package flow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

// A storedBody reads the body of a large message for the upstream. It remembers any failure of the shelf, so that the
// upstream is not blamed for that. A Read may outlast the attempt.
type storedBody struct {
	message *shelf.Message
	bodies  blob.Store

	mu      sync.Mutex
	reader  io.ReadCloser
	failure error
}

// Seek opens the body again, so that it can be sent on another connection. It can go only to the start.
func (b *storedBody) Seek(offset int64, whence int) (int64, error) {
	if offset != 0 || whence != io.SeekStart {
		return 0, errors.ErrUnsupported
	}
	if err := b.close(); err != nil {
		return 0, err
	}
	reader, err := b.message.OpenBody(context.Background(), b.bodies)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reader = reader
	b.failure = err
	return 0, err
}

func (b *storedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return 0, os.ErrClosed
	}
	n, err := b.reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.failure = fmt.Errorf("read the body from the shelf: %w", err)
	}
	return n, err
}

// close closes the body, and returns the shelf's failure, if there was one.
func (b *storedBody) close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader != nil {
		_ = b.reader.Close() // The body was only read.
		b.reader = nil
	}
	return b.failure
}
