package fleet

import (
	"io"

	"github.com/simdc/deviceflow/sim/tensor"
)

// A Message is a device's message, ready for the proxy.
type Message struct {
	// Key names the message by its task, round and device. It may be empty.
	Key string
	// Device is the device's id, escaped so that it fits in a header.
	Device string
	Body   []byte
	// Tail, if set, is a file whose values follow Body, which is then only a header. The message owns the file.
	Tail *tensor.File
	// Result is the size of what the device put in shared storage, in bytes, if the message is only a notice of that.
	Result int64
	// Learned says that the message has deltas for a sparse model, and Foreign is as in [operator.Turn].
	Learned, Foreign bool
}

// Size returns the bytes that pass through the proxy.
func (m *Message) Size() int64 {
	if m.Tail == nil {
		return int64(len(m.Body))
	}
	return int64(len(m.Body)) + m.Tail.Layout.Bytes()
}

// size returns the bytes that a message has in memory, or zero for a nil message.
func (m *Message) size() int {
	if m == nil {
		return 0
	}
	return len(m.Body)
}

// Discard frees the file of a message that has been sent, or never will be. It is safe to repeat.
func (m *Message) Discard() {
	if m.Tail != nil {
		m.Tail.Release()
		m.Tail = nil
	}
}

// Read calls use with all the bytes of a message that has a tail.
func (m *Message) Read(use func(*io.SectionReader) error) error {
	return m.Tail.Read(func(r *tensor.Reader) error {
		return use(io.NewSectionReader(joined{m.Body, r.Values()}, 0, m.Size()))
	})
}

// WriteBody writes all the bytes of the message.
func (m *Message) WriteBody(w io.Writer) error {
	if _, err := w.Write(m.Body); err != nil || m.Tail == nil {
		return err
	}
	return m.Tail.Read(func(r *tensor.Reader) error { return r.WriteValues(w) })
}

// joined is an [io.ReaderAt] of some bytes, and then of another.
type joined struct {
	head []byte
	tail io.ReaderAt
}

func (j joined) ReadAt(p []byte, offset int64) (int, error) {
	headSize := int64(len(j.head))
	n := copy(p, j.head[min(offset, headSize):])
	if n == len(p) {
		return n, nil
	}
	more, err := j.tail.ReadAt(p[n:], max(offset-headSize, 0))
	return n + more, err
}
