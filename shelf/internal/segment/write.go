package segment

import (
	"runtime"
	"slices"
	"time"
)

const (
	// writerCount is how many frames can be on their way to the disk. With two, the disk does not idle between frames.
	writerCount = 2
	// minOverlap is the size from which a frame is written although another write is under way. A smaller frame
	// waits and grows, since a sync costs more than its bytes.
	minOverlap = 256 << 10
	// maxGather is the size from which a frame no longer waits for more, and enoughWaiters the number of callers.
	maxGather     = 16 << 10
	enoughWaiters = 64

	// A frame for which minPauseWaiters callers wait pauses for gatherPause. If that brings fewer than minPauseGain more,
	// the devices were waiting for their answers, and the next pauseBackoff frames do not pause.
	minPauseWaiters = 4
	gatherPause     = 700 * time.Microsecond
	minPauseGain    = 16
	pauseBackoff    = 100
)

// writeFrames is the loop of one writer. It ends when the log has failed or is closed.
func (l *Log) writeFrames() {
	for f := l.takeFrame(); f != nil; f = l.takeFrame() {
		// Another try writes the whole frame again, so it does not rely on what the system has kept of a failed one.
		err := l.options.Retry(func() error { return f.segment.write(f.buffer, f.Offset) })
		l.finish(f, err)
	}
}

// takeFrame waits for a frame that should be written now. It returns nil if there will be no more.
func (l *Log) takeFrame() *Frame {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.queue) == 0 {
		switch {
		case l.err != nil:
			return nil
		case !l.openFrameIsDue():
			l.frameReady.Wait()
		case !l.open.gathered && l.openSize() < maxGather:
			l.gather()
		default:
			l.seal()
		}
	}
	f := l.queue[0]
	l.queue = slices.Delete(l.queue, 0, 1)
	l.writing++
	return f
}

// openFrameIsDue reports whether a free writer should take the open frame. The caller holds mu.
func (l *Log) openFrameIsDue() bool {
	f := l.open
	if f == nil || f.waiters == 0 {
		return false
	}
	return l.openSize() >= minOverlap || (l.writing == 0 && (!f.gathering || f.waiters >= enoughWaiters))
}

// gather lets more callers join a small frame, since a sync costs the processor as much as ten small appends do.
// If several callers wait already, it pauses for more. Otherwise it only lets those run that are ready to.
// The caller holds mu, which is released meanwhile.
func (l *Log) gather() {
	f := l.open
	f.gathered = true
	before := f.waiters
	l.framesWithoutPause = max(l.framesWithoutPause-1, 0)
	pauses := before >= minPauseWaiters && l.framesWithoutPause == 0
	f.gathering = true
	l.mu.Unlock()
	if pauses {
		time.Sleep(gatherPause)
	} else {
		runtime.Gosched()
	}
	l.mu.Lock()
	f.gathering = false
	if pauses && f.waiters-before < minPauseGain {
		l.framesWithoutPause = pauseBackoff
	}
}

// finish records the result of a frame's write, and wakes those who wait for frames that are now settled.
// A frame is settled only after all the frames before it, since a replay stops at the first gap.
func (l *Log) finish(written *Frame, err error) {
	l.markMu.Lock()
	defer l.markMu.Unlock()
	l.mu.Lock()
	written.written = true
	if err != nil {
		l.fail(err)
	}
	count := 0
	for count < len(l.unsynced) && l.unsynced[count].written {
		count++
	}
	if count > 0 && l.failure == nil {
		last := l.unsynced[count-1]
		l.mark.Synced = last.Sequence
		l.mark.Segment = max(l.mark.Segment, last.Segment)
		l.mu.Unlock()
		err = l.writeMark()
		l.mu.Lock()
		if err != nil {
			l.fail(err)
		}
	}
	for _, f := range l.unsynced[:count] {
		l.settle(f)
	}
	l.unsynced = slices.Delete(l.unsynced, 0, count)
	l.writing--
	l.progress.Broadcast()
	l.mu.Unlock()
}

// fail ends all appends. The writers still pass over the frames that were begun, so that those are settled.
// The caller holds mu.
func (l *Log) fail(cause error) {
	if l.failure == nil {
		l.failure = l.options.Failed(cause)
		l.err = l.failure
		l.seal()
	}
}

// settle frees what a frame holds, and wakes those who wait for it. The caller holds mu.
func (l *Log) settle(f *Frame) {
	if cap(f.buffer) == bufferSize {
		l.buffers = append(l.buffers, f.buffer)
	}
	f.buffer = nil
	f.segment.release()
	f.err = l.failure
	close(f.synced)
}
