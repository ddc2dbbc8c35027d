package relay

import (
	"errors"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
)

// maxHeldPerConnection leaves some of an HTTP/2 connection's 2,046 streams for requests that are not held.
const maxHeldPerConnection = 2000

// A waiter is a Request as the gate sees it. It hands the verdict to the goroutine that serves the request.
type waiter struct{ request *Request }

func (w waiter) Present() bool          { return w.request.device.Present() }
func (w waiter) Receive(v gate.Verdict) { w.request.verdicts <- v }

// hold keeps the request waiting in the gate, and then does what its verdict says.
func (r *Request) hold(route *Route) {
	heldOnConnection := r.peer.held.Add(1)
	defer r.peer.held.Add(-1)
	if heldOnConnection > maxHeldPerConnection {
		r.Refuse(connectionFull)
		return
	}
	gateRoute := route.gateRoute(r.candidate.Path)
	others, admitted := gateRoute.Admit()
	if !admitted {
		r.Refuse(r.flowFull(route, "held"))
		return
	}
	defer route.State.Leave()
	if !r.relay.Files.Allows(others) {
		r.Refuse(TooManyConnections)
		return
	}

	if r.verdicts == nil {
		r.verdicts = make(chan gate.Verdict, 1) // the buffer keeps Receive from blocking
	}
	if gateRoute.WasDropped(&r.message) {
		r.relay.Gate.AfterResendPause(gateRoute, r.entry.Waiter)
		<-r.verdicts
		r.drop(route.DropReply)
		return
	}

	if refusal, entered := r.enter(route, gateRoute); !entered {
		// The body's room is given back first, so that a device which tries again at once finds it free.
		r.Body.Release()
		r.Refuse(refusal)
		return
	}
	r.carryOut(<-r.verdicts, route)
}

// enter loads the request's body and puts the request into the gate. If it cannot, it returns why.
func (r *Request) enter(route *Route, gateRoute gate.Route) (_ Refusal, entered bool) {
	err := r.loadToHold(route)
	if errors.Is(err, shelf.ErrFull) {
		return r.flowFull(route, "shelved_bytes"), false
	}
	if err != nil {
		return r.intakeFailure(err), false
	}
	r.message.Size = r.Body.Loaded()
	err = r.relay.Gate.Enter(gateRoute, &r.message, &r.entry)
	if errors.Is(err, gate.ErrStopped) {
		return stopping, false
	}
	if err != nil {
		return r.intakeFailure(err), false
	}
	return Refusal{}, true
}

// loadToHold loads the body before the request gets a ticket, so that a request which is cut short leaves nothing behind.
func (r *Request) loadToHold(route *Route) error {
	r.Body.CountTowards(route.State.ByteCounter(), route.MaxHeldBytes)
	if r.isGRPC() {
		// A call may be a stream that has no end yet, so its body stays with HTTP/2's flow control unless its size matters.
		r.loadHeldCall(route)
		return r.Body.Err()
	}
	return r.Body.LoadToHold()
}

// carryOut ends a request that was held under route. The flow's settings may have changed since.
func (r *Request) carryOut(verdict gate.Verdict, route *Route) {
	latest := route.State.route.Load()
	sameProtocol := latest.Upstream.GRPC() == r.isGRPC()
	if sameProtocol {
		route = latest
	}
	switch {
	case !r.device.ConfirmPresent():
		r.report(gate.Result{})
		r.device.Reset()
	case verdict == gate.Forward && !sameProtocol:
		r.report(gate.Result{Error: "the flow's upstream no longer speaks this request's protocol"})
		r.Refuse(wrongProtocol)
	case verdict == gate.Forward:
		r.forward(route.Upstream, &route.State.forwarding)
	case verdict == gate.Drop:
		route.gateRoute(r.candidate.Path).RememberDrop(&r.message)
		r.report(gate.Result{Dropped: true})
		r.drop(route.DropReply)
	default:
		r.report(gate.Result{})
		r.Refuse(refusalFor(verdict))
	}
}

// refusalFor explains a verdict that neither forwards nor drops a request.
func refusalFor(verdict gate.Verdict) Refusal {
	switch verdict {
	case gate.Supersede:
		return superseded
	case gate.HoldExpired:
		return heldTooLong
	default:
		return stopping
	}
}
