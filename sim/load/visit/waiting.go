package visit

import (
	"context"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/simdc/deviceflow/internal/notify"
)

// A waitingRoom has the visits that are between two attempts. They have no goroutine and no timer of their own.
type waitingRoom struct {
	// sooner says that a visit has come which is due before all the others.
	sooner notify.Signal

	mu     sync.Mutex
	visits *btree.BTreeG[*visit]
	closed bool
}

func newWaitingRoom() *waitingRoom {
	before := func(a, b *visit) bool {
		if order := a.due.Compare(b.due); order != 0 {
			return order < 0
		}
		return a.number < b.number
	}
	return &waitingRoom{sooner: notify.New(), visits: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true})}
}

// add keeps a visit until it is due. It reports false if the room has closed.
func (w *waitingRoom) add(v *visit) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	w.visits.Set(v)
	if first, _ := w.visits.Min(); first == v {
		w.sooner.Wake()
	}
	return true
}

// run passes each visit to resume when it is due. When ctx ends, it closes the room, and passes those that are left to abandon.
func (w *waitingRoom) run(ctx context.Context, resume, abandon func(*visit)) {
	timer := time.NewTimer(forever)
	defer timer.Stop()
	for ctx.Err() == nil {
		v, wait := w.next()
		if v != nil {
			resume(v)
			continue
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-w.sooner:
		case <-ctx.Done():
		}
	}
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	for v := range w.visits.Scan {
		abandon(v)
	}
}

// next takes the first visit if it is due, and otherwise says how long to wait.
func (w *waitingRoom) next() (_ *visit, wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, found := w.visits.Min()
	if !found {
		return nil, forever
	}
	if wait = time.Until(first.due); wait > 0 {
		return nil, wait
	}
	w.visits.PopMin()
	return first, 0
}
