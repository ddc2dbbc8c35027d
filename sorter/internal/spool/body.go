// Package spool loads a request's body as far as its handling needs: into memory at first, and into a temporary
// file once it has no more room there.
package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
)

// Writing a held body to a file and reading it back costs more than forwarding it. So held bodies of up to
// maxResidentBody bytes stay in memory, until they have maxResidentTotal bytes together.
const (
	maxResidentBody  = 8 << 20
	maxResidentTotal = 128 << 20
)

// A Space is the memory and the disk that all the bodies of a process share.
type Space struct {
	Files *wire.Budget
	// MaxSpooled bounds the bytes in the temporary files of bodies that count towards no flow.
	MaxSpooled int64

	spooled  atomic.Int64
	resident atomic.Int64
}

// Spooled returns how many bytes count towards MaxSpooled.
func (s *Space) Spooled() int64 { return s.spooled.Load() }

// A Device is where a body comes from.
type Device interface {
	// SendContinue asks for the body, if the device waits to be asked.
	SendContinue()
}

// A Body is a request's body. It keeps its first error, and loads nothing after that. After Release it can serve for the
// next request of the same device.
type Body struct {
	space  *Space
	device Device

	size   int64     // wire.Chunked while it is unknown
	loaded int64     // bytes
	rest   io.Reader // nil once all is loaded
	err    error

	// The loaded bytes are in file if there is one, and otherwise in memory.
	memory []byte
	file   *os.File
	// buffer is the pooled buffer behind memory. It is nil if memory is the connection's own buffer, or an exact copy.
	buffer *bytes.Buffer
	// releaseFile gives file back to Space.Files.
	releaseFile func()
	// resident is how many bytes keepResident has claimed of the Space's memory.
	resident int64

	// The loaded bytes count towards total, which may not pass limit. So far, counted bytes have been added to it.
	total          *atomic.Int64
	limit, counted int64
}

// Init prepares a zero Body for the requests of one device.
func (b *Body) Init(space *Space, device Device) {
	b.space = space
	b.device = device
}

// Start begins a body that is still to be read. Its size is wire.Chunked if it is not declared.
func (b *Body) Start(size int64, in io.Reader) {
	b.size = size
	b.rest = in
}

// StartLoaded begins a body that has arrived whole. The data must stay unchanged until Release.
func (b *Body) StartLoaded(data []byte) {
	b.memory = data
	b.size = int64(len(data))
	b.loaded = b.size
}

// ReadThrough reads what is left of the body through the reader that wrap returns. It gives wrap the size of that rest, which
// is negative if it is unknown.
func (b *Body) ReadThrough(wrap func(rest io.Reader, size int64) io.Reader) {
	if b.rest != nil {
		b.rest = wrap(b.rest, b.size-b.loaded)
	}
}

// Size returns the size of the whole body, or wire.Chunked while that is unknown.
func (b *Body) Size() int64 { return b.size }

// Loaded returns how many bytes have been loaded.
func (b *Body) Loaded() int64 { return b.loaded }

// Complete reports whether the whole body has been loaded.
func (b *Body) Complete() bool { return b.rest == nil }

// Err returns the body's error.
func (b *Body) Err() error { return b.err }

// Fail gives the body an error that arose in reading what was loaded.
func (b *Body) Fail(err error) { b.err = err }

// InMemory returns the loaded bytes, unless they are in a file.
func (b *Body) InMemory() (data []byte, ok bool) { return b.memory, b.file == nil }

// Inline returns the whole body, if it has been loaded and fits in a message.
func (b *Body) Inline() (data []byte, ok bool) {
	if b.rest != nil || b.file != nil || b.loaded > shelf.MaxInline {
		return nil, false
	}
	return b.memory, true
}

// Peek returns a reader of the loaded bytes. It may be called any number of times.
func (b *Body) Peek() *io.SectionReader {
	if b.file != nil {
		return io.NewSectionReader(b.file, 0, b.loaded)
	}
	return io.NewSectionReader(bytes.NewReader(b.memory), 0, b.loaded)
}

// Reader returns a reader of the whole body. What has not been loaded can be read only once.
func (b *Body) Reader() io.Reader {
	switch {
	case b.rest == nil:
		return b.Peek()
	case b.loaded == 0:
		return b.rest
	default:
		return io.MultiReader(b.Peek(), b.rest)
	}
}

// CountTowards makes the body count towards total until Release. The body fails with shelf.ErrFull as soon as total
// is known to pass limit.
func (b *Body) CountTowards(total *atomic.Int64, limit int64) {
	b.uncount()
	b.total = total
	b.limit = limit
	b.count()
}

// count adds the newly loaded bytes to the total. A declared size must fit, but takes no room. Otherwise a device could
// keep the others out with bytes that it never sends.
func (b *Body) count() {
	more := b.loaded - b.counted
	toCome := max(b.size-b.loaded, 0)
	if b.total == nil || more+toCome == 0 {
		return
	}
	b.counted += more
	total := b.total.Add(more)
	if total+toCome > b.limit {
		b.err = shelf.ErrFull
	}
}

func (b *Body) uncount() {
	if b.counted > 0 {
		b.total.Add(-b.counted)
		b.counted = 0
	}
}

// LoadIfSmall loads the body only if it is known to fit in a message.
func (b *Body) LoadIfSmall() error {
	if b.size == wire.Chunked || b.size > shelf.MaxInline {
		return b.err
	}
	return b.LoadInline()
}

