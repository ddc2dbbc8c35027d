package segment

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/simdc/deviceflow/internal/disk"
	"github.com/simdc/deviceflow/shelf/internal/chunk"
)

const (
	// bufferSize is the most that a frame holds, unless a single append needs more.
	bufferSize = 4 << 20
	// maxFrameSize is the most that a single append may need.
	maxFrameSize = 1 << 30
	// maxUnsynced bounds the frames that have not reached the disk, and so the memory for their buffers.
	// It is part of the format, since [Folder.AdvanceMark] relies on it.
	maxUnsynced = 4
)

var errClosed = errors.New("the log is closed")

// Options say how a Log makes its segments, and whom it tells of failures.
type Options struct {
	// The first segments have room for MinSegment bytes. That doubles as they fill, up to MaxSegment. So an idle
	// log takes little space, and a busy one makes few files. Both are multiples of the block size.
	MinSegment, MaxSegment int64
	// Retry runs a write to the disk until it has succeeded, or has failed in a way that waiting will not mend.
	Retry func(write func() error) error
	// Failed is called when a write or a sync has failed for good. It returns the error for all who wait, now or later.
	Failed func(cause error) error
}

// A Log appends to the segments of a folder. It gathers all that is appended while the disk is busy into the next
// frame, so that one write and one sync serve all callers. It is safe for concurrent use.
type Log struct {
	folder  Folder
	options Options
	writers sync.WaitGroup

	// markMu guards the mark and its file. It is taken before mu.
	markMu   sync.Mutex
	mark     Mark
	markFile vfs.File

	mu sync.Mutex
	// frameReady wakes a writer. The signal progress wakes appenders that wait for a buffer or for a spare segment.
	frameReady, progress sync.Cond
	allocator
	// next is the position of the frame after the last sealed one. That is the open frame, if there is one.
	next Position
	// open is the frame that takes appends, or nil.
	open *Frame
	// changes are those of the open frame.
	changes []byte
	// parts is reused by each append.
	parts []Part
	// unsynced has the frames that are open, queued or being written, oldest first. The sealed ones that no writer
	// has taken are in queue too.
	unsynced, queue []*Frame
	// buffers are free for new frames.
	buffers [][]byte
	// writing counts the frames that writers have taken.
	writing int
	// framesWithoutPause counts down the frames that gather must not pause for.
	framesWithoutPause int
	// err is why the log takes no more appends: it is closed, or a write has failed. Only the latter sets failure too.
	err, failure error
}

// A Frame is one write to a segment, for which callers can wait.
type Frame struct {
	// Position does not change.
	Position
	log     *Log
	segment *segmentFile
	// buffer has room for the header, and then the payload so far. Sealing adds the changes and the padding.
	buffer []byte
	// waiters counts the callers that have asked for the frame while it was open.
	waiters int
	// gathering says that a writer is letting more callers join the frame, and gathered that one has begun to.
	gathering, gathered bool
	// written says that the frame's own write and sync have ended.
	written bool
	// synced is closed once this frame and all before it are on the disk, or err is set.
	synced chan struct{}
	err    error
}

