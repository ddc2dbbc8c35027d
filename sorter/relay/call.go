package relay

import (
	"errors"
	"io"
	"runtime/debug"
	"slices"

	"github.com/simdc/deviceflow/sorter/gate"
)

// A gRPC call goes the same way as a plain request, but in steps, each of which runs on whatever goroutine has brought its
// cause. Only a step that has to wait for the device or the shelf gets a goroutine, and only until that step ends.

// Start is Serve for a [Call]. It does not block.
func (r *Request) Start() {
	r.beginStep()
	defer r.endStep()
	if !r.prepare() {
		return
	}

	routes := r.relay.routes.Load()
	if route, ok := r.findAtOnce(routes); ok {
		r.handle(routes, route)
	} else {
		r.InBackground(func() { r.handle(routes, routes.find(&r.candidate)) })
	}
}

// End says that the device has the call's answer, or has gone. Every Init of a call is followed by one End.
func (r *Request) End() { r.endStep() }

// WaitForCalls returns when all calls have released what they had.
func (r *Relay) WaitForCalls() { r.calls.Wait() }

// beginStep keeps a call from being released until the matching endStep. For a plain request, both do nothing.
func (r *Request) beginStep() {
	if r.call != nil {
		r.steps.Add(1)
	}
}

func (r *Request) endStep() {
	if r.call != nil && r.steps.Add(-1) == 0 {
		r.release()
		r.relay.calls.Done()
	}
}

// InBackground runs a step that may block. A call is not released before the step has ended.
func (r *Request) InBackground(step func()) {
	r.beginStep()
	go func() {
		defer r.endStep()
		defer r.ResetOnPanic()
		step()
	}()
}

// ResetOnPanic keeps a panic from ending more than one request. It is to be deferred by the request's own goroutine.
func (r *Request) ResetOnPanic() {
	if cause := recover(); cause != nil {
		r.relay.Log.Error("a request caused a panic", "cause", cause, "stack", string(debug.Stack()))
		r.device.Reset()
	}
}

// findAtOnce returns a call's route, which is nil if it passes through, and whether handle can then run without blocking.
func (r *Request) findAtOnce(routes *routeTable) (route *Route, ok bool) {
	if r.relay.Network != nil || r.take != nil {
		return nil, false
	}
	r.candidate.Source = headSource{source{r}}
	route = routes.find(&r.candidate)
	r.candidate.Source = source{r}
	switch {
	case r.needsBody:
		r.candidate.Reset()
		r.begin()
		return nil, false
	case route == nil:
		return nil, !slices.ContainsFunc(routes.presets, r.carriesWeights)
	case route.Matcher.Messages():
		return route, true
	default:
		return route, route.Hold && route.Bandwidth == 0 && !route.Key.InBody() && !route.Device.InBody()
	}
}

// A headSource is a call's source that only notes whether the payload is asked for.
type headSource struct{ source }

func (s headSource) Open() (payload io.Reader, maxSize int64) {
	s.needsBody = true
	return nil, 0
}

func (s headSource) Digest() []byte {
	s.needsBody = true
	return nil
}

// A callWaiter is a call as the gate sees it. The wait for the verdict is a step.
type callWaiter struct{ request *Request }

func (w callWaiter) Present() bool { return w.request.device.Present() }

func (w callWaiter) Receive(v gate.Verdict) {
	r := w.request
	defer r.endStep()
	if v == gate.Drop { // the reply may copy fields of the body
		r.InBackground(func() { r.carryOut(v) })
	} else {
		r.carryOut(v)
	}
}

// submit puts a call into the gate.
func (r *Request) submit(route gate.Route) {
	r.beginStep()
	r.relay.Gate.Submit(route, &r.message, &r.entry, func(err error) {
		defer r.endStep()
		r.refuseToHold(err)
	})
}

// Overflow counts the refusal of a held call whose bytes have taken its flow past its limit, and returns the answer.
// From then on, the call must not be present.
func (r *Request) Overflow() Answer {
	refusal := r.flowFull(r.heldUnder, "shelved_bytes")
	r.relay.Refused(refusal.Status)
	return refusal.answer()
}

// ErrDeadline is the error of a call whose own deadline passes before the answer. Its text is shown to the device.
var ErrDeadline = errors.New("the call's deadline has passed")
