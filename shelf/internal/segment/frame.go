package segment

import (
	"encoding/binary"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

// A frame begins at a multiple of the block size, and is never written over. Its numbers are big-endian.
//
//	4 bytes   frameMagic
//	8         the frame's sequence number, counted from 1 through all segments
//	4         the size of the payload
//	4         the size of the changes
//	4         the CRC-32C of the changes
//	4         the CRC-32C of all the above, and of the frame's address
//	          the payload, whose checksums are in the changes
//	          the changes
//	          zeros, up to the end of a block
const (
	frameMagic = "DFf1"
	headerSize = 28
)

// An Address is a place in the log.
type Address struct {
	Segment uint64
	Offset  int64
}

// Before reports whether a comes earlier in the log than b.
func (a Address) Before(b Address) bool {
	return a.Segment < b.Segment || (a.Segment == b.Segment && a.Offset < b.Offset)
}

// A Position says where a frame is. If the frame did not fit at that address, it begins a later segment.
type Position struct {
	Sequence uint64
	Address
}

type header struct {
	sequence                 uint64
	payloadSize, changesSize int64
	changesSum               uint32
}

// frameSize returns how many bytes the frame takes in its segment.
func (h header) frameSize() int64 { return disk.RoundUp(headerSize + h.payloadSize + h.changesSize) }

// put writes the header to the start of a frame that will stand at the given address.
func (h header) put(frame []byte, at Address) {
	copy(frame, frameMagic)
	binary.BigEndian.PutUint64(frame[4:], h.sequence)
	binary.BigEndian.PutUint32(frame[12:], uint32(h.payloadSize))
	binary.BigEndian.PutUint32(frame[16:], uint32(h.changesSize))
	binary.BigEndian.PutUint32(frame[20:], h.changesSum)
	binary.BigEndian.PutUint32(frame[24:], headerSum(frame, at))
}

// parseHeader reads the header of the frame at an address, and reports whether there is one.
func parseHeader(frame []byte, at Address) (header, bool) {
	if len(frame) < headerSize || string(frame[:4]) != frameMagic || binary.BigEndian.Uint32(frame[24:]) != headerSum(frame, at) {
		return header{}, false
	}
	return header{
		sequence:    binary.BigEndian.Uint64(frame[4:]),
		payloadSize: int64(binary.BigEndian.Uint32(frame[12:])),
		changesSize: int64(binary.BigEndian.Uint32(frame[16:])),
		changesSum:  binary.BigEndian.Uint32(frame[20:]),
	}, true
}

// headerSum covers the address too, so that a copy of a frame within a payload is not taken for a frame.
func headerSum(frame []byte, at Address) uint32 {
	covered := append(make([]byte, 0, headerSize+12), frame[:headerSize-4]...)
	covered = binary.BigEndian.AppendUint64(covered, at.Segment)
	return chunk.Checksum(binary.BigEndian.AppendUint64(covered, uint64(at.Offset)))
}
