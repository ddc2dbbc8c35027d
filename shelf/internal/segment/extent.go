package segment

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

// An Extent refers to parts that stand end to end in a payload. Each part is verified alone, so that damage stays small.
type Extent struct {
	Address
	Parts []Part
}

// A Part describes a string of bytes, such as one message.
type Part struct {
	Size int
	// Sum is the CRC-32C of the bytes.
	Sum uint32
}

// Lost stands for a part that was damaged, and has been given up. No bytes have its checksum.
var Lost = Part{Size: 0, Sum: 1}

func describe(data []byte) Part {
	if len(data) == 0 {
		return Lost
	}
	return Part{Size: len(data), Sum: chunk.Checksum(data)}
}

// Size returns the size of all the parts together.
func (e Extent) Size() (size int64) {
	for _, part := range e.Parts {
		size += int64(part.Size)
	}
	return size
}

// Cut returns the extents of the first n parts, and of the rest.
func (e Extent) Cut(n int) (first, rest Extent) {
	first = Extent{Address: e.Address, Parts: e.Parts[:n]}
	rest = Extent{Address: Address{Segment: e.Segment, Offset: e.Offset + first.Size()}, Parts: e.Parts[n:]}
	return first, rest
}

// Slice returns the extent of part i alone.
func (e Extent) Slice(i int) Extent {
	_, rest := e.Cut(i)
	only, _ := rest.Cut(1)
	return only
}

// MaxEncodedSize returns the most that Encode appends for an extent of so many parts.
func MaxEncodedSize(parts int) int {
	return 3*binary.MaxVarintLen64 + parts*(binary.MaxVarintLen32+4)
}

// Encode appends the extent's stored form to dst: the number of parts and, unless that is zero, the segment, the offset,
// and each part's size and checksum. A checksum has four big-endian bytes, and the rest are varints.
func (e Extent) Encode(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(e.Parts)))
	if len(e.Parts) == 0 {
		return dst
	}
	dst = binary.AppendUvarint(dst, e.Segment)
	dst = binary.AppendUvarint(dst, uint64(e.Offset))
	for _, part := range e.Parts {
		dst = binary.AppendUvarint(dst, uint64(part.Size))
		dst = binary.BigEndian.AppendUint32(dst, part.Sum)
	}
	return dst
}

var errBadExtent = errors.New("a reference into a segment cannot be read")

// Decode reads an extent from the start of data, and returns the rest of data. It reuses the memory of e.Parts.
func (e *Extent) Decode(data []byte) ([]byte, error) {
	bad := false
	readNumber := func() uint64 {
		number, size := binary.Uvarint(data)
		if size <= 0 || number > math.MaxInt32 {
			bad = true
			return 0
		}
		data = data[size:]
		return number
	}
	*e = Extent{Parts: e.Parts[:0]}
	count := readNumber()
	if count > 0 {
		e.Segment = readNumber()
		e.Offset = int64(readNumber())
	}
	for range count {
		size := readNumber()
		if bad || len(data) < 4 {
			return nil, errBadExtent
		}
		e.Parts = append(e.Parts, Part{Size: int(size), Sum: binary.BigEndian.Uint32(data)})
		data = data[4:]
	}
	if bad || e.Size() > maxFrameSize {
		return nil, errBadExtent
	}
	return data, nil
}
