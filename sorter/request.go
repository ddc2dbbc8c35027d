package sorter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
)

// maxName bounds a key or a device's id, and so what a ticket can take up on a shelf.
const maxName = 1024

// A request is sorted, shelved and held in one way, whatever protocol its device speaks.
type request struct {
	sorter   *Sorter
	device   device
	protocol shelf.Protocol
	peer     *peer

	lines   wire.Lines
	upgrade []byte // the protocol that it may switch to, if it passes through
	target  target
	body    body
	search  search
	message shelf.Message
	id      []byte
	receipt []byte
	passed  *atomic.Int64 // counts its bytes, if it passes through
}

// A peer is what the requests of one connection share.
type peer struct {
	serial uint64       // of the connection, from 1
	ip     string       // set if the sorter adds X-Forwarded-For
	held   atomic.Int64 // requests
}

func (s *Sorter) newPeer(address net.Addr) *peer {
	p := &peer{serial: s.accepted.Add(1)}
	if s.Forwarded {
		p.ip, _, _ = net.SplitHostPort(address.String())
	}
	return p
}

// A device is the other end of a request: an HTTP/1.1 connection, an HTTP/2 stream, or a gRPC call.
type device interface {
	present() bool        // whether it may still be waiting; safe to call from any goroutine
	confirmPresent() bool // likewise, but it may take a round trip to make sure
	invite()              // asks for the body, if it waits to be asked
	bodyErr() error       // what went wrong in reading the body from it, if anything did

	// Each of these ends the request.
	refuse(refusal)
	answer(answer)
	reset()
	// forward sends the request on and relays the answer. If the request has an id, the upstream gets it.
	// It calls done once the upstream has no more to do with it.
	forward(to *upstream.Pool, others int64, done func(Result))
}

// A target is what a request asks for.
type target struct {
	method, path, query []byte
	taskID              *string // nil until it has been looked for
}

func (t *target) parse(lines wire.Lines) {
	method, uri := lines.Request()
	path, query, _ := bytes.Cut(wire.OriginForm(uri), []byte("?"))
	*t = target{method: method, path: plainPath(path), query: query}
}

func (r *request) method() []byte { return r.target.method }
func (r *request) path() []byte   { return r.target.path }
func (r *request) grpc() bool     { return r.protocol == shelf.GRPC }

// sort deals with a request whose lines and body are set.
func (r *request) sort() {
	defer r.body.release()
	defer r.search.reset()
	r.target.parse(r.lines)
	r.id, r.passed = r.id[:0], nil
	s := r.sorter
	switch {
	case r.body.size > s.MaxBody:
		r.device.refuse(s.unreadable(wire.ErrBodyTooLarge))
		return
	case string(r.method()) == http.MethodConnect:
		r.device.refuse(noConnect)
		return
	}

	if s.Forwarded {
		r.addForwarded()
	}
	r.search.table = s.table.Load()
	route := r.search.table.find(r)
	if route != nil {
		r.name(route)
	}
	r.search.table = nil // the request may now wait for hours, and must not keep an old table alive
	switch {
	case r.body.err != nil: // in looking for a field
		r.device.refuse(r.failure(r.body.err))
	case route != nil && route.Stopped:
		r.device.refuse(flowStopped(route))
	case route == nil:
		r.passThrough()
	case len(r.message.Key) > maxName || len(r.message.Device) > maxName:
		r.device.refuse(refusal{http.StatusBadRequest, fmt.Sprintf("the message's key or device is over %d bytes", maxName)})
	case route.Hold:
		r.hold(route)
	default:
		r.acknowledge(route)
	}
}

// addForwarded tells the upstream where the request came from. Earlier proxies' addresses stay.
func (r *request) addForwarded() {
	const forwardedFor, forwardedProto = "X-Forwarded-For", "X-Forwarded-Proto"
	addresses := r.peer.ip
	if r.lines.Get(forwardedFor) != nil {
		var earlier []byte
		for name, value := range r.lines.Fields() {
			if bytes.EqualFold(name, []byte(forwardedFor)) && len(value) > 0 {
				earlier = append(append(earlier, value...), ", "...)
			}
		}
		addresses = string(earlier) + addresses
	}
	scheme := "http"
	if r.sorter.TLS != nil {
		scheme = "https"
	}
	r.lines = r.lines.Without(forwardedFor).Without(forwardedProto).Add(forwardedFor, addresses).Add(forwardedProto, scheme)
}

