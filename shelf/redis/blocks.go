package redis

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

// A large value is verified in blocks, so that no byte of it is passed on unverified. Its sums are a CRC-32C for each
// block, and then eight bytes for the value's size.
const sizeSize = 8

// A summingReader makes the sums of what is read through it.
type summingReader struct {
	reader    io.Reader
	blockSize int64
	size      int64
	// finished has the CRCs of the whole blocks so far, and crc is that of the bytes after them.
	finished []byte
	crc      uint32
}

func (r *summingReader) Read(p []byte) (int, error) {
	room := r.blockSize - r.size%r.blockSize
	n, err := r.reader.Read(p[:min(int64(len(p)), room)])
	r.crc = chunk.Extend(r.crc, p[:n])
	r.size += int64(n)
	if int64(n) == room {
		r.finished = binary.BigEndian.AppendUint32(r.finished, r.crc)
		r.crc = 0
	}
	return n, err
}

// sums returns the sums. Nothing may be read afterwards.
func (r *summingReader) sums() []byte {
	sums := r.finished
	if r.size%r.blockSize > 0 {
		sums = binary.BigEndian.AppendUint32(sums, r.crc)
	}
	return binary.BigEndian.AppendUint64(sums, uint64(r.size))
}

// A blockSource yields the blocks of a value in order.
type blockSource interface {
	// NextBlock returns the next block, which should have size bytes. The block is valid until the next call.
	NextBlock(size int) ([]byte, error)
	// Release says that the last block is no longer used. Close cannot say so, since it may interrupt a Read.
	Release()
	io.Closer
}

// A verifyingReader reads a value, and passes on each block only once its CRC is known to be right.
type verifyingReader struct {
	blockSource
	// where names the value in errors.
	where           string
	blockSize, size int64

	// crcs has those of the blocks from the position next on.
	crcs []byte
	next int64
	// verified is what is left of the last block.
	verified []byte
	err      error
}

// newVerifyingReader returns a reader that still needs its blockSource.
func newVerifyingReader(where string, sums []byte, blockSize int64) (*verifyingReader, error) {
	r := &verifyingReader{where: where, blockSize: blockSize, size: -1}
	if end := len(sums) - sizeSize; end >= 0 {
		r.crcs, r.size = sums[:end], int64(binary.BigEndian.Uint64(sums[end:]))
	}
	blocks := (r.size + blockSize - 1) / blockSize
	if r.size < 0 || int64(len(r.crcs)) != blocks*crcSize {
		return nil, fmt.Errorf("%w: the checksums in Redis for %s are damaged", blob.ErrNoObject, where)
	}
	return r, nil
}

func (r *verifyingReader) Read(p []byte) (int, error) {
	if len(r.verified) == 0 && r.err == nil {
		r.verified, r.err = r.nextVerified()
	}
	n := copy(p, r.verified)
	r.verified = r.verified[n:]
	if r.next == r.size && len(r.verified) == 0 {
		r.Release()
	}
	return n, r.err
}

func (r *verifyingReader) nextVerified() ([]byte, error) {
	size := min(r.blockSize, r.size-r.next)
	if size == 0 {
		return nil, io.EOF
	}
	block, err := r.NextBlock(int(size))
	if err != nil {
		return nil, err
	}
	if int64(len(block)) != size || chunk.Checksum(block) != binary.BigEndian.Uint32(r.crcs) {
		return nil, fmt.Errorf("%w: %s is damaged: the checksum of bytes %d to %d does not match",
			blob.ErrNoObject, r.where, r.next, r.next+size)
	}
	r.crcs = r.crcs[crcSize:]
	r.next += size
	return block, nil
}
