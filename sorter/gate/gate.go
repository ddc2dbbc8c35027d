// Package gate holds requests until their verdicts come. It knows no protocol, and a request that waits in it needs
// no goroutine.
//
// A protocol's code counts a request in with [Route.Admit], and hands it to [Gate.Enter], which puts a ticket on the
// flow's shelf. When the ticket falls due, the flow's dispatcher calls [Gate.Resolve], and the gate passes the verdict
// to the request's [Waiter]. The protocol's code carries the verdict out, and reports to the dispatcher through
// [Gate.Finish]. Last, it counts the request out with [Flow.Leave].
//
// It serves the deviceflow command, and its names may change in any release.
package gate

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Waiter is a held request as the gate sees it.
type Waiter interface {
	// Present reports whether the device may still be waiting. The gate calls it from any goroutine, but only between
	// Enter and the verdict, and with the gate locked. So it must not block, or call the gate.
	Present() bool
	// Receive takes the verdict. The gate calls it once, from any goroutine, and perhaps before Enter has returned.
	// It must not block.
	Receive(Verdict)
}

// An Entry is the gate's record of one held request. The caller provides the memory, so that holding allocates
// nothing. Once Finish has returned, or Enter has failed, the Entry may serve for another request.
type Entry struct {
	Waiter Waiter

	// Gate.mu guards the other fields while the entry is in Gate.entries.
	serial uint64
	flow   *Flow
	// decided says that the waiter has been given its verdict, or is about to be.
	decided bool
	// ready says that a dispatcher has announced a verdict, so the hold must not expire just now.
	ready bool
	// expiry ends the hold after Route.MaxHold. It is nil if there is no limit.
	expiry *time.Timer
	// retryBy is set only in a placeholder. A placeholder has no waiter: it stands for a request whose hold has
	// expired, and whose retry is expected until this time.
	retryBy time.Time
	// reportTo has the callbacks of the Resolve calls that wait for the result.
	reportTo []func(Result)
}

func (e *Entry) isPlaceholder() bool { return !e.retryBy.IsZero() }

// A Gate has the requests that one process holds, for all its flows. It is safe for concurrent use.
type Gate struct {
	displaced func(shelf.Origin)
	running   context.Context // ends at Stop
	cancel    context.CancelFunc
	// lastSerial numbers the process's messages.
	lastSerial atomic.Uint64

	mu sync.Mutex
	// entries has the held requests by the serial numbers of their tickets. An entry stays until its verdict has been
	// carried out, so that a dispatcher which has taken over meanwhile learns the true result.
	entries map[uint64]*Entry
	// departed has the flow of each ticket that is still on a shelf, although its request has ended.
	departed map[uint64]*Flow
	stopped  bool
}

// New returns an empty gate. The gate calls displaced with each ticket whose place on a shelf a retry has taken.
// That ticket's request may be held by any replica, and displaced must get the verdict Supersede to it without blocking.
func New(displaced func(shelf.Origin)) *Gate {
	g := &Gate{displaced: displaced, entries: map[uint64]*Entry{}, departed: map[uint64]*Flow{}}
	g.running, g.cancel = context.WithCancel(context.Background())
	return g
}

// NextSerial returns a serial number that no other message of this process has.
func (g *Gate) NextSerial() uint64 { return g.lastSerial.Add(1) }

// Enter holds a request, and returns once its ticket is on the shelf. The message m describes the request: Enter makes
// it a ticket, and does not keep it. Unless Enter returns an error, the entry's Waiter gets exactly one verdict, after
// which the caller must call Finish. The error is ErrStopped, or else the shelf's.
func (g *Gate) Enter(route Route, m *shelf.Message, e *Entry) error {
	t, err := g.newTicket(route, m, e)
	if err != nil {
		return err
	}
	return t.shelved(route.Appender.Append(m))
}

// Submit is Enter for a caller that must not wait for the shelf. In place of returning an error, it calls failed with it,
// from any goroutine. Like [Waiter.Receive], failed must not block.
func (g *Gate) Submit(route Route, m *shelf.Message, e *Entry, failed func(error)) {
	t, err := g.newTicket(route, m, e)
	if err != nil {
		failed(err)
		return
	}
	route.Appender.Submit(m, func(displaced shelf.Origin, err error) {
		if err := t.shelved(displaced, err); err != nil {
			failed(err)
		}
	})
}

// A ticket is on its way to the shelf. Its verdict may come at any moment, so it knows its entry only by the serial number.
type ticket struct {
	gate    *Gate
	serial  uint64
	keyed   bool
	maxHold time.Duration
}

// newTicket makes m a ticket, and adds its entry.
func (g *Gate) newTicket(route Route, m *shelf.Message, e *Entry) (ticket, error) {
	m.Kind = shelf.Ticket
	t := ticket{gate: g, serial: m.Origin.Serial, keyed: len(m.Key) > 0, maxHold: route.MaxHold}
	*e = Entry{Waiter: e.Waiter, serial: t.serial, flow: route.Flow, reportTo: e.reportTo[:0]}
	if !g.add(e) {
		return t, ErrStopped
	}
	return t, nil
}

// shelved acts on the result of the append. It returns an error only if the request will get no verdict.
func (t ticket) shelved(displaced shelf.Origin, err error) error {
	if err != nil && t.gate.withdraw(t.serial) {
		return err
	}
	if displaced != (shelf.Origin{}) {
		t.gate.displaced(displaced)
	}
	if t.maxHold > 0 {
		t.gate.expireAfter(t.serial, t.maxHold, t.keyed)
	}
	return nil
}

// add reports false if the gate has stopped.
func (g *Gate) add(e *Entry) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		return false
	}
	g.entries[e.serial] = e
	return true
}

// withdraw removes the entry of a ticket that could not be shelved. It reports false if the entry has a verdict already.
func (g *Gate) withdraw(serial uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forgetDeparted(serial) // the device may have left during the append
	e := g.entries[serial]
	if e == nil || e.decided {
		return false
	}
	delete(g.entries, serial)
	return true
}

// Resolve passes a verdict to the request whose ticket has this serial number, and returns at once. It calls done
// exactly once, with what came of the request. If the request has a verdict already, that first verdict stands.
func (g *Gate) Resolve(serial uint64, v Verdict, done func(Result)) {
	if v == Ready {
		done(Result{Away: g.markReady(serial)})
		return
	}

	g.mu.Lock()
	g.forgetDeparted(serial)
	e := g.entries[serial]
	if e == nil || e.isPlaceholder() {
		delete(g.entries, serial)
		g.mu.Unlock()
		done(Result{})
		return
	}
	e.reportTo = append(e.reportTo, done)
	first := e.decide()
	g.mu.Unlock()
	if first {
		e.Waiter.Receive(v)
	}
}

// decide reports whether the entry had no verdict yet. If so, the caller must give the waiter one after it has
// unlocked the gate. The caller holds Gate.mu.
func (e *Entry) decide() (first bool) {
	if e.decided {
		return false
	}
	e.decided = true
	if e.expiry != nil {
		e.expiry.Stop()
	}
	return true
}

// Finish reports what came of an entry's verdict to everyone who has called Resolve, and ends the gate's use of the entry.
func (g *Gate) Finish(e *Entry, result Result) {
	g.mu.Lock()
	if g.entries[e.serial] == e { // an expired entry has gone already, and may have left a placeholder
		delete(g.entries, e.serial)
	}
	g.mu.Unlock()
	for _, done := range e.reportTo {
		done(result)
	}
	clear(e.reportTo)
}