// name starts the request's message, and gives it its id.
func (r *request) name(route *Route) {
	if !route.State.taken.Load() { // a store on every request would make the cores fight over it
		route.State.taken.Store(true)
	}
	r.lines = r.lines.Without(upstream.IDHeader) // a device cannot choose its id
	if r.grpc() && !route.Hold {
		r.lines = r.lines.Without(timeoutHeader) // its call ends with the acknowledgement
	}
	r.message = shelf.Message{
		Protocol:   r.protocol,
		Origin:     shelf.Origin{Replica: r.sorter.Replica, Serial: r.sorter.serial.Add(1)},
		Connection: r.peer.serial,
		Device:     r.value(route.Device),
	}
	r.message.Key = r.value(route.Key) // a digest covers the device
	r.id = r.message.AppendID(r.id, route.Flow)
}

func (r *request) passThrough() {
	s := r.sorter
	routes, to := s.table.Load(), s.passTo.Load()
	if string(r.method()) == http.MethodOptions {
		// A browser asks the service that its request is for, which may be a flow's own.
		if route := routes.preflight(r.lines.Get("Access-Control-Request-Method"), r.path()); route != nil {
			to = route.Upstream
		}
	}
	switch {
	case to == nil:
		if routes.hasGRPC != routes.hasHTTP && routes.hasGRPC != r.grpc() {
			r.warnOfProtocol()
		}
		r.device.refuse(noFlow)
	case to.GRPC() != r.grpc():
		r.warnOfProtocol()
		r.device.refuse(wrongProtocol)
	case r.body.loadIfSmall() != nil:
		r.device.refuse(r.failure(r.body.err))
	default:
		r.passed = s.passedPaths.add(r.method(), r.path(), len(r.upgrade) > 0)
		r.passed.Add(r.body.loaded)
		defer s.passing.Add(-1)
		r.device.forward(to, s.passing.Add(1)-1, s.countPassed)
	}
}

// acknowledge shelves the request, and answers once it is safe.
func (r *request) acknowledge(route *Route) {
	acknowledgement := r.acknowledgement(route.AckReply) // before the body has gone to the shelf
	err := r.body.err
	if r.body.size <= shelf.MaxInline { // or unknown
		err = r.body.loadInline()
	}
	if err == nil {
		err = r.shelve(route)
	}
	switch {
	case errors.Is(err, shelf.ErrFull):
		r.device.refuse(r.flowFull(route, "shelved_bytes"))
	case err != nil:
		r.device.refuse(r.failure(err))
	default:
		r.device.answer(acknowledgement)
	}
}

func (r *request) shelve(route *Route) error {
	m := r.message
	m.Head, m.Size = r.lines, max(r.body.size, 0)
	if r.body.inlined() {
		m.Body = r.body.inline
		_, err := route.Appender.Append(&m)
		return err
	}
	defer route.State.uploading.Add(-1)
	release, err := r.sorter.Files.Take(route.State.uploading.Add(1) - 1)
	if err != nil {
		return err
	}
	defer release()
	m.Kind = shelf.Large
	return route.Appender.AppendLarge(&m, invitation{r.body.reader(), r.device})
}

// An invitation asks for a body only when it is read, so that one which cannot fit is never sent.
type invitation struct {
	io.Reader
	device device
}

func (i invitation) Read(p []byte) (int, error) {
	i.device.invite()
	return i.Reader.Read(p)
}

// upstreamRequest lacks only how to stop its body being read.
func (r *request) upstreamRequest(others int64) upstream.Request {
	b := &r.body
	out := upstream.Request{Lines: r.lines, ID: r.id, Size: b.size, Timeout: r.sorter.UpstreamTimeout, Others: others}
	if b.inlined() {
		out.Body = b.inline
	} else {
		r.device.invite()
		out.Rest = b.reader()
	}
	return out
}
