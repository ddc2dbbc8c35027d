package sorter

import (
	"context"
	"maps"
	"sync"
	"time"
)

const (
	// watchGap is how often held connections are checked for devices that have left. That only frees
	// their resources early: each is checked again just before it is forwarded.
	watchGap = time.Second
	// retryWithin is how long a request that was sent away is expected back.
	retryWithin = time.Minute
	// readyFor is how long a request that has been called ready stays, though its time is up.
	readyFor = 5 * time.Second
)

// A ticket is the holder's side of a ticket on a shelf.
type ticket struct {
	device   device
	flow     *FlowState
	verdicts chan verdict // gets exactly one

	// Guarded by tickets.mu.
	ready    bool
	judged   bool
	expected time.Time      // if set, the request has been sent away, and its retry is expected until then
	asking   []func(Result) // wait for the verdict to be carried out
}

// tickets has the held requests by serial number. One stays until its verdict has been carried out, so
// that a dispatcher which has taken over meanwhile learns the true ending.
type tickets struct {
	mu   sync.Mutex
	held map[uint64]*ticket
	// departed has the flows of the tickets that are still on a shelf, though their requests have ended.
	departed map[uint64]*FlowState
	stopped  bool
}

func (ts *tickets) add(serial uint64, t *ticket) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if !ts.stopped {
		ts.held[serial] = t
	}
	return !ts.stopped
}

// withdraw removes a ticket, unless it has been judged.
func (ts *tickets) withdraw(serial uint64) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.held[serial]; t == nil || t.judged {
		return false
	}
	delete(ts.held, serial)
	return true
}

func (ts *tickets) judge(serial uint64, v Verdict, done func(Result)) {
	ts.mu.Lock()
	t := ts.held[serial]
	if t == nil {
		ts.mu.Unlock()
		done(Result{})
		return
	}
	t.asking = append(t.asking, done)
	first, away := !t.judged, !t.expected.IsZero()
	t.judged = true
	ts.mu.Unlock()
	switch {
	case first && away:
		ts.end(serial, Result{})
	case first:
		t.verdicts <- verdict{v, func(e Result) { ts.end(serial, e) }}
	}
}

func (ts *tickets) end(serial uint64, e Result) {
	ts.mu.Lock()
	t := ts.held[serial]
	delete(ts.held, serial)
	ts.mu.Unlock()
	for _, done := range t.asking {
		done(e)
	}
}

// makeReady keeps a request from being sent away just before its verdict, or reports that it has been.
func (ts *tickets) makeReady(serial uint64) (away bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.held[serial]
	if t == nil {
		return false
	}
	t.ready = true
	return !t.expected.IsZero()
}

// limit sends a request away after most. If it has a key, its ticket stays for the retry.
func (ts *tickets) limit(serial uint64, most time.Duration, keyed bool) (timer *time.Timer) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	timer = time.AfterFunc(most, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		switch t := ts.held[serial]; {
		case t == nil || t.judged:
		case t.ready:
			t.ready = false
			timer.Reset(readyFor)
		default:
			ts.depart(serial, t)
			t.verdicts <- verdict{comeBack, func(Result) {}}
			t.expected = time.Now().Add(retryWithin)
			if !keyed {
				delete(ts.held, serial)
			}
		}
	})
	return timer
}

// turnAway ends the wait of the requests that pick selects, which is called under the lock. Their
// tickets stay on the shelf, and are abandoned when they fall due.
func (ts *tickets) turnAway(pick func(*ticket) bool) {
	ts.mu.Lock()
	held := maps.Clone(ts.held)
	ts.mu.Unlock()
	for serial, t := range held {
		ts.mu.Lock()
		picked := !t.judged && ts.held[serial] == t && pick(t)
		if picked {
			ts.depart(serial, t)
		}
		ts.mu.Unlock()
		if picked {
			ts.judge(serial, turnAway, func(Result) {})
		}
	}
}

// depart counts a ticket as departed, until its verdict comes. It needs mu held.
func (ts *tickets) depart(serial uint64, t *ticket) {
	if ts.departed[serial] == nil {
		ts.departed[serial] = t.flow
		t.flow.departed.Add(1)
	}
}

func (ts *tickets) forgetDeparted(serial uint64) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if flow := ts.departed[serial]; flow != nil {
		delete(ts.departed, serial)
		flow.departed.Add(-1)
	}
}

// forgetAllDeparted forgets the departed tickets of a flow, or of all flows if it is nil.
func (ts *tickets) forgetAllDeparted(flow *FlowState) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for serial, of := range ts.departed {
		if flow == nil || of == flow {
			delete(ts.departed, serial)
			of.departed.Add(-1)
		}
	}
}

// watch lets go of the requests whose devices have left, until ctx ends.
func (ts *tickets) watch(ctx context.Context) {
	for tick := time.Tick(watchGap); ; {
		select {
		case now := <-tick:
			ts.turnAway(func(t *ticket) bool {
				if t.expected.IsZero() {
					return !t.device.present()
				}
				return now.After(t.expected)
			})
		case <-ctx.Done():
			return
		}
	}
}

func (ts *tickets) stop() {
	ts.mu.Lock()
	ts.stopped = true
	ts.mu.Unlock()
	ts.turnAway(func(*ticket) bool { return true })
}
