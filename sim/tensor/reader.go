package tensor

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"sync"
)

// chunkBytes is how much is read at once. A chunk stays in the processor's cache between being read and being used.
const chunkBytes = 256 << 10

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// A Reader has the header of a safetensors file, and reads the values when they are needed. It is safe for concurrent use.
type Reader struct {
	Layout   Layout
	Metadata map[string]string

	source io.ReaderAt
	// start is where the values begin in source.
	start int64
}

// NewReader reads and checks the header of a file that has size bytes.
func NewReader(source io.ReaderAt, size int64) (*Reader, error) {
	layout, metadata, err := readHeader(source, size)
	if err != nil {
		return nil, err
	}
	return &Reader{Layout: layout, Metadata: metadata, source: source, start: size - layout.Bytes()}, nil
}

// Parse is [NewReader] for a file in memory, which must stay as it is.
func Parse(data []byte) (*Reader, error) { return NewReader(bytes.NewReader(data), int64(len(data))) }

// Values returns the bytes of all values, as they follow the header.
func (r *Reader) Values() *io.SectionReader {
	return io.NewSectionReader(r.source, r.start, r.Layout.Bytes())
}

// WriteValues copies the bytes of all values to w.
func (r *Reader) WriteValues(w io.Writer) error {
	_, err := CopyChunks(w, r.Values())
	return err
}

// CopyChunks is [io.Copy] with a larger buffer, which it does not allocate.
func CopyChunks(w io.Writer, r io.Reader) (int64, error) {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	// The wrappers keep the two from copying in their own way.
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, chunk[:])
}

// eachChunk reads a tensor. It calls use with the index of each chunk's first value, and with bytes that use may change.
func (r *Reader) eachChunk(t *Info, use func(first int, data []byte) error) error {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	for done, total := int64(0), t.bytes(); done < total; done += chunkBytes {
		data := chunk[:min(chunkBytes, total-done)]
		if n, err := r.source.ReadAt(data, r.start+t.offset+done); n < len(data) {
			return fmt.Errorf("read tensor %.80q: %w", t.Name, err)
		}
		if err := use(int(done/int64(t.Type.size())), data); err != nil {
			return err
		}
	}
	return nil
}

// Check says which tensor differs from the model's in name, shape or type, or has a value that is not finite.
func (r *Reader) Check(model Layout) error {
	if _, err := r.Layout.Match(model); err != nil {
		return err
	}
	for i := range r.Layout {
		t := &r.Layout[i]
		if !t.Type.IsFloat() {
			continue
		}
		if err := r.eachChunk(t, func(first int, data []byte) error { return checkFinite(t, first, data) }); err != nil {
			return err
		}
	}
	return nil
}

func checkFinite(t *Info, first int, data []byte) error {
	if t.Type.finite(data) {
		return nil
	}
	for i := 0; ; i++ {
		if value := t.Type.at(data, i); math.IsNaN(value) || math.IsInf(value, 0) {
			return fmt.Errorf("tensor %.80q is not finite: value %d is %v", t.Name, first+i, value)
		}
	}
}

// AddTo adds each value, times weight, to its sum. There is a sum for each value of the model, in the model's order.
func (r *Reader) AddTo(sums []float64, model Layout, weight float64) error {
	tensors, err := r.Layout.Match(model)
	if err != nil {
		return err
	}
	for i := range tensors {
		t := &tensors[i]
		err := r.eachChunk(t, func(first int, data []byte) error {
			t.Type.addTo(sums[first:][:len(data)/t.Type.size()], data, weight)
			return nil
		})
		if err != nil {
			return err
		}
		sums = sums[t.Len():]
	}
	return nil
}

// WriteMoved writes the values to w, each moved by a step. It calls steps for one run of n values after another,
// with the index of the first among all the file's values.
func (r *Reader) WriteMoved(w io.Writer, steps func(t Type, first, n int) []float64) error {
	before := 0
	for i := range r.Layout {
		t := &r.Layout[i]
		err := r.eachChunk(t, func(first int, data []byte) error {
			t.Type.move(data, steps(t.Type, before+first, len(data)/t.Type.size()))
			_, err := w.Write(data)
			return err
		})
		if err != nil {
			return err
		}
		before += t.Len()
	}
	return nil
}
