package sorter

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
)

const (
	droppedHeader = "X-Deviceflow-Dropped"
	droppedText   = "dropped by the flow's strategy"
)

// A refusal is an answer of the proxy's own. It says nothing of the operator's addresses or files.
type refusal struct {
	status int
	text   string
}

// passes reports whether the same request may be taken a moment later.
func (r refusal) passes() bool {
	return r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable
}

var (
	noFlow             = refusal{http.StatusNotFound, "no flow takes this request, and there is no upstream to pass it to"}
	noConnect          = refusal{http.StatusMethodNotAllowed, "CONNECT is not served"}
	tooManyConnections = refusal{http.StatusTooManyRequests, "too many connections for the proxy's limit on open files"}
	connectionFull     = refusal{http.StatusTooManyRequests, fmt.Sprintf("%d requests are held on this connection already; open another", maxHeldStreams)}
	searchFull         = refusal{http.StatusTooManyRequests, "too many large bodies are being searched for a field (limits.shelved_bytes)"}
	notStored          = refusal{http.StatusServiceUnavailable, "the message could not be stored safely; send it again"}
	stopping           = refusal{http.StatusServiceUnavailable, "the proxy or this flow is stopping, or has lost its shelf; the request was not forwarded"}
	heldTooLong        = refusal{http.StatusServiceUnavailable, "held for the flow's max_hold; a retry with the same key keeps its place"}
	wrongProtocol      = refusal{http.StatusUnsupportedMediaType, "gRPC calls need a grpc:// upstream, and other requests an http:// one"}
	superseded         = refusal{http.StatusConflict, "a later request with the same key has taken this one's place"}
	unreachable        = refusal{http.StatusBadGateway, "the upstream could not be reached, or broke off"}
	upstreamSilent     = refusal{http.StatusGatewayTimeout, "the upstream did not take the request in time"}
)

func flowStopped(route *Route) refusal {
	return refusal{http.StatusServiceUnavailable, fmt.Sprintf("flow %s has stopped, because what it has stored is damaged", route.Flow)}
}

func (r *request) flowFull(route *Route, limit string) refusal {
	r.sorter.limitErrors.Do(func() {
		r.sorter.Log.Warn("a flow is at its limit, so devices get 429", "flow", route.Flow, "limit", limit)
	})
	return refusal{http.StatusTooManyRequests, fmt.Sprintf("flow %s is at its limit (limits.%s)", route.Flow, limit)}
}

// warnOfProtocol speaks of a request that is refused because the upstream has the other protocol.
func (r *request) warnOfProtocol() {
	r.sorter.protocolErrors.Do(func() {
		text := "a device speaks HTTP, and is refused because the upstream is a gRPC one; for such devices its URL must begin with http://"
		if r.grpc() {
			text = "a device speaks gRPC, and is refused because the upstream is an HTTP one; for such devices its URL must begin with grpc://"
		}
		r.sorter.Log.Warn(text, "path", clip(r.path()))
	})
}

// warnOfForeignProtocol speaks of a connection that is refused for its first bytes, if err says so.
func (s *Sorter) warnOfForeignProtocol(err error) {
	foreign, ok := errors.AsType[*wire.ProtocolError](err)
	if !ok {
		return
	}
	advice := "the proxy takes only HTTP and gRPC"
	if foreign.Protocol == wire.TLS {
		advice = "give the proxy a certificate (--tls-cert and --tls-key), or have the device connect without TLS"
	}
	s.protocolErrors.Do(func() { s.Log.Warn("a device speaks " + foreign.Protocol + ", and is refused; " + advice) })
}

// unreadable explains an error in reading from the device.
func (s *Sorter) unreadable(err error) refusal {
	switch {
	case errors.Is(err, wire.ErrHeadTooLarge):
		return refusal{http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the headers are over %s (limits.headers)", humanize.IBytes(uint64(s.MaxHead)))}
	case errors.Is(err, wire.ErrBodyTooLarge):
		return refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %s (limits.body)", humanize.IBytes(uint64(s.MaxBody)))}
	case wire.IsTimeout(err):
		return refusal{http.StatusRequestTimeout, fmt.Sprintf("the request stalled for %v (limits.read_timeout)", s.ReadTimeout)}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return refusal{http.StatusBadRequest, "the request was cut short"}
	default:
		return refusal{http.StatusBadRequest, err.Error()}
	}
}

// failure explains an error in taking a request in, which is the device's fault or the store's.
func (r *request) failure(err error) refusal {
	if err := r.device.bodyErr(); err != nil {
		return r.sorter.unreadable(err)
	}
	switch {
	case errors.Is(err, wire.ErrNoFiles):
		return tooManyConnections
	case errors.Is(err, wire.ErrBodyTooLarge): // once it is unpacked
		return r.sorter.unreadable(err)
	case errors.Is(err, errSearchStopped):
		return stopping
	case errors.Is(err, shelf.ErrFull):
		return searchFull
	}
	r.sorter.storeErrors.Do(func() { r.sorter.Log.Error("refusing messages that cannot be stored", "error", err) })
	return notStored
}

// unanswered ends a request that the upstream has not answered.
func (r *request) unanswered(err error, began time.Time, done func(Result)) {
	ending, answer := Result{Latency: time.Since(began)}, unreachable
	switch {
	case r.device.bodyErr() != nil || errors.Is(err, wire.ErrNoFiles):
		answer = r.failure(err)
	case !r.device.present():
		done(ending)
		r.device.reset()
		return
	case errors.Is(err, upstream.ErrTimeout):
		answer = upstreamSilent
		fallthrough
	default:
		ending.Error = err.Error()
		r.sorter.upstreamErrors.Do(func() { r.sorter.Log.Warn("cannot forward requests", "error", err) })
	}
	done(ending)
	r.device.refuse(answer)
}
