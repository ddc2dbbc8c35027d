package sorter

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

// A body is a request's body, loaded as far as its handling has needed: into memory at first, and
// into a temporary file once it has no more room there.
type body struct {
	inline []byte
	spool  *os.File
	loaded int64
	rest   io.Reader // nil once all is loaded
	size   int64     // or wire.Chunked while that is unknown
	err    error

	request  *request
	buffer   *bytes.Buffer // behind inline, unless that is the connection's own buffer
	unbudget func()        // for spool
	resident int64         // room in memory that keepResident has claimed

	// What is loaded counts towards total, which may not pass limit.
	total          *atomic.Int64
	limit, counted int64
}

// Writing a held body to a file and reading it back costs more than forwarding it. So the first
// of middling size stay in memory.
const (
	maxResidentBody  = 8 << 20
	maxResidentTotal = 128 << 20
)

// Small bodies have buffers of their own, or they would keep large ones alive.
var smallBuffers, largeBuffers sync.Pool

func buffersFor(size int) *sync.Pool {
	if size > 3*shelf.MaxInline { // a small body's buffer may have doubled
		return &largeBuffers
	}
	return &smallBuffers
}

// inlined reports whether inline is the whole body, and fits in a message.
func (b *body) inlined() bool { return b.rest == nil && b.spool == nil && b.loaded <= shelf.MaxInline }

// room is how many bytes may be loaded into memory.
func (b *body) room() int64 { return max(shelf.MaxInline, b.resident) }

// keepResident makes room for the whole body in memory, if the process can spare it.
func (b *body) keepResident() {
	if b.spool != nil || b.size <= shelf.MaxInline || b.size > maxResidentBody {
		return
	}
	if total := &b.request.sorter.resident; total.Add(b.size) <= maxResidentTotal {
		b.resident = b.size
	} else {
		total.Add(-b.size)
	}
}

// countTowards has the body count towards total until its release. It fails with shelf.ErrFull as
// soon as that is known to pass limit.
func (b *body) countTowards(total *atomic.Int64, limit int64) {
	b.uncount()
	b.total, b.limit = total, limit
	b.count()
}

// count counts what has been loaded. A declared size must fit, but takes no room, or a device could
// keep the others out with bytes that it never sends.
func (b *body) count() {
	more, toCome := b.loaded-b.counted, max(b.size-b.loaded, 0)
	if b.total == nil || more+toCome == 0 {
		return
	}
	b.counted += more
	if b.total.Add(more)+toCome > b.limit {
		b.err = shelf.ErrFull
	}
}

func (b *body) uncount() {
	if b.counted > 0 {
		b.total.Add(-b.counted)
		b.counted = 0
	}
}

// loadInline loads the body if it fits in a message, and otherwise its beginning.
func (b *body) loadInline() error { return b.load(shelf.MaxInline + 1) }

func (b *body) loadAll() error { return b.load(math.MaxInt64) }

// loadToHold is loadAll for a body that may wait for hours, and so must not keep the buffer of a
// larger one. It leaves any error in b.err.
func (b *body) loadToHold() {
	const slack = 4 << 10
	b.keepResident()
	if b.loadAll() == nil && b.buffer != nil && b.buffer.Cap() > 2*len(b.inline)+slack {
		exact := bytes.Clone(b.inline)
		b.releaseBuffer()
		b.inline = exact
	}
}

// load loads the first upTo bytes, or as many as there are.
func (b *body) load(upTo int64) error {
	for b.err == nil && b.rest != nil && b.loaded < upTo {
		if b.spool == nil && b.loaded > b.room() {
			b.spill()
			continue
		}
		b.request.device.invite()
		want := min(upTo-b.loaded, b.room()+1-int64(len(b.inline)))
		var n int64
		n, b.err = b.loadIntoMemory(want)
		if b.spool != nil && b.err == nil {
			b.writeSpool()
		}
		b.loaded += n
		if b.err == nil && (n < want || b.loaded == b.size) {
			b.rest, b.size = nil, b.loaded
		}
		b.count()
	}
	if b.err == nil && b.spool == nil && b.loaded > b.room() && b.rest == nil {
		b.spill()
	}
	return b.err
}

func (b *body) loadIntoMemory(want int64) (int64, error) {
	if b.buffer == nil {
		size := int(min(max(b.size, 0), b.room())) + bytes.MinRead
		b.buffer, _ = buffersFor(size).Get().(*bytes.Buffer)
		if b.buffer == nil || b.buffer.Cap() > 3*max(size, shelf.MaxInline) {
			b.buffer = new(bytes.Buffer)
		}
		b.buffer.Grow(size)
	}
	n, err := b.buffer.ReadFrom(io.LimitReader(b.rest, want))
	b.inline = b.buffer.Bytes()
	return n, err
}

func (b *body) spill() {
	s := b.request.sorter
	if b.total == nil {
		b.countTowards(&s.spooled, s.MaxSpooled)
	}
	if b.err == nil {
		b.unbudget, b.err = s.Files.Admit()
	}
	if b.err == nil {
		b.spool, b.err = os.CreateTemp("", "deviceflow-")
	}
	if b.err == nil {
		_ = os.Remove(b.spool.Name()) // so that a crash leaves nothing; Windows refuses, and release does it
		b.writeSpool()
	}
}

func (b *body) writeSpool() {
	if usage, err := disk.Of(os.TempDir()); err == nil { // otherwise the write will tell
		toCome := max(b.size-b.loaded, int64(len(b.inline)))
		if err := usage.Admit(uint64(toCome)); err != nil {
			b.err = fmt.Errorf("a large body cannot wait in the temporary folder: %w", err)
			return
		}
	}
	_, b.err = b.spool.Write(b.inline)
	b.releaseBuffer()
}

// peek reads what has been loaded.
func (b *body) peek() *io.SectionReader {
	if b.spool != nil {
		return io.NewSectionReader(b.spool, 0, b.loaded)
	}
	return io.NewSectionReader(bytes.NewReader(b.inline), 0, b.loaded)
}

// reader reads the whole body, once.
func (b *body) reader() io.Reader {
	switch {
	case b.rest == nil:
		return b.peek()
	case b.loaded == 0:
		return b.rest
	}
	return io.MultiReader(b.peek(), b.rest)
}

// loadIfSmall loads the body only if it is known to fit in a message.
func (b *body) loadIfSmall() error {
	if b.size == wire.Chunked || b.size > shelf.MaxInline {
		return b.err
	}
	return b.loadInline()
}

func (b *body) releaseBuffer() {
	if b.buffer != nil {
		b.buffer.Reset()
		buffersFor(b.buffer.Cap()).Put(b.buffer)
	}
	b.buffer, b.inline = nil, nil
}

func (b *body) release() {
	b.uncount()
	b.releaseBuffer()
	if b.resident > 0 {
		b.request.sorter.resident.Add(-b.resident)
	}
	if b.spool != nil {
		_ = errors.Join(b.spool.Close(), os.Remove(b.spool.Name()))
	}
	if b.unbudget != nil {
		b.unbudget()
	}
	*b = body{}
}
