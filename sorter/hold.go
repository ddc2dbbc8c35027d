package sorter

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// watchGap is how often held connections are checked for devices that have left. That only frees
// their resources early: each is checked again just before it is forwarded.
const watchGap = time.Second

// A Verdict is what is to happen to a held request.
type Verdict uint8

// The verdicts.
const (
	Forward Verdict = iota
	Drop
	Supersede // a retry has taken its place
	turnAway  // the device has left, or the flow or the sorter is stopping
)

// An Ending is what came of a verdict. With no Status, Error or drop, the device had left.
type Ending struct {
	Dropped bool          `json:"dropped,omitempty"`
	Status  int           `json:"status,omitempty"`  // the upstream's, if it answered
	Error   string        `json:"error,omitempty"`   // why it did not
	Latency time.Duration `json:"latency,omitempty"` // from forwarding until now
}

type verdict struct {
	Verdict
	done func(Ending)
}

// Judge passes a verdict to the holder of the ticket with this serial number, and returns at once.
// It calls done exactly once, when the upstream has no more to do with the request.
func (s *Sorter) Judge(serial uint64, v Verdict, done func(Ending)) {
	if c := s.tickets.take(serial); c != nil {
		c.verdicts <- verdict{v, done}
	} else {
		done(Ending{})
	}
}

// TurnAway answers 503 to the requests that are held for a flow which has been removed.
func (s *Sorter) TurnAway(flow *Load) {
	s.tickets.turnAway(func(c *connection) bool { return c.heldFor.Load() == flow })
}

// hold puts a ticket on the shelf for the request, and does what its verdict says.
func (c *connection) hold(route *Route) {
	defer route.Held.requests.Add(-1)
	switch held := route.Held.requests.Add(1); {
	case held > int64(route.MaxHeld):
		c.refuse(flowFull(route, "held"))
		return
	case !c.sorter.Files.Allows(held - 1):
		c.closeAfter = true
		c.refuse(tooManyConnections)
		return
	}

	v, refused := c.awaitVerdict(route)
	switch {
	case refused != (refusal{}):
		c.refuse(refused)
	case !c.present():
		c.closeAfter = true
		v.done(Ending{})
	case v.Verdict == Forward:
		c.forwardHeld(route, v.done)
	case v.Verdict == Drop:
		v.done(Ending{Dropped: true})
		c.dropped(route.DropStatus)
	case v.Verdict == Supersede:
		v.done(Ending{})
		c.refuse(superseded)
	default:
		c.refuse(stopping)
	}
}

func (c *connection) awaitVerdict(route *Route) (verdict, refusal) {
	load, s := route.Held, c.sorter
	// Only a whole request gets a place, so that one which is cut short leaves nothing behind.
	if err := c.body.loadAll(&load.bytes, route.MaxHeldBytes); errors.Is(err, shelf.ErrFull) {
		return verdict{}, flowFull(route, "shelved_bytes")
	} else if err != nil {
		return verdict{}, c.failure(err)
	}

	m := c.newMessage(route, shelf.Ticket)
	m.Size = c.body.size
	c.heldFor.Store(load)
	if !s.tickets.add(m.Origin.Serial, c) {
		return verdict{}, stopping
	}
	displaced, err := route.Appender.Append(m)
	if err != nil && s.tickets.take(m.Origin.Serial) != nil {
		return verdict{}, c.failure(err)
	}
	if displaced != (shelf.Origin{}) {
		s.Displaced(displaced)
	}
	return <-c.verdicts, refusal{}
}

func (c *connection) forwardHeld(route *Route, done func(Ending)) {
	defer route.Held.forwarding.Add(-1)
	request, began := c.upstreamRequest(), time.Now()
	request.ID, request.Others = c.id, route.Held.forwarding.Add(1)-1
	x, err := route.Upstream.Do(&request)
	switch {
	case err == nil:
		status, sent := x.Answer.Status, x.Sent
		c.relay(x, func() { done(Ending{Status: status, Latency: time.Since(sent)}) })
	case c.present():
		done(Ending{Error: err.Error(), Latency: time.Since(began)})
		c.refuse(c.upstreamFailure(err))
	default:
		c.closeAfter = true
		done(Ending{Latency: time.Since(began)})
	}
}

// tickets has the held requests by serial number. Whoever takes one out owes it one verdict.
type tickets struct {
	mu      sync.Mutex
	held    map[uint64]*connection
	stopped bool
}

func (t *tickets) add(serial uint64, c *connection) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stopped {
		t.held[serial] = c
	}
	return !t.stopped
}

func (t *tickets) take(serial uint64) *connection {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.held[serial]
	delete(t.held, serial)
	return c
}

// turnAway ends the wait of the requests that pick selects. Their tickets stay on the shelf, and are
// abandoned when they fall due.
func (t *tickets) turnAway(pick func(*connection) bool) {
	t.mu.Lock()
	held := maps.Clone(t.held)
	t.mu.Unlock()
	for serial, c := range held {
		if pick(c) && t.take(serial) != nil {
			c.verdicts <- verdict{turnAway, func(Ending) {}}
		}
	}
}

// watch lets go of the requests whose devices have left, until ctx ends.
func (t *tickets) watch(ctx context.Context) {
	for tick := time.Tick(watchGap); ; {
		select {
		case <-tick:
			t.turnAway(func(c *connection) bool { return !c.present() })
		case <-ctx.Done():
			return
		}
	}
}

func (t *tickets) stop() {
	t.mu.Lock()
	t.stopped = true
	t.mu.Unlock()
	t.turnAway(func(*connection) bool { return true })
}
