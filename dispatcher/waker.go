package dispatcher

import (
	"slices"
	"sync"
	"time"
)

const (
	// wakerRange is how far ahead a Waker is asked to help. Go's own timers cover the rest of a wait.
	wakerRange = 3 * time.Millisecond
	// wakerGap spaces wake-ups, so that a fast schedule leaves in small groups and costs little.
	wakerGap = 100 * time.Microsecond
)

// A Waker makes timers punctual. An idle Go program waits for its timers in whole milliseconds, but
// runs those that are due whenever a file wakes it. So the waker sets a kernel timer for the same
// instant. One waker serves all dispatchers. A nil *Waker does nothing.
type Waker struct {
	timer   kernelTimer
	running sync.WaitGroup

	mu    sync.Mutex
	times []time.Duration // since wakerEpoch; ascending multiples of wakerGap
}

type kernelTimer interface {
	set(time.Duration)
	wait() error // fails once it is closed
	Close() error
}

// NewWaker returns nil if the system has no timer to offer.
func NewWaker() *Waker {
	w := &Waker{timer: newKernelTimer()}
	if w.timer == nil {
		return nil
	}
	w.running.Go(func() {
		for w.timer.wait() == nil {
			w.mu.Lock()
			now := time.Since(wakerEpoch)
			if w.times = slices.DeleteFunc(w.times, func(t time.Duration) bool { return t <= now }); len(w.times) > 0 {
				w.timer.set(w.times[0] - now)
			}
			w.mu.Unlock()
		}
	})
	return w
}

// Close stops the waker.
func (w *Waker) Close() {
	if w != nil {
		_ = w.timer.Close() // it holds no data
		w.running.Wait()
	}
}

var wakerEpoch = time.Now()

// reset sets alarm to ring after wait, or somewhat earlier if that is far off.
func (w *Waker) reset(alarm *time.Timer, wait time.Duration) {
	switch {
	case w == nil || wait <= 0:
		alarm.Reset(wait)
	case wait > wakerRange:
		// The kernel lets a long wait run over by a thousandth.
		alarm.Reset(wait - wakerRange/2 - wait/512)
	default:
		alarm.Reset(wait)
		now := time.Since(wakerEpoch)
		w.wakeAt((now + wait + wakerGap).Truncate(wakerGap), now)
	}
}

func (w *Waker) wakeAt(at, now time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i, found := slices.BinarySearch(w.times, at); !found {
		w.times = slices.Insert(w.times, i, at)
		if i == 0 {
			w.timer.set(at - now)
		}
	}
}
