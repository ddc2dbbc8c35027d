package segment

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/disk"
)

// A segmentFile is a segment that is open for writing.
type segmentFile struct {
	file     vfs.File
	direct   bool
	number   uint64
	capacity int64
	// users counts the segment's unsynced frames, and one more while it is the head or the spare.
	users int
}

// write returns once data is on the disk at an offset.
func (s *segmentFile) write(data []byte, offset int64) error {
	if s.direct {
		return disk.WriteAndSync(s.file.Fd(), data, offset)
	}
	if _, err := s.file.WriteAt(data, offset); err != nil {
		return err
	}
	return s.file.SyncData()
}

func (s *segmentFile) release() {
	s.users--
	if s.users == 0 {
		_ = s.file.Close() // Each write has been synced, and its error reported.
	}
}

// An allocator is the part of a Log that makes segments. The log's mu guards it.
type allocator struct {
	// head is the segment that takes new frames.
	head *segmentFile
	// spare is the next segment, or nil. It is made ahead of time, so that appends do not wait for it. It also
	// lets deliveries be recorded for a while after something else has filled the disk.
	spare *segmentFile
	// allocating says that a goroutine is making the spare.
	allocating   bool
	lastNumber   uint64
	nextCapacity int64
}

// startSegment makes a segment with room for at least so many bytes the head. The caller holds mu, which may be released
// meanwhile. If another caller has opened a frame by then, startSegment leaves the head as it is.
func (l *Log) startSegment(minCapacity int64) error {
	for l.allocating {
		l.progress.Wait()
	}
	if l.spare != nil && l.spare.capacity < minCapacity {
		if err := l.dropSpare(); err != nil {
			return err
		}
	}
	if l.spare == nil {
		l.allocating = true
		if err := l.makeSpare(minCapacity); err != nil {
			return err
		}
	}
	if l.open != nil || l.err != nil {
		return nil
	}
	if l.head != nil {
		l.head.release()
	}
	l.head = l.spare
	l.spare = nil
	l.next.Address = Address{Segment: l.head.number}

	l.allocating = true
	go func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		_ = l.makeSpare(0) // If this fails, the append that needs the segment tries again, and reports the error.
	}()
	return nil
}

// makeSpare makes the next segment. The caller has set allocating, and holds mu, which is released meanwhile.
func (l *Log) makeSpare(minCapacity int64) error {
	number, capacity := l.lastNumber+1, max(l.nextCapacity, minCapacity)
	l.mu.Unlock()
	s, err := l.folder.create(number, capacity)
	l.mu.Lock()
	l.allocating = false
	l.progress.Broadcast()
	if err != nil {
		l.nextCapacity = l.options.MinSegment // The disk may have room for a small segment.
		return err
	}
	l.spare = s
	l.lastNumber = s.number
	return nil
}

// dropSpare deletes the spare segment, if there is one. The caller holds mu, which may be released meanwhile.
func (l *Log) dropSpare() error {
	for l.allocating {
		l.progress.Wait()
	}
	s := l.spare
	if s == nil {
		return nil
	}
	l.spare = nil
	s.release()
	return l.folder.FS.Remove(l.folder.FileName(s.number))
}

// Shrink moves an idle log on to small new segments, if it has outgrown those or has half filled one. The old head can
// then be deleted like any other segment.
func (l *Log) Shrink() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	isSmall := l.head.capacity <= l.options.MinSegment && l.next.Offset < l.options.MinSegment/2
	if l.err != nil || isSmall {
		return nil
	}
	l.seal()
	err := l.dropSpare()
	l.nextCapacity = l.options.MinSegment
	return errors.Join(err, l.startSegment(0))
}