// Open starts to append after the frames that a mark covers, in a new segment. The folder has its mark's file already.
func Open(folder Folder, mark Mark, options Options) (*Log, error) {
	markFile, err := folder.FS.OpenReadWrite(folder.markFileName(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	l := &Log{folder: folder, options: options, mark: mark, markFile: markFile}
	l.frameReady.L = &l.mu
	l.progress.L = &l.mu
	l.next.Sequence = mark.Synced + 1
	l.lastNumber = mark.Segment
	l.nextCapacity = options.MinSegment
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.startSegment(0); err != nil {
		return nil, errors.Join(err, markFile.Close())
	}
	for range writerCount {
		l.writers.Go(l.writeFrames)
	}
	return l, nil
}

// Append adds parts to a frame's payload, end to end. An empty part is [Lost]. Append then calls changes with
// their extent, which is valid during that call, and adds the result, of at most maxChanges bytes, to the frame's changes.
// After an error nothing has been added. The frame is written in its own time,
// unless someone waits for it.
func (l *Log) Append(parts [][]byte, maxChanges int, changes func(Extent) []byte) (*Frame, error) {
	size := maxChanges
	for _, part := range parts {
		size += len(part)
	}
	if size > maxFrameSize {
		return nil, fmt.Errorf("a write of %d bytes is more than the %d that a shelf takes at once", size, maxFrameSize)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	f, err := l.frameWithRoom(size)
	if err != nil {
		return nil, err
	}
	at := Address{Segment: f.Segment, Offset: f.Offset + int64(len(f.buffer))}
	l.parts = l.parts[:0]
	for _, part := range parts {
		f.buffer = append(f.buffer, part...)
		l.parts = append(l.parts, describe(part)) // The copy has just brought the bytes into the processor's cache.
	}
	l.changes = append(l.changes, changes(Extent{Address: at, Parts: l.parts})...)
	return f, nil
}

// frameWithRoom returns an open frame that can take size more bytes. The caller holds mu, which may be released meanwhile.
func (l *Log) frameWithRoom(size int) (*Frame, error) {
	frameSize := disk.RoundUp(int64(headerSize + size))
	for {
		switch {
		case l.err != nil:
			return nil, l.err
		case l.open != nil && l.openSize()+size <= l.open.capacity():
			return l.open, nil
		case l.open != nil:
			l.seal()
		case len(l.unsynced) >= maxUnsynced:
			l.progress.Wait()
		case l.next.Offset+frameSize > l.head.capacity:
			l.nextCapacity = min(2*l.nextCapacity, l.options.MaxSegment)
			if err := l.startSegment(frameSize); err != nil {
				return nil, err
			}
		default:
			l.openFrame(int(frameSize))
		}
	}
}

// openSize returns the size of the open frame so far. The caller holds mu.
func (l *Log) openSize() int { return len(l.open.buffer) + len(l.changes) }

func (f *Frame) capacity() int { return min(cap(f.buffer), int(f.segment.capacity-f.Offset)) }

// openFrame starts a frame at the end of the log. The caller holds mu.
func (l *Log) openFrame(minCapacity int) {
	f := &Frame{Position: l.next, log: l, segment: l.head, synced: make(chan struct{})}
	switch last := len(l.buffers) - 1; {
	case minCapacity > bufferSize:
		f.buffer = disk.AlignedBuffer(minCapacity)[:headerSize]
	case last < 0:
		f.buffer = disk.LastingBuffer(bufferSize)[:headerSize]
	default:
		f.buffer = l.buffers[last][:headerSize]
		l.buffers = l.buffers[:last]
	}
	l.head.users++
	l.open = f
	l.unsynced = append(l.unsynced, f)
}

// seal completes the open frame, if there is one, and queues it for a writer. The caller holds mu.
func (l *Log) seal() {
	f := l.open
	if f == nil {
		return
	}
	h := header{
		sequence:    f.Sequence,
		payloadSize: int64(len(f.buffer) - headerSize),
		changesSize: int64(len(l.changes)),
		changesSum:  chunk.Checksum(l.changes),
	}
	h.put(f.buffer, f.Address)
	f.buffer = append(f.buffer, l.changes...)
	l.changes = l.changes[:0]
	if cap(l.changes) > bufferSize {
		l.changes = nil
	}
	used := len(f.buffer)
	f.buffer = f.buffer[:h.frameSize()]
	clear(f.buffer[used:])

	l.open = nil
	l.next.Sequence++
	l.next.Offset += h.frameSize()
	l.queue = append(l.queue, f)
	l.frameReady.Signal()
}

// Seal lets no more into the frames so far, and returns the position of the next frame.
func (l *Log) Seal() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seal()
	return l.next
}

// Head returns the number of the segment that takes new frames. No earlier segment gets any more.
func (l *Log) Head() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head.number
}

// Sync waits until the frame, and all before it, are on the disk.
func (f *Frame) Sync() error {
	l := f.log
	l.mu.Lock()
	if f == l.open {
		f.waiters++
		if l.openFrameIsDue() {
			l.frameReady.Signal()
		}
	}
	l.mu.Unlock()
	<-f.synced
	return f.err
}

// SyncTo waits until the log is on the disk up to and including an address, so that what is there can be read.
func (l *Log) SyncTo(at Address) error {
	var last *Frame
	l.mu.Lock()
	for _, f := range l.unsynced {
		if !at.Before(f.Address) {
			last = f
		}
	}
	l.mu.Unlock()
	if last == nil {
		return nil
	}
	return last.Sync()
}

// Sync waits until all that has been appended is on the disk, and the mark too.
func (l *Log) Sync() error {
	if err := l.SyncTo(l.Seal().Address); err != nil {
		return err
	}
	l.mu.Lock()
	err := l.err
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.markFile.SyncData()
}

// SetCheckpoint records that the index has all the frames before a position, and will never need them replayed.
func (l *Log) SetCheckpoint(p Position) error {
	l.markMu.Lock()
	l.mark.Checkpoint = p.Sequence
	l.mark.Segment = max(l.mark.Segment, p.Segment)
	err := l.writeMark()
	l.markMu.Unlock()
	if err != nil {
		return err
	}
	return l.markFile.SyncData()
}

// writeMark rewrites the mark's file in place. The caller holds markMu.
func (l *Log) writeMark() error {
	return l.options.Retry(func() error {
		_, err := l.markFile.WriteAt(l.mark.encode(), 0)
		return err
	})
}

// Close writes what has been appended, and closes the files.
func (l *Log) Close() error {
	err := l.Sync()
	l.mu.Lock()
	l.seal()
	l.err = errClosed
	l.frameReady.Broadcast()
	l.progress.Broadcast()
	l.mu.Unlock()
	l.writers.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.head.release()
	return errors.Join(err, l.dropSpare(), l.markFile.Close())
}
