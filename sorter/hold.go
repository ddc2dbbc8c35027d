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

// An Ending is what came of a verdict. The zero Ending means that the device had left.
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
// It calls done exactly once, before the device is answered.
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
	defer load.requests.Add(-1)
	if load.requests.Add(1) > int64(route.MaxHeld) {
		return verdict{}, flowFull(route, "held")
	}
	var counted int64
	defer func() { load.bytes.Add(-counted) }()
	room := func(size int64) bool {
		more := max(size-counted, 0)
		counted += more
		return more == 0 || load.bytes.Add(more) <= route.MaxHeldBytes
	}
	// Only a whole request gets a place, so that one which is cut short leaves nothing behind.
	if err := c.body.loadAll(room); errors.Is(err, shelf.ErrFull) {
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
	request := c.upstreamRequest()
	request.ID = c.id
	x, err := route.Upstream.Do(&request)
	switch {
	case err == nil:
		done(Ending{Status: x.Answer.Status, Latency: time.Since(x.Sent)})
		c.relay(x)
	case c.present():
		done(Ending{Error: err.Error()})
		c.refuse(c.upstreamFailure(err))
	default:
		c.closeAfter = true
		done(Ending{})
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
