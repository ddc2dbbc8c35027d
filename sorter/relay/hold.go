package relay

import (
	"errors"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
)

// maxHeldPerConnection leaves some of an HTTP/2 connection's 2,046 streams for requests that are not held.
const maxHeldPerConnection = 2000

// A waiter is a plain request as the gate sees it. It hands the verdict to the goroutine that serves the request.
type waiter struct{ request *Request }

func (w waiter) Present() bool          { return w.request.device.Present() }
func (w waiter) Receive(v gate.Verdict) { w.request.verdicts <- v }

// hold puts the request into the gate. Its verdict goes to the entry's Waiter, and from there to carryOut.
func (r *Request) hold(route *Route) {
	gateRoute := route.gateRoute(r.candidate.Path)
	if refusal, admitted := r.admit(route, gateRoute); !admitted {
		r.Refuse(refusal)
		return
	}
	if r.call == nil && r.verdicts == nil {
		r.verdicts = make(chan gate.Verdict, 1) // the buffer keeps Receive from blocking
	}
	r.resent = gateRoute.WasDropped(&r.message)
	if r.resent {
		r.pause(gateRoute)
		return
	}

	err := r.loadToHold(route)
	r.message.Size = r.Body.Loaded()
	switch {
	case err != nil:
		r.refuseToHold(err)
	case r.call != nil:
		r.submit(gateRoute)
	default:
		r.enter(gateRoute)
	}
}

// admit counts the request as held by its connection and its flow, until its release. If it cannot be held, admit returns why.
func (r *Request) admit(route *Route, gateRoute gate.Route) (_ Refusal, admitted bool) {
	if r.peer.held.Add(1) > maxHeldPerConnection {
		r.peer.held.Add(-1)
		return connectionFull, false
	}
	others, admitted := gateRoute.Admit()
	if !admitted {
		r.peer.held.Add(-1)
		return r.flowFull(route, "held"), false
	}
	r.heldUnder = route
	// A call needs no file of its own towards the upstream.
	return TooManyConnections, r.call != nil || r.relay.Files.Allows(others)
}

// enter puts a plain request into the gate, and waits for its verdict.
func (r *Request) enter(route gate.Route) {
	if err := r.relay.Gate.Enter(route, &r.message, &r.entry); err != nil {
		r.refuseToHold(err)
		return
	}
	r.carryOut(<-r.verdicts)
}

// pause makes the resend of a dropped message wait, and then drops it again.
func (r *Request) pause(route gate.Route) {
	r.beginStep()
	r.relay.Gate.AfterResendPause(route, r.entry.Waiter)
	if r.call == nil {
		r.carryOut(<-r.verdicts)
	}
}

// refuseToHold ends a request whose body could not be loaded, or whose ticket could not be shelved.
func (r *Request) refuseToHold(err error) {
	var refusal Refusal
	switch {
	case errors.Is(err, shelf.ErrFull):
		refusal = r.flowFull(r.heldUnder, "shelved_bytes")
	case errors.Is(err, gate.ErrStopped):
		refusal = stopping
	default:
		refusal = r.intakeFailure(err)
	}
	// The body's room is given back first, so that a device which tries again at once finds it free.
	r.Body.Release()
	r.Refuse(refusal)
}

// loadToHold loads the body before the request gets a ticket, so that a request which is cut short leaves nothing behind.
func (r *Request) loadToHold(route *Route) error {
	r.Body.CountTowards(route.State.ByteCounter(), route.MaxHeldBytes)
	if r.isGRPC() {
		// A call may be a stream that has no end yet, so its body stays with HTTP/2's flow control unless its size matters.
		r.loadHeldCall(route)
		if r.Body.Err() == nil && !r.call.CountTowards(route.State.ByteCounter(), route.MaxHeldBytes) {
			return shelf.ErrFull
		}
		return r.Body.Err()
	}
	return r.Body.LoadToHold()
}

// carryOut ends a request that was held. The flow's settings may have changed since.
func (r *Request) carryOut(verdict gate.Verdict) {
	route := r.heldUnder
	if r.resent {
		r.drop(route.DropReply)
		return
	}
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
