package relay

import (
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/h2"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/gate"
)

// A Forwarding is a request on its way to the upstream.
type Forwarding struct {
	To *upstream.Pool
	// Request lacks Wanted, Abort and Upgrade, which [Exchanger.Send] sets as its protocol needs.
	Request upstream.Request
	// Began is when the request's latency starts. Send may move it to when the request began to leave.
	Began time.Time
}

// forward sends the request to the upstream, and relays the answer to the device. Until its release, the request counts
// towards underWay, by which the upstream pool shares out files.
//
// There are two moments to tell apart. When Send returns, the upstream has answered. When CopyAnswer returns, the relay
// has ended as far as the upstream is concerned, which for a stream can be much later. The dispatcher is told at the second.
func (r *Request) forward(to *upstream.Pool, underWay *atomic.Int64) {
	r.underWay = underWay
	f := r.forwardingTo(to)
	f.Request.Others = underWay.Add(1) - 1
	if r.call != nil {
		r.beginStep() // Answered or Unanswered ends it
		r.call.Forward(f)
		return
	}

	if data, ok := r.Body.Inline(); ok {
		f.Request.Body = data
	} else {
		r.device.SendContinue()
		f.Request.Rest, f.Request.Uplink = r.Body.Reader(), r.uplink
	}
	status, err := r.exchanger.Send(f)
	if err != nil {
		r.Unanswered(err)
		return
	}
	result := gate.Result{Status: status}
	if err := r.exchanger.CopyAnswer(); err != nil {
		result.Error = err.Error()
	}
	r.Answered(result)
	r.exchanger.EndAnswer()
}

func (r *Request) forwardingTo(to *upstream.Pool) *Forwarding {
	f := &r.forwarding
	f.To = to
	f.Request = upstream.Request{Lines: r.Lines, ID: r.id, Size: r.Body.Size(), Timeout: r.relay.UpstreamTimeout}
	f.Began = time.Now()
	return f
}

// Answered reports the result of a forwarded request, with which the upstream has no more to do. It adds the latency.
func (r *Request) Answered(result gate.Result) {
	defer r.endStep()
	if r.Shaped() { // nobody reads the latency of a request that passes through
		result.Latency = time.Since(r.forwarding.Began)
	}
	r.report(result)
}

// report says what came of a request that was held or passed through. It is called once for each such request.
func (r *Request) report(result gate.Result) {
	switch {
	case r.Shaped():
		r.relay.Gate.Finish(&r.entry, result)
	case result.Status != 0 && r.stream == nil:
		r.relay.passed.Add(1)
	}
}

// Unanswered ends a forwarded request that the upstream has not answered.
func (r *Request) Unanswered(err error) {
	defer r.endStep()
	result := gate.Result{Latency: time.Since(r.forwarding.Began)}
	_, headTooLarge := errors.AsType[h2.HeadTooLargeError](err)
	switch {
	case errors.Is(err, ErrDeadline):
		// The proxy has refused nothing, so this answer is not counted as a refusal.
		r.report(result)
		r.answer(Refusal{http.StatusRequestTimeout, ErrDeadline.Error()}.answer())
	case r.device.BodyErr() != nil || errors.Is(err, wire.ErrNoFiles):
		r.report(result)
		r.Refuse(r.intakeFailure(err))
	case !r.device.Present():
		r.report(result)
		r.device.Reset()
	case errors.Is(err, upstream.ErrOnlyGRPC) || errors.Is(err, upstream.ErrNoHTTP2) && !r.forwarding.To.GRPC():
		r.warnOfProtocol(err.Error())
		result.Error = err.Error()
		r.report(result)
		r.Refuse(wrongProtocol)
	case headTooLarge:
		result.Error = err.Error()
		r.report(result)
		r.Refuse(Refusal{http.StatusRequestHeaderFieldsTooLarge, err.Error()})
	default:
		r.relay.upstreamErrors.Do(func() { r.relay.Log.Warn("cannot forward requests", "error", err) })
		result.Error = err.Error()
		r.report(result)
		if errors.Is(err, upstream.ErrTimeout) {
			r.Refuse(upstreamSilent)
		} else {
			r.Refuse(Unreachable)
		}
	}
}
