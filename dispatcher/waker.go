package dispatcher

import (
	"slices"
	"sync"
	"time"
)

const (
	// preciseWait is the longest wait for which a waker sets its kernel timer.
	preciseWait = 3 * time.Millisecond
	// wakeResolution is the least time between two wake-ups, so that a fast schedule is sent in small groups and costs little.
	wakeResolution = 100 * time.Microsecond
)

// wakerEpoch is the start of the monotonic clock on which wakers keep their times.
var wakerEpoch = time.Now()

// A waker makes Go's timers punctual. One waker serves all dispatchers. A nil *waker does nothing.
//
// An idle Go program on Linux sleeps for whole milliseconds, so its timers fire up to a millisecond late. But whenever
// a file becomes readable, the runtime wakes and fires the timers that are due. So the waker keeps a kernel timer,
// which is a file, and sets it to expire just after a dispatcher's timer is due.
type waker struct {
	timer   kernelTimer
	running sync.WaitGroup

	mu sync.Mutex
	// times has the coming wake-ups, as ascending times since wakerEpoch. The kernel timer is set for the first.
	times []time.Duration
}

// A kernelTimer is a timer whose expiry wakes the Go runtime's poller.
type kernelTimer interface {
	// set makes the timer expire once, after the given time. It replaces any earlier setting.
	set(time.Duration)
	// wait blocks until the timer expires. It fails once the timer is closed.
	wait() error
	Close() error
}

// newWaker starts a waker, which the caller closes. It returns nil if the system needs none, or has no timer to offer.
func newWaker() *waker {
	w := &waker{timer: newKernelTimer()}
	if w.timer == nil {
		return nil
	}
	w.running.Go(func() {
		for w.timer.wait() == nil {
			w.setNextWakeUp()
		}
	})
	return w
}

// close stops the waker.
func (w *waker) close() {
	if w != nil {
		_ = w.timer.Close() // A timer has no data to lose.
		w.running.Wait()
	}
}

// reset sets timer to fire punctually after wait. If that is far off, the timer fires a little early instead.
// The caller then finds nothing due, and calls reset again for the short wait that is left.
func (w *waker) reset(timer *time.Timer, wait time.Duration) {
	switch {
	case w == nil || wait <= 0:
		timer.Reset(wait)
	case wait > preciseWait:
		// The kernel lets a long sleep run over by a thousandth, so the margin grows with the wait.
		margin := preciseWait/2 + wait/512
		timer.Reset(wait - margin)
	default:
		timer.Reset(wait)
		now := time.Since(wakerEpoch)
		roundedUp := (now + wait + wakeResolution).Truncate(wakeResolution)
		w.addWakeUp(roundedUp, now)
	}
}

// addWakeUp asks for a wake-up at the given time. Both arguments are times since wakerEpoch.
func (w *waker) addWakeUp(at, now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i, found := slices.BinarySearch(w.times, at)
	if found {
		return
	}
	w.times = slices.Insert(w.times, i, at)
	if i == 0 {
		w.timer.set(at - now)
	}
}

// setNextWakeUp forgets the wake-ups that have passed, and sets the kernel timer for the next.
func (w *waker) setNextWakeUp() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Since(wakerEpoch)
	w.times = slices.DeleteFunc(w.times, func(t time.Duration) bool { return t <= now })
	if len(w.times) > 0 {
		w.timer.set(w.times[0] - now)
	}
}
