package link

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// pieceOverhead is about how much memory a piece takes besides its bytes.
const pieceOverhead = 128

// A Writer passes on each byte when it has crossed a link. It keeps a copy of up to a window of bytes meanwhile, so the
// latency delays every write and does not lower the rate.
type Writer struct {
	transfer *Transfer
	out      io.Writer

	// room has a unit for each byte of memory that the Writer may still take.
	room     *semaphore.Weighted
	capacity int64
	// working ends with the first error.
	working context.Context
	fail    context.CancelCauseFunc

	mu sync.Mutex
	// arrived has the pieces that have crossed. While it is not empty, a goroutine is writing its first piece.
	arrived [][]byte
	closed  bool
	writing sync.WaitGroup
}

// WriteOver calls write with a writer to out, and returns when all that was written has been passed on. The bytes cross a
// link, unless t is nil.
func WriteOver(t *Transfer, out io.Writer, write func(io.Writer) error) error {
	if t == nil {
		return write(out)
	}
	w := NewWriter(t, out)
	err := write(w)
	return cmp.Or(w.Close(), err)
}

// NewWriter returns a writer to out, which is called from other goroutines until Close returns.
func NewWriter(t *Transfer, out io.Writer) *Writer {
	w := &Writer{transfer: t, out: out, capacity: t.Window() + 256*pieceOverhead}
	w.room = semaphore.NewWeighted(w.capacity)
	w.working, w.fail = context.WithCancelCause(t.open)
	return w
}

// Write waits only while the Writer is full. Its error may be that of an earlier write.
func (w *Writer) Write(p []byte) (written int, _ error) {
	for part := range slices.Chunk(p, w.transfer.PieceSize()) {
		if err := w.acquire(int64(len(part) + pieceOverhead)); err != nil {
			return written, err
		}
		kept := bytes.Clone(part)
		w.transfer.Send(int64(len(kept)), func() { w.arrive(kept) })
		written += len(part)
	}
	return written, nil
}

// Close waits until all bytes have been passed on, or that has failed. It does not close the underlying writer.
func (w *Writer) Close() error {
	err := w.acquire(w.capacity)
	w.fail(ErrClosed)

	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.writing.Wait()
	return err
}

func (w *Writer) acquire(room int64) error {
	switch {
	case w.room.Acquire(w.working, room) == nil:
		return nil
	case w.transfer.open.Err() != nil:
		return ErrClosed
	default:
		return context.Cause(w.working)
	}
}

// arrive must not block, so it leaves the writing to a goroutine.
func (w *Writer) arrive(part []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	w.arrived = append(w.arrived, part)
	if len(w.arrived) == 1 {
		w.writing.Go(func() { w.writeFrom(part) })
	}
}

// writeFrom writes the first piece that has arrived, and then those that follow it.
func (w *Writer) writeFrom(part []byte) {
	for ; part != nil; part = w.next() {
		if _, err := w.out.Write(part); err != nil {
			w.fail(err)
			return
		}
		w.room.Release(int64(len(part) + pieceOverhead))
	}
}

// next forgets the piece that has been written, and returns the one behind it, or nil.
func (w *Writer) next() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.arrived[0] = nil
	w.arrived = w.arrived[1:]
	if len(w.arrived) == 0 {
		return nil
	}
	return w.arrived[0]
}