// LoadInline loads the body if it fits in a message, and otherwise its beginning.
func (b *Body) LoadInline() error { return b.Load(shelf.MaxInline + 1) }

// LoadAll loads the whole body.
func (b *Body) LoadAll() error { return b.Load(math.MaxInt64) }

// LoadToHold is LoadAll for a body that may wait for hours, and so must not keep a pooled buffer that is much too large.
func (b *Body) LoadToHold() error {
	const slack = 4 << 10
	b.keepResident()
	if err := b.LoadAll(); err != nil {
		return err
	}
	if b.buffer != nil && b.buffer.Cap() > 2*len(b.memory)+slack {
		exact := bytes.Clone(b.memory)
		b.releaseBuffer()
		b.memory = exact
	}
	return nil
}

// keepResident makes room for the whole body in memory, if the process can spare it.
func (b *Body) keepResident() {
	if b.file != nil || b.size <= shelf.MaxInline || b.size > maxResidentBody {
		return
	}
	total := b.space.resident.Add(b.size)
	if total > maxResidentTotal {
		b.space.resident.Add(-b.size)
		return
	}
	b.resident = b.size
}

// room returns how many bytes may be loaded into memory.
func (b *Body) room() int64 { return max(shelf.MaxInline, b.resident) }

func (b *Body) outgrowsMemory() bool { return b.file == nil && b.loaded > b.room() }

// Load loads the first upTo bytes, or as many as there are.
func (b *Body) Load(upTo int64) error {
	for b.err == nil && b.rest != nil && b.loaded < upTo {
		if b.outgrowsMemory() {
			b.err = b.moveToFile()
		} else {
			b.loadMore(upTo - b.loaded)
		}
	}
	if b.err == nil && b.rest == nil && b.outgrowsMemory() {
		b.err = b.moveToFile()
	}
	return b.err
}

// loadMore loads up to limit more bytes. It stops one byte past the room in memory, which shows that a file is needed.
func (b *Body) loadMore(limit int64) {
	b.device.SendContinue()
	want := min(limit, b.room()+1-int64(len(b.memory)))
	n, err := b.readIntoMemory(want)
	if err == nil && b.file != nil {
		err = b.appendToFile()
	}
	b.err = err
	b.loaded += n
	if err == nil && (n < want || b.loaded == b.size) {
		b.rest = nil
		b.size = b.loaded
	}
	b.count()
}

// Small bodies have a pool of their own, or they would keep large buffers alive.
var smallBuffers, largeBuffers sync.Pool

func buffersFor(size int) *sync.Pool {
	if size > 3*shelf.MaxInline { // a small body's buffer may have doubled
		return &largeBuffers
	}
	return &smallBuffers
}

func (b *Body) readIntoMemory(want int64) (int64, error) {
	if b.buffer == nil {
		size := int(min(max(b.size, 0), b.room())) + bytes.MinRead
		b.buffer, _ = buffersFor(size).Get().(*bytes.Buffer)
		if b.buffer == nil || b.buffer.Cap() > 3*max(size, shelf.MaxInline) {
			b.buffer = new(bytes.Buffer)
		}
		b.buffer.Grow(size)
	}
	n, err := b.buffer.ReadFrom(io.LimitReader(b.rest, want))
	b.memory = b.buffer.Bytes()
	return n, err
}

// moveToFile creates the temporary file, and moves the loaded bytes there.
func (b *Body) moveToFile() (err error) {
	if b.total == nil {
		b.CountTowards(&b.space.spooled, b.space.MaxSpooled)
	}
	if b.err != nil {
		return b.err
	}
	if b.releaseFile, err = b.space.Files.Admit(); err != nil {
		return err
	}
	if b.file, err = os.CreateTemp("", "deviceflow-"); err != nil {
		return err
	}
	// Removing the name now means that a crash leaves nothing behind. Windows refuses, so Release tries again.
	_ = os.Remove(b.file.Name())
	return b.appendToFile()
}

// appendToFile moves the bytes that are in memory to the end of the file.
func (b *Body) appendToFile() error {
	// If the disk's usage is unknown, the write will show whether there is room.
	if usage, err := disk.Of(os.TempDir()); err == nil {
		toCome := max(b.size-b.loaded, int64(len(b.memory)))
		if err := usage.Admit(uint64(toCome)); err != nil {
			return fmt.Errorf("a large body cannot wait in the temporary folder: %w", err)
		}
	}
	_, err := b.file.Write(b.memory)
	b.releaseBuffer()
	return err
}

// Unpool keeps the body's buffer from being reused, for a reader that may go on after Release.
func (b *Body) Unpool() { b.buffer = nil }

func (b *Body) releaseBuffer() {
	if b.buffer != nil {
		b.buffer.Reset()
		buffersFor(b.buffer.Cap()).Put(b.buffer)
	}
	b.buffer = nil
	b.memory = nil
}

// Release gives back the body's memory and file, and leaves the Body empty.
func (b *Body) Release() {
	b.uncount()
	b.releaseBuffer()
	if b.resident > 0 {
		b.space.resident.Add(-b.resident)
	}
	if b.file != nil {
		_ = errors.Join(b.file.Close(), os.Remove(b.file.Name()))
	}
	if b.releaseFile != nil {
		b.releaseFile()
	}
	*b = Body{space: b.space, device: b.device}
}
