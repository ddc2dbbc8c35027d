package relay

import (
	"math"
	"time"

	"github.com/simdc/deviceflow/internal/link"
)

const (
	// callPatience is for how long in all a held call may be silent while it is loaded, beyond what its bytes have earned.
	callPatience = 250 * time.Millisecond
	// maxCallSilence bounds each single silence.
	maxCallSilence = time.Second
)

// loadHeldCall loads a gRPC call before it gets a ticket, if its link or its flow's bandwidth makes its size matter. The
// ticket then has the call's real size, and the upload takes none of the dispatcher's time.
func (r *Request) loadHeldCall(route *Route) {
	if r.link == nil && route.Bandwidth == 0 {
		return
	}
	rate := math.Inf(1)
	if route.Bandwidth > 0 {
		rate = route.Bandwidth
	}
	if r.link != nil {
		rate = min(rate, r.link.Up.Rate())
	}

	r.loadCall(callPatience, float64(time.Second)/rate)
	if r.link != nil {
		r.awaitCrossing(&r.link.Up)
	}
}

// loadCall loads a gRPC call for as long as its device keeps sending. A stream may wait for an answer or go on for ever, so
// the device may be silent only for patience in all, and for perByte more nanoseconds with each byte that it sends.
func (r *Request) loadCall(patience time.Duration, perByte float64) {
	for !r.Body.Complete() && r.Body.Err() == nil {
		earned := float64(patience) + float64(r.Body.Loaded())*perByte
		began := time.Now()
		available, arrived := r.call.AwaitBody(time.Duration(min(max(earned, 0), float64(maxCallSilence))))
		patience -= time.Since(began)

		upTo := r.Body.Loaded() + max(available, 1)
		if !arrived || upTo > r.relay.MaxBody { // a stream that passes limits.body may still be forwarded
			return
		}
		_ = r.Body.Load(upTo) // the Body keeps the error
	}
}

// chargeWeights makes a request that passes through wait for its size over a flow's bandwidth, if it carries the weights of
// that flow's messages. The requests of one device share the bandwidth. It leaves any error in the request's Body.
func (r *Request) chargeWeights(routes *routeTable) {
	for _, route := range routes.presets {
		if !r.carriesWeights(route) {
			continue
		}
		sender := r.senderOf(r.passingDevice(routes))
		if r.Body.LoadAll() != nil {
			return
		}
		upload := r.relay.weights.Open(sender, link.Settings{Up: route.Bandwidth})
		upload.Up.Send(r.Body.Loaded(), nil)
		r.awaitCrossing(&upload.Up)
		upload.Close()
		return
	}
}

// carriesWeights reports whether the bandwidth of a route with a preset applies to the request, which passes through.
func (r *Request) carriesWeights(route *Route) bool {
	return route.Bandwidth > 0 && route.Matcher.GRPC() == r.isGRPC() && route.Preset.Weights.Fit(r.candidate.Path)
}
