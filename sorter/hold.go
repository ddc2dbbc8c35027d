package sorter

import (
	"errors"
	"time"

	"github.com/simdc/deviceflow/shelf"
)

// A Verdict is what is to happen to a held request.
type Verdict uint8

// The verdicts.
const (
	Forward Verdict = iota
	Drop
	Supersede // a retry has taken its place
	Ready     // asks whether a verdict can follow
	turnAway  // the device has left, or the flow or the sorter is stopping
	comeBack  // it has been held as long as it may be
)

// An Result is what came of a verdict. With no Status, Error or drop, the device had left.
type Result struct {
	Away    bool          `json:"away,omitempty"` // the answer to Ready, while a retry is expected
	Dropped bool          `json:"dropped,omitempty"`
	Status  int           `json:"status,omitempty"`  // the upstream's, if it answered
	Code    string        `json:"code,omitempty"`    // the name of its gRPC code, if it gave one
	Error   string        `json:"error,omitempty"`   // why it did not answer, or get the whole request
	Latency time.Duration `json:"latency,omitempty"` // from forwarding until now
}

// answered returns the Ending of an exchange that the upstream answered, and whose Close returned err.
func answered(status int, sent time.Time, err error) Result {
	e := Result{Status: status, Latency: time.Since(sent)}
	if err != nil {
		e.Error = err.Error()
	}
	return e
}

type verdict struct {
	Verdict
	done func(Result)
}

// Resolve passes a verdict to the holder of the ticket with this serial number, and returns at once.
// It calls done exactly once, when the upstream has no more to do with the request.
func (s *Sorter) Resolve(serial uint64, v Verdict, done func(Result)) {
	if v == Ready {
		done(Result{Away: s.tickets.makeReady(serial)})
	} else {
		s.tickets.judge(serial, v, done)
		s.tickets.forgetDeparted(serial)
	}
}

// Reject answers 503 to the requests that are held for a flow, or for any flow if it is nil.
// It is for when no verdict on their tickets can be expected.
func (s *Sorter) Reject(flow *FlowState) {
	s.tickets.turnAway(func(t *ticket) bool { return flow == nil || t.flow == flow })
	s.tickets.forgetAllDeparted(flow)
}

// hold puts a ticket on the shelf for the request, and does what its verdict says.
func (r *request) hold(route *Route) {
	defer r.peer.held.Add(-1)
	if r.peer.held.Add(1) > maxHeldStreams {
		r.device.refuse(connectionFull)
		return
	}
	load := route.State
	defer load.requests.Add(-1)
	switch held := load.requests.Add(1); {
	// Departed tickets get room of their own, so that every request which is sent away can come back.
	case held > int64(route.MaxHeld), held+load.departed.Load() > 2*int64(route.MaxHeld):
		r.device.refuse(r.flowFull(route, "held"))
	case !r.sorter.Files.Allows(held - 1):
		r.device.refuse(tooManyConnections)
	case r.remembersDrops(route) && load.drops.repeats(&r.message):
		r.dropAgain(route)
	default:
		if v, refused := r.awaitVerdict(route); refused != (refusal{}) {
			r.device.refuse(refused)
		} else {
			r.carryOut(v, route)
		}
	}
}

// carryOut ends a request that was held under route. The flow's settings may have changed since.
func (r *request) carryOut(v verdict, route *Route) {
	load := route.State
	latest := load.route.Load()
	sameProtocol := latest.Upstream.GRPC() == r.grpc()
	if sameProtocol {
		route = latest
	}
	switch {
	case !r.device.confirmPresent():
		v.done(Result{})
		r.device.reset()
	case v.Verdict == Forward && !sameProtocol:
		v.done(Result{Error: "the flow's upstream no longer speaks this request's protocol"})
		r.device.refuse(wrongProtocol)
	case v.Verdict == Forward:
		defer load.forwarding.Add(-1)
		r.device.forward(route.Upstream, load.forwarding.Add(1)-1, v.done)
	case v.Verdict == Drop:
		if r.remembersDrops(route) {
			load.drops.add(&r.message)
		}
		v.done(Result{Dropped: true})
		r.drop(route.DropReply)
	default:
		v.done(Result{})
		r.device.refuse(map[Verdict]refusal{Supersede: superseded, turnAway: stopping, comeBack: heldTooLong}[v.Verdict])
	}
}

func (r *request) awaitVerdict(route *Route) (verdict, refusal) {
	s := r.sorter
	// Only a whole request gets a place, so that one which is cut short leaves nothing behind. A call
	// may be a stream that has no end yet, and so stays with HTTP/2's flow control.
	r.body.countTowards(&route.State.bytes, route.MaxHeldBytes)
	if !r.grpc() {
		r.body.loadToHold()
	}
	if err := r.body.err; errors.Is(err, shelf.ErrFull) {
		return verdict{}, r.flowFull(route, "shelved_bytes")
	} else if err != nil {
		return verdict{}, r.failure(err)
	}

	m := &r.message
	m.Kind, m.Size = shelf.Ticket, r.body.loaded
	t := &ticket{device: r.device, flow: route.State, verdicts: make(chan verdict, 1)}
	if !s.tickets.add(m.Origin.Serial, t) {
		return verdict{}, stopping
	}
	displaced, err := route.Appender.Append(m)
	if err != nil {
		withdrawn := s.tickets.withdraw(m.Origin.Serial)
		s.tickets.forgetDeparted(m.Origin.Serial) // its device may have left meanwhile
		if withdrawn {
			return verdict{}, r.failure(err)
		}
	}
	if displaced != (shelf.Origin{}) {
		s.Displaced(displaced)
	}
	if route.MaxHold > 0 && !route.NoMaxHold.Fit(r.path()) {
		defer s.tickets.limit(m.Origin.Serial, route.MaxHold, len(m.Key) > 0).Stop()
	}
	return <-t.verdicts, refusal{}
}
