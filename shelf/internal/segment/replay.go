package segment

import (
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

// A Record is what Replay finds in a frame.
type Record struct {
	Position
	// Changes have been verified, unlike the payload. They are valid only during the visit.
	Changes []byte
	// Next is the position of the frame after this one.
	Next Position
}

// Replay visits the frames in sequence from a position, until one is missing or fails its checksums, or visit returns false.
// Its error wraps ErrDamaged if the disk cannot read the place where the next frame would be.
func (f Folder) Replay(from Position, visit func(Record) (bool, error)) error {
	starts, err := f.startsFrom(from.Address)
	if err != nil {
		return err
	}
	next := from
	for _, at := range starts {
		goOn := true
		err := f.scan(at, false, func(r Record) (_ bool, err error) {
			if r.Sequence != next.Sequence {
				return false, nil
			}
			next = r.Next
			goOn, err = visit(r)
			return goOn, err
		})
		if err != nil || !goOn {
			return err
		}
	}
	return nil
}

// Salvage visits every frame from an address on that can still be read, in the order of their addresses. It searches past damage.
func (f Folder) Salvage(from Address, visit func(Record) error) error {
	starts, err := f.startsFrom(from)
	if err != nil {
		return err
	}
	for _, at := range starts {
		if err := f.scan(at, true, func(r Record) (bool, error) { return true, visit(r) }); err != nil {
			return err
		}
	}
	return nil
}

// startsFrom returns where each segment begins, for a reader who skips all that comes before an address.
func (f Folder) startsFrom(from Address) (starts []Address, _ error) {
	numbers, err := f.List()
	for _, number := range numbers {
		if number == from.Segment {
			starts = append(starts, from)
		} else if number > from.Segment {
			starts = append(starts, Address{Segment: number})
		}
	}
	return starts, err
}

// scan visits the frames of one segment from an address. Where it finds no frame it stops, or searches on.
func (f Folder) scan(at Address, search bool, visit func(Record) (bool, error)) error {
	name := f.FileName(at.Segment)
	file, err := f.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for at.Offset < info.Size() {
		record, found, err := readFrame(file, info.Size(), at)
		err = asDamage(err, name, at.Offset)
		if isSkipped := search && errors.Is(err, ErrDamaged); err != nil && !isSkipped {
			return err
		}
		if !found {
			if !search {
				return nil
			}
			at.Offset += disk.BlockSize
			continue
		}
		if goOn, err := visit(record); err != nil || !goOn {
			return err
		}
		at = record.Next.Address
	}
	return nil
}

// readFrame reads the header and the changes of the frame at an address, and reports whether both are whole.
func readFrame(file vfs.File, fileSize int64, at Address) (_ Record, found bool, _ error) {
	var start [headerSize]byte
	size, err := file.ReadAt(start[:], at.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return Record{}, false, err
	}
	h, found := parseHeader(start[:size], at)
	changesOffset := at.Offset + headerSize + h.payloadSize
	if !found || changesOffset+h.changesSize > fileSize {
		return Record{}, false, nil
	}
	changes := make([]byte, h.changesSize)
	if _, err := file.ReadAt(changes, changesOffset); err != nil && !errors.Is(err, io.EOF) {
		return Record{}, false, err
	}
	record := Record{
		Position: Position{Sequence: h.sequence, Address: at},
		Changes:  changes,
		Next:     Position{Sequence: h.sequence + 1, Address: Address{Segment: at.Segment, Offset: at.Offset + h.frameSize()}},
	}
	return record, chunk.Checksum(changes) == h.changesSum, nil
}

// Sync makes sure that all that can be read from a segment is on the disk. After a kill, some may be only in the page cache.
func (f Folder) Sync(number uint64) error {
	file, err := f.FS.OpenReadWrite(f.FileName(number), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
