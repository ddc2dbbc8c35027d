package relay

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/sorter/match"
)

// A Refusal is the proxy's reason for not taking a request. Devices see its text, so the text never names the
// operator's addresses or files.
type Refusal struct {
	Status int // an HTTP status
	Text   string
}

// These refusals are also for adapters.
var (
	Malformed          = Refusal{http.StatusBadRequest, "the request is malformed"}
	TooManyConnections = Refusal{http.StatusTooManyRequests, "too many connections for the proxy's limit on open files"}
	Unreachable        = Refusal{http.StatusBadGateway, "the upstream could not be reached, or broke off"}
)

var (
	nameTooLong = Refusal{http.StatusBadRequest, fmt.Sprintf("the message's key or device is over %d bytes", match.MaxName)}
	noFlow      = Refusal{http.StatusNotFound, "no flow takes this request, and there is no upstream to pass it to"}
	noConnect   = Refusal{http.StatusMethodNotAllowed, "CONNECT is not served"}
	superseded  = Refusal{http.StatusConflict, "a later request with the same key has taken this one's place"}

	wrongProtocol = Refusal{
		http.StatusUnsupportedMediaType,
		"the upstream does not speak this protocol: gRPC calls need a grpc:// upstream, and other requests an http:// one",
	}

	searchFull     = Refusal{http.StatusTooManyRequests, "too many large bodies are being searched for a field (limits.shelved_bytes)"}
	connectionFull = Refusal{
		http.StatusTooManyRequests,
		fmt.Sprintf("%d requests are held on this connection already; open another", maxHeldPerConnection),
	}

	notStored   = Refusal{http.StatusServiceUnavailable, "the message could not be stored safely; send it again"}
	heldTooLong = Refusal{http.StatusServiceUnavailable, "held for the flow's max_hold; a retry with the same key keeps its place"}
	stopping    = Refusal{
		http.StatusServiceUnavailable,
		"the proxy or this flow is stopping, or has lost its shelf; the request was not forwarded",
	}

	upstreamSilent = Refusal{http.StatusGatewayTimeout, "the upstream did not take the request in time"}
)

// temporary reports whether the same request may be taken a moment later.
func (r Refusal) temporary() bool {
	return r.Status == http.StatusTooManyRequests || r.Status == http.StatusServiceUnavailable
}

func (r Refusal) answer() Answer {
	a := Answer{Status: r.Status, Body: ownText(r.Text), Refusal: r, contentType: plainText}
	if r.temporary() {
		a.MarkName, a.MarkValue = "Retry-After", "1"
	}
	return a
}

// Refuse counts a refusal, and ends the request with it. An adapter may call it in place of Serve.
func (r *Request) Refuse(refusal Refusal) {
	r.relay.Refused(refusal.Status)
	r.answer(refusal.answer())
}

// RefuseUnreadable ends a request whose head could not be read. An adapter calls it in place of Serve.
func (r *Request) RefuseUnreadable(err error) {
	r.Lines = nil
	r.relay.warnOfForeignProtocol(err)
	r.Refuse(r.relay.unreadable(err))
}

func flowStopped(route *Route) Refusal {
	return Refusal{http.StatusServiceUnavailable, fmt.Sprintf("flow %s has stopped, because what it has stored is damaged", route.Flow)}
}

// flowFull logs and explains that a flow has reached the limit with this name.
func (r *Request) flowFull(route *Route, limit string) Refusal {
	r.relay.limitErrors.Do(func() {
		r.relay.Log.Warn("a flow is at its limit, so devices get 429", "flow", route.Flow, "limit", limit)
	})
	return Refusal{http.StatusTooManyRequests, fmt.Sprintf("flow %s is at its limit (limits.%s)", route.Flow, limit)}
}

// warnOfProtocol logs that a request is refused because of its protocol.
func (r *Request) warnOfProtocol(cause string) {
	r.relay.protocolErrors.Do(func() {
		r.relay.Log.Warn("a device speaks "+r.protocolName()+", and is refused because "+cause, "path", r.pathForLog())
	})
}

// warnOfUnshapedCall logs, once, that gRPC calls pass beside flows which cannot take them.
func (r *Request) warnOfUnshapedCall() {
	r.relay.unshapedCalls.Do(func() {
		r.relay.Log.Warn("gRPC calls pass unshaped, because a flow takes them only if its upstream's URL begins with grpc://",
			"path", r.pathForLog())
	})
}

func (r *Request) protocolName() string {
	if r.isGRPC() {
		return "gRPC"
	}
	return "HTTP"
}

// pathForLog returns the request's path, cut to a length that suits a log line.
func (r *Request) pathForLog() string {
	const maxLength = 200
	path := r.candidate.Path
	return string(path[:min(len(path), maxLength)])
}

// warnOfForeignProtocol logs advice if err says that a connection's first bytes belong to a protocol that is not served.
func (r *Relay) warnOfForeignProtocol(err error) {
	foreign, ok := errors.AsType[*wire.ProtocolError](err)
	if !ok {
		return
	}
	advice := "to slow its bytes, give --upstream a tcp:// URL"
	switch foreign.Protocol {
	case wire.MQTT:
		advice = "give --upstream an mqtt:// URL"
	case wire.TLS:
		advice = "give the proxy a certificate (--tls-cert and --tls-key), or have the device connect without TLS"
	}
	r.protocolErrors.Do(func() { r.Log.Warn("a device speaks " + foreign.Protocol + ", and is refused; " + advice) })
}

// unreadable explains an error in reading from the device.
func (r *Relay) unreadable(err error) Refusal {
	switch {
	case errors.Is(err, wire.ErrHeadTooLarge):
		limit := humanize.IBytes(uint64(r.MaxHead))
		return Refusal{http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the headers are over %s (limits.headers)", limit)}
	case errors.Is(err, wire.ErrBodyTooLarge):
		limit := humanize.IBytes(uint64(r.MaxBody))
		return Refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %s (limits.body)", limit)}
	case wire.IsTimeout(err):
		return Refusal{http.StatusRequestTimeout, fmt.Sprintf("the request stalled for %v (limits.read_timeout)", r.ReadTimeout)}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return Refusal{http.StatusBadRequest, "the request was cut short"}
	default:
		return Refusal{http.StatusBadRequest, err.Error()}
	}
}

// intakeFailure explains an error in loading, searching or storing a request. The device or the store may be at fault.
func (r *Request) intakeFailure(err error) Refusal {
	if readErr := r.device.BodyErr(); readErr != nil {
		return r.relay.unreadable(readErr)
	}
	switch {
	case errors.Is(err, wire.ErrNoFiles):
		return TooManyConnections
	case errors.Is(err, wire.ErrBodyTooLarge): // the body is too large once it is decompressed
		return r.relay.unreadable(err)
	case errors.Is(err, errSearchStopped), errors.Is(err, errDeviceLeft), errors.Is(err, link.ErrClosed):
		return stopping
	case errors.Is(err, shelf.ErrFull):
		return searchFull
	default:
		r.relay.storeErrors.Do(func() { r.relay.Log.Error("refusing messages that cannot be stored", "error", err) })
		return notStored
	}
}
