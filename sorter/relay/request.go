package relay

import (
	"bytes"
	"net/http"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/recording"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/gate"
	"github.com/simdc/deviceflow/sorter/internal/spool"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// TimeoutHeader carries the time that a gRPC call has left.
const TimeoutHeader = "Grpc-Timeout"

// A Request is one request from a device. An adapter calls Init once. Then, for each request, it sets Lines and Upgrade,
// starts Body, and calls Serve. The requests of a connection can so reuse one Request's memory. A gRPC call has a Request
// to itself, and begins with Start.
type Request struct {
	// Lines is the request's head as HTTP/1.1 text, whatever protocol it came in. Serve may change it.
	Lines wire.Lines
	// Upgrade is the protocol to which the request may switch, if it passes through.
	Upgrade []byte
	Body    spool.Body

	relay *Relay
	// device is also either exchanger or call.
	device    Device
	exchanger Exchanger
	call      Call
	peer      *Peer
	candidate match.Candidate

	// message and id are set if a flow takes the request. The upstream gets the id in a header.
	message shelf.Message
	id      []byte
	// stream is set in their place if flows may take the messages inside the request. It is the route of the first such flow.
	stream *Route
	// receipt is the memory for the standard body of an acknowledgement.
	receipt []byte
	// passedBytes counts the bytes that the device sends. It is set only if the request passes through.
	passedBytes *atomic.Int64
	// take is nil unless the request is being recorded.
	take *recording.Take
	// link is nil unless the sender has a link.
	link *link.Stream
	// uplink is set if the body crosses the link as it is forwarded, and not as it is read.
	uplink *link.Transfer

	entry    gate.Entry
	verdicts chan gate.Verdict // made when a request is first held
	// heldUnder is set while the request counts as held.
	heldUnder *Route

	forwarding Forwarding
	// underWay is the counter towards which a forwarded request counts, or nil.
	underWay *atomic.Int64

	// steps counts a call's steps that have begun and not ended, and needsBody says that its match depends on its payload.
	steps     atomic.Int32
	needsBody bool
	// serverFirst says that the upstream has answered a call whose first message was being waited for.
	serverFirst bool
	// resent says that the request repeats a message which was dropped.
	resent bool
}

// Init prepares a zero Request for the requests of one device.
func (r *Request) Init(relay *Relay, peer *Peer, device Device) {
	r.relay = relay
	r.peer = peer
	r.device = device
	r.candidate.Source = source{r}
	switch device := device.(type) {
	case Call:
		r.call, r.entry.Waiter = device, callWaiter{r}
		relay.calls.Add(1)
		r.beginStep() // End ends it
	case Exchanger:
		r.exchanger, r.entry.Waiter = device, waiter{r}
	}
	r.Body.Init(&relay.space, device)
}

// Method returns the request's method while Serve runs, and otherwise nil.
func (r *Request) Method() []byte { return r.candidate.Method }

// Shaped reports whether a flow has taken the request.
func (r *Request) Shaped() bool { return len(r.id) > 0 }

// PassedBytes returns the counter for the bytes that the device sends, or nil unless the request passes through.
// The relay counts the bytes that it has loaded before it forwards the request, and the adapter counts all later ones.
func (r *Request) PassedBytes() *atomic.Int64 { return r.passedBytes }

func (r *Request) isGRPC() bool { return r.call != nil }

// Serve takes a plain request to its end, which for a held request may be hours away.
func (r *Request) Serve() {
	defer r.release()
	r.recordPlain()
	if r.prepare() {
		routes := r.relay.routes.Load()
		r.handle(routes, routes.find(&r.candidate))
	}
}

// release gives back all that the request has taken. An idle connection then keeps neither its last body nor its last pool.
func (r *Request) release() {
	if r.underWay != nil {
		r.underWay.Add(-1)
		r.underWay, r.forwarding = nil, Forwarding{}
	}
	if r.heldUnder != nil {
		r.heldUnder.State.Leave()
		r.peer.held.Add(-1)
		r.heldUnder = nil
	}
	r.stream = nil
	if r.take != nil {
		r.take.End()
		r.take = nil
	}
	r.leaveLink()
	r.candidate.Reset()
	r.Body.Release()
}

// prepare readies the request for the search of its route. It reports false if it has refused the request.
func (r *Request) prepare() bool {
	r.begin()
	switch {
	case r.Body.Size() > r.relay.MaxBody:
		r.Refuse(r.relay.unreadable(wire.ErrBodyTooLarge))
		return false
	case string(r.Method()) == http.MethodConnect:
		r.Refuse(noConnect)
		return false
	case r.relay.Forwarded:
		r.addForwarded()
	}
	return true
}

// handle does with the request what its route says. The route is nil if the request passes through.
func (r *Request) handle(routes *routeTable, route *Route) {
	switch {
	case route == nil:
	case route.Matcher.Messages():
		r.identifyStream(route)
	default:
		r.identify(route)
	}
	if r.serverFirst {
		route, r.stream, r.id = nil, nil, nil
	}
	if r.take != nil {
		r.recordDevice(routes, route)
	}
	if r.relay.Network != nil && !r.OffersMQTT() {
		r.joinLink(routes, route)
	}
	if route == nil && len(routes.presets) > 0 {
		r.chargeWeights(routes)
	}
	r.candidate.ForgetTable()

	switch {
	case r.Body.Err() == errDeviceLeft: //nolint:errorlint // awaitCrossing sets exactly this
		r.device.Reset()
	case r.Body.Err() != nil: // the search for a field has failed, or the wait for a link
		r.Refuse(r.intakeFailure(r.Body.Err()))
	case route == nil:
		r.passThrough()
	case route.Stopped:
		r.Refuse(flowStopped(route))
	case len(r.message.Key) > match.MaxName || len(r.message.Device) > match.MaxName:
		r.Refuse(nameTooLong)
	case r.stream != nil:
		r.openStream()
	case route.Hold:
		r.hold(route)
	default:
		r.acknowledge(route)
	}
}

// begin reads the request line, and forgets the previous request.
func (r *Request) begin() {
	method, target := r.Lines.Request()
	path, query, _ := bytes.Cut(wire.OriginForm(target), []byte("?"))
	r.candidate.GRPC = r.isGRPC()
	r.candidate.Method = method
	r.candidate.Path = match.PlainPath(path)
	r.candidate.Query = query
	if websocket.IsUpgrade(r.Upgrade) {
		r.candidate.Carrier = match.WebSocket
	}
	r.id = r.id[:0]
	r.passedBytes = nil
}

// addForwarded tells the upstream where the request came from. Earlier proxies' addresses stay.
func (r *Request) addForwarded() {
	const forwardedFor, forwardedProto = "X-Forwarded-For", "X-Forwarded-Proto"
	addresses := r.peer.ip
	if r.Lines.Get(forwardedFor) != nil {
		var earlier []byte
		for name, value := range r.Lines.Fields() {
			if bytes.EqualFold(name, []byte(forwardedFor)) && len(value) > 0 {
				earlier = append(append(earlier, value...), ", "...)
			}
		}
		addresses = string(earlier) + addresses
	}
	scheme := "http"
	if r.relay.TLS != nil {
		scheme = "https"
	}
	r.Lines = r.Lines.Without(forwardedFor).Without(forwardedProto).Add(forwardedFor, addresses).Add(forwardedProto, scheme)
}

// identify starts the message of a request that a flow has taken: it finds the device and the key, and makes the id.
func (r *Request) identify(route *Route) {
	route.State.SetTaken(true)
	r.Lines = r.Lines.Without(upstream.IDHeader) // a device cannot choose its id
	if r.isGRPC() && !route.Hold {
		r.Lines = r.Lines.Without(TimeoutHeader) // the device's call ends with the acknowledgement
	}
	r.message = shelf.Message{
		Protocol:   shelf.HTTP,
		Origin:     shelf.Origin{Replica: r.relay.Replica, Serial: r.relay.Gate.NextSerial()},
		Connection: r.peer.serial,
		Device:     r.candidate.Value(route.Device),
	}
	if r.isGRPC() {
		r.message.Protocol = shelf.GRPC
	}
	r.message.Key = r.candidate.Value(route.Key) // this comes second, because a digest covers the device
	r.id = r.message.AppendID(r.id, route.Flow)
}
