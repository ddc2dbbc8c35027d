package h2

import (
	"sync"
	"time"
)

// NoLimit makes [Monitor.Await] wait for as long as it takes.
const NoLimit time.Duration = -1

// A Monitor guards the state of a stream's owner, and lets the owner's goroutines wait for that state to change.
// The zero Monitor is unlocked.
type Monitor struct {
	sync.Mutex
	changed sync.Cond
}

// Signal has the waiting goroutines check their conditions again. The caller holds the lock.
func (m *Monitor) Signal() { m.changed.Broadcast() }

// Await waits until ready returns true, and reports false if limit passes first. The caller holds the lock, and so does ready.
func (m *Monitor) Await(limit time.Duration, ready func() bool) bool {
	if isReady := ready(); isReady || limit == 0 {
		return isReady
	}
	if m.changed.L == nil {
		m.changed.L = &m.Mutex
	}
	expired := false
	if limit != NoLimit {
		timer := time.AfterFunc(limit, func() {
			m.Lock()
			defer m.Unlock()
			expired = true
			m.Signal()
		})
		defer timer.Stop()
	}
	for {
		m.changed.Wait()
		if isReady := ready(); isReady || expired {
			return isReady
		}
	}
}
