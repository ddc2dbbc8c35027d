package relay

import (
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sorter/gate"
)

// ErrDeadline is the error of [Device.Send] when a deadline that the device itself has set passes before the answer.
// Its text is shown to the device.
var ErrDeadline = errors.New("the call's deadline has passed")

// A Forwarding is a request on its way to the upstream.
type Forwarding struct {
	To *upstream.Pool
	// Request lacks Wanted, Abort and Upgrade, which [Device.Send] sets as its protocol needs.
	Request upstream.Request
	// Began is when the request's latency starts. Send may move it to when the request began to leave.
	Began time.Time
}

// forward sends the request to the upstream, and relays the answer to the device. While it does, the request counts
// towards underWay, by which the upstream pool shares out files.
//
// There are two moments to tell apart. When Send returns, the upstream has answered. When CopyAnswer returns, the relay
// has ended as far as the upstream is concerned, which for a stream can be much later. The dispatcher is told at the second.
func (r *Request) forward(to *upstream.Pool, underWay *atomic.Int64) {
	others := underWay.Add(1) - 1
	defer underWay.Add(-1)
	f := r.startForwarding(to, others)
	defer f.clear()

	status, err := r.device.Send(f)
	if err != nil {
		r.unanswered(err, time.Since(f.Began))
		return
	}

	result := gate.Result{Status: status}
	if result.Code, err = r.device.CopyAnswer(); err != nil {
		result.Error = err.Error()
	}
	if r.Shaped() { // nobody reads the latency of a request that passes through
		result.Latency = time.Since(f.Began)
	}
	r.report(result)
	r.device.EndAnswer()
}

func (r *Request) startForwarding(to *upstream.Pool, others int64) *Forwarding {
	f := &r.forwarding
	f.To = to
	f.Request = upstream.Request{Lines: r.Lines, ID: r.id, Size: r.Body.Size(), Timeout: r.relay.UpstreamTimeout, Others: others}
	if data, ok := r.Body.Inline(); ok {
		f.Request.Body = data
	} else {
		r.device.SendContinue()
		f.Request.Rest = r.Body.Reader()
	}
	f.Began = time.Now()
	return f
}

// clear keeps an idle connection from holding on to its last body and pool.
func (f *Forwarding) clear() { *f = Forwarding{} }

// report says what came of a request that was held or passed through. It is called once for each such request.
func (r *Request) report(result gate.Result) {
	switch {
	case r.Shaped():
		r.relay.Gate.Finish(&r.entry, result)
	case result.Status != 0:
		r.relay.passed.Add(1)
	}
}

// unanswered ends a request that the upstream has not answered.
func (r *Request) unanswered(err error, latency time.Duration) {
	result := gate.Result{Latency: latency}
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
