package relay

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/pump"
	"github.com/simdc/deviceflow/sorter/websocket"
)

// A request that opens a WebSocket or a call is not held if a flow takes the messages inside it. It goes straight to that flow's
// upstream, and its adapter then feeds the messages to the pump.

// HasMessages reports whether flows may take the messages inside the request.
func (r *Request) HasMessages() bool { return r.stream != nil }

// OffersMQTT reports whether the request opens a WebSocket for MQTT. Its sender is then not known before it signs in.
func (r *Request) OffersMQTT() bool {
	return r.candidate.Carrier == match.WebSocket && websocket.NamesMQTT(r.Lines)
}

// identifyStream finds the device of a stream. Unless a header or each message names one, the stream is a device of its own,
// and so has its own link, profile and draws.
func (r *Request) identifyStream(route *Route) {
	r.stream, r.message = route, shelf.Message{}
	r.Lines = r.Lines.Without(upstream.IDHeader) // a device cannot choose an id
	if route.Device.InBody() || r.OffersMQTT() {
		return
	}
	r.message.Device = bytes.Clone(r.candidate.Value(route.Device)) // the adapter may still change the lines
	if len(r.message.Device) == 0 {
		r.message.Device = r.relay.nextStreamName()
	}
}

func (r *Relay) nextStreamName() []byte { return r.numberedName("stream", r.lastStream.Add(1)) }

func (r *Request) openStream() {
	if !r.OffersMQTT() && len(r.message.Device) == 0 {
		r.message.Device = r.relay.nextStreamName() // for the messages that turn out to name no device
	}
	if err := r.Body.LoadIfSmall(); err != nil {
		r.Refuse(r.intakeFailure(err))
		return
	}
	r.forward(r.stream.Upstream, &r.stream.State.forwarding)
}

// Origin describes the request as the source of the messages inside it. It is valid until the request ends.
func (r *Request) Origin() pump.Origin {
	origin := pump.Origin{Carrier: match.WebSocket, Path: r.candidate.Path, Query: r.candidate.Query, Header: r.Lines.Get}
	if r.isGRPC() {
		origin.Carrier = match.Call
	}
	if r.stream != nil {
		origin.Sender = r.message.Device
	}
	return origin
}

// Decompress undoes the compression of one of a call's messages. It returns nil and no error if that compression is unknown.
func (r *Request) Decompress(message []byte) (io.Reader, error) {
	plain, err := decompress(bytes.NewReader(message), source{r}.encoding())
	if errors.Is(err, errUnknownEncoding) {
		r.warnUnsearchable(err)
		return nil, nil
	}
	return plain, err
}

// WarnOfStream logs why the request's stream is being closed.
func (r *Request) WarnOfStream(cause error) {
	kind := "WebSocket"
	if r.isGRPC() {
		kind = "gRPC call"
	}
	r.relay.streamErrors.Do(func() { r.relay.Log.Warn("a device's "+kind+" is closed", "path", r.pathForLog(), "error", cause) })
}

// serverFirstWait is how long a call whose first message is needed may be silent, before the upstream is given the word.
const serverFirstWait = time.Second

// deviceSpeaksFirst waits until the body can be read, unless the device is itself waiting for the upstream. Only the upstream
// can show that, so it gets the head of a call that stays silent. If it answers, the call has begun and can only pass through.
func (r *Request) deviceSpeaksFirst() bool {
	if !r.isGRPC() || r.serverFirst || r.Body.Loaded() > 0 || r.Body.Complete() || r.Body.Err() != nil {
		return !r.serverFirst
	}
	if _, arrived := r.call.AwaitBody(serverFirstWait); arrived {
		return true
	}
	to := r.relay.passTo.Load()
	r.serverFirst = to != nil && r.call.AwaitSpeaker(r.forwardingTo(to))
	if r.serverFirst {
		r.relay.serverFirstCalls.Do(func() {
			r.relay.Log.Warn("the server speaks first in a call, so the call passes before a flow can look at its first message; "+
				"to shape its messages, use `each: message`", "path", r.pathForLog())
		})
	}
	return !r.serverFirst
}
