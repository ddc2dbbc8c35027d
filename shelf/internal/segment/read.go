package segment

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

const (
	// maxGap is how many unwanted bytes are read to save a second read.
	maxGap = 16 << 10
	// maxRead is the size at which a read takes no more extents, so that a large request keeps the disk's queue filled.
	maxRead = 512 << 10
	// minDirectRead is the size below which a read goes through the page cache. Small messages share blocks, and
	// the cache then saves most reads.
	minDirectRead = 32 << 10
	parallelReads = 8
)

// ErrLost is the error of a part that is [Lost].
var ErrLost = errors.New("it was damaged, and has been given up by a repair of the shelf")

// Contents are the verified bytes of a part, or else the reason why there are none: ErrLost, or an error that wraps ErrDamaged.
type Contents = struct {
	Data []byte
	Err  error
}

// A span is the run of whole blocks that one read fetches.
type span struct {
	Address
	end int64
	// extents has the indexes of the extents that lie in the span.
	extents []int
}

// Read returns the contents of each part of each extent. The contents use the memory of buffer as far as that reaches.
// An error means that another try may succeed.
func (f Folder) Read(extents []Extent, buffer []byte) ([][]Contents, error) {
	contents := make([][]Contents, len(extents))
	spans := coalesce(extents)
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, s := range spans {
		var blocks []byte
		blocks, buffer = takeAligned(buffer, int(s.end-s.Offset))
		read := func() error { return f.readSpan(s, blocks, extents, contents) }
		if i < len(spans)-1 {
			reads.Go(read)
		} else if err := read(); err != nil { // The last read needs no goroutine, and it is often the only one.
			return nil, errors.Join(err, reads.Wait())
		}
	}
	return contents, reads.Wait()
}

// coalesce returns the spans that cover the extents, with neighbours joined.
func coalesce(extents []Extent) (spans []span) {
	order := make([]int, 0, len(extents))
	for i, e := range extents {
		if len(e.Parts) > 0 {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(i, j int) int {
		return cmp.Or(cmp.Compare(extents[i].Segment, extents[j].Segment), cmp.Compare(extents[i].Offset, extents[j].Offset))
	})
	for _, i := range order {
		e := extents[i]
		start := e.Offset - e.Offset%disk.BlockSize
		if len(spans) == 0 || !spans[len(spans)-1].reaches(e.Segment, start) {
			spans = append(spans, span{Address: Address{Segment: e.Segment, Offset: start}})
		}
		s := &spans[len(spans)-1]
		s.end = max(s.end, disk.RoundUp(e.Offset+e.Size()))
		s.extents = append(s.extents, i)
	}
	return spans
}

func (s *span) reaches(segment uint64, offset int64) bool {
	return segment == s.Segment && offset <= s.end+maxGap && s.end-s.Offset < maxRead
}

// takeAligned returns size bytes that suit direct I/O, from buffer if that has room, and what is left of buffer.
func takeAligned(buffer []byte, size int) (taken, rest []byte) {
	buffer = disk.Align(buffer, disk.BlockSize)
	if size > len(buffer) {
		return disk.AlignedBuffer(size), buffer
	}
	return buffer[:size], buffer[size:]
}

// readSpan reads a span into blocks, and sets the contents of its extents.
func (f Folder) readSpan(s span, blocks []byte, extents []Extent, contents [][]Contents) error {
	size, damage := f.readAt(s.Address, blocks)
	if damage != nil && !errors.Is(damage, ErrDamaged) {
		return damage
	}
	for _, i := range s.extents {
		e := extents[i]
		contents[i] = make([]Contents, len(e.Parts))
		start := int(e.Offset - s.Offset)
		for p, part := range e.Parts {
			end := start + part.Size
			switch {
			case part == Lost:
				contents[i][p].Err = ErrLost
			case end > size:
				contents[i][p].Err = damage
			case chunk.Checksum(blocks[start:end]) == part.Sum:
				contents[i][p].Data = blocks[start:end:end]
			case damage != nil && size == len(blocks): // The disk could not read some of the blocks.
				contents[i][p].Err = damage
			default:
				contents[i][p].Err = damaged(f.FileName(s.Segment), "%d bytes at offset %d fail their checksum",
					part.Size, s.Offset+int64(start))
			}
			start = end
		}
	}
	return nil
}

// readAt fills blocks from a segment, and returns how far it got. The error says why it stopped short, or skipped some blocks.
func (f Folder) readAt(at Address, blocks []byte) (int, error) {
	name := f.FileName(at.Segment)
	file, err := f.open(name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if len(blocks) >= minDirectRead {
		f.useDirectIO(file)
	}
	size, err := file.ReadAt(blocks, at.Offset)
	if err == nil || size == len(blocks) {
		return size, nil
	}
	// A direct read past a cut within a block does not report the end of the file as such.
	info, statErr := file.Stat()
	switch {
	case errors.Is(err, io.EOF) || (statErr == nil && info.Size() < at.Offset+int64(len(blocks))):
		return size, damaged(name, "it was cut before offset %d", at.Offset+int64(size)+1)
	case errors.Is(err, syscall.EIO):
		return len(blocks), readEachBlock(file, name, at.Offset, blocks)
	default:
		return size, err
	}
}

// readEachBlock fills all the blocks that the disk can read, so that a bad sector costs only the parts that lie on it.
// Its error is about the first block that it skipped.
func readEachBlock(file io.ReaderAt, name string, offset int64, blocks []byte) (damage error) {
	for block := range slices.Chunk(blocks, disk.BlockSize) {
		_, err := file.ReadAt(block, offset)
		if err = asDamage(err, name, offset); err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
		damage = cmp.Or(damage, err)
		offset += disk.BlockSize
	}
	return damage
}
