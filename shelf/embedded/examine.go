package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/simdc/deviceflow/shelf/internal/segment"
)

// Findings are what a folder holds, as far as can be told without changing it.
type findings struct {
	// format is zero if the folder has no store yet. The other fields are set only for the present format.
	format uint64
	// mark is the folder's mark, advanced by what the frames prove. It starts from zero if markErr says that its file is damaged.
	mark    segment.Mark
	markErr error
	// from is the position in the index. The changes are those of all the whole frames from there up to next.
	from, next segment.Position
	changes    []byte
}

// writesAreLost reports whether the replay has stopped before a frame that had reached the disk.
func (f findings) writesAreLost() bool {
	return f.next.Sequence > 0 && f.next.Sequence <= f.mark.Synced
}

// lastSegment returns the number of the last segment that may hold anything that was acknowledged.
func (f findings) lastSegment() uint64 {
	if f.markErr != nil {
		return math.MaxUint64
	}
	return max(f.mark.Segment, f.next.Segment)
}

// needsRepair wraps the cause of damage in ErrNeedsRepair.
func needsRepair(format string, args ...any) error {
	return fmt.Errorf("%w, so %w", fmt.Errorf(format, args...), ErrNeedsRepair)
}

// examine finds out what the folder holds. It changes nothing, since Pebble deletes the files that a damaged index no longer
// lists when it is opened for writing. The error wraps ErrNeedsRepair if acknowledged changes cannot be found.
func (l location) examine() (findings, error) {
	var f findings
	f.mark, f.markErr = l.segments().ReadMark()
	if f.markErr != nil && !errors.Is(f.markErr, segment.ErrDamaged) {
		return f, f.markErr
	}
	if err := l.readIndex(&f); err != nil {
		return f, err
	}
	switch f.format {
	case 0:
		if err := l.checkUnused(f); err != nil {
			return f, err
		}
		return findings{}, nil
	case 1:
		return f, nil
	case storeFormat:
		return f, l.replay(&f)
	default:
		return f, fmt.Errorf("it has format %d, and this version reads up to %d", f.format, storeFormat)
	}
}

// readIndex sets the format and the position from the index, if there is one.
func (l location) readIndex(f *findings) error {
	described, err := pebble.Peek(l.path(indexName), l.fs)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !described.Exists) {
		return nil
	}
	index, err := l.openIndexReadOnly()
	if err != nil {
		return l.blameIndex(err)
	}
	defer index.Close()
	format, formatErr := getRaw(index, []byte(formatKey))
	position, positionErr := getRaw(index, []byte(positionKey))
	if err := errors.Join(formatErr, positionErr); err != nil {
		return l.blameIndex(err)
	}
	if format != nil {
		f.format = binary.BigEndian.Uint64(format)
	}
	if f.format == storeFormat {
		f.from = decodePosition(position)
		if err := l.verifyTables(index); err != nil {
			return l.blameIndex(err)
		}
	}
	return nil
}

// blameIndex takes an error from reading the index for damage, unless it comes from the machine.
func (l location) blameIndex(err error) error {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	if errors.Is(err, ErrLocked) || (fromSystem && errno != syscall.EIO && !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	return needsRepair("its index %s is damaged (%w)", l.path(indexName), err)
}

// checkUnused makes sure that a folder whose index has nothing in it has never been used.
func (l location) checkUnused(f findings) error {
	used := f.mark.Synced > 0 || f.mark.Checkpoint > 0
	if f.markErr != nil { // The mark is written before any segment or table.
		for _, dir := range []string{indexName, segmentsName} {
			names, err := l.fs.List(l.path(dir))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			used = used || slices.ContainsFunc(names, func(name string) bool { return l.hasData(dir, name) })
		}
	}
	if l.hasFormat1Folders() {
		bodies, _ := l.fs.List(l.path(bodiesName))
		blobs, _ := l.fs.List(l.path(blobsName))
		used = used || len(bodies)+len(blobs) > 0
	}
	if used {
		return needsRepair("its index %s is missing or empty, although the shelf has been used", l.path(indexName))
	}
	return nil
}

// hasData reports whether a file is a segment, or one of Pebble's tables or logs, and is not empty.
func (l location) hasData(dir, name string) bool {
	if !slices.Contains([]string{".seg", ".sst", ".log"}, path.Ext(name)) {
		return false
	}
	info, err := l.fs.Stat(l.path(dir, name))
	return err != nil || info.Size() > 0
}

// replay gathers the changes that the index lacks, and makes sure that they include all that was acknowledged.
func (l location) replay(f *findings) error {
	segments := l.segments()
	if f.from.Sequence < f.mark.Checkpoint {
		return needsRepair("its index %s is older than the last checkpoint", l.path(indexName))
	}
	if f.markErr != nil {
		if err := segments.CheckEnd(f.from.Segment); err != nil {
			return needsRepair("%w, and %w", f.markErr, err)
		}
	}

	var err error
	if f.mark, err = segments.AdvanceMark(f.mark, f.from.Address); err != nil {
		return err
	}
	f.next = f.from
	err = segments.Replay(f.from, func(r segment.Record) (bool, error) {
		// Nobody was told of a frame beyond the mark, so it may be torn. Damage to the payload of another frame fails its messages.
		if r.Sequence > f.mark.Synced && f.markErr == nil {
			if whole, err := payloadIsWhole(segments, r); err != nil || !whole {
				return false, err
			}
		}
		f.changes = append(f.changes, r.Changes...)
		f.next = r.Next
		return true, nil
	})
	if errors.Is(err, segment.ErrDamaged) {
		return needsRepair("its last writes cannot be read: %w", err)
	}
	if err != nil || f.next.Sequence > f.mark.Synced {
		return err
	}

	for number := f.next.Segment; number <= f.mark.Segment; number++ {
		if err := segments.CheckEnd(number); err != nil {
			return needsRepair("its last %d writes cannot be read: %w", f.mark.Synced+1-f.next.Sequence, err)
		}
	}
	return needsRepair("its last %d writes cannot be read: %s is damaged at offset %d",
		f.mark.Synced+1-f.next.Sequence, segments.FileName(f.next.Segment), f.next.Offset)
}

// payloadIsWhole verifies all the parts that a frame has brought.
func payloadIsWhole(segments segment.Folder, r segment.Record) (bool, error) {
	var extents []segment.Extent
	err := forEachChange(r.Changes, func(c change) error {
		if c.kind != setKey {
			return nil
		}
		var extent segment.Extent
		_, err := extent.Decode(c.argument)
		if extent.Segment == r.Segment && extent.Offset > r.Offset { // A link leads to an earlier frame.
			extents = append(extents, extent)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	contents, err := segments.Read(extents, nil)
	isDamaged := func(c segment.Contents) bool { return errors.Is(c.Err, segment.ErrDamaged) }
	return !slices.ContainsFunc(slices.Concat(contents...), isDamaged), err
}
