package sorter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
	sorter     *Sorter
	device     device
	protocol   shelf.Protocol
	heldBeside *atomic.Int64 // on its connection; nil if that carries one request at a time

	lines   wire.Lines
	target  target
	body    body
	message shelf.Message
	id      []byte
}

// A device is the other end of a request: an HTTP/1.1 connection, an HTTP/2 stream, or a gRPC call.
type device interface {
	present() bool  // whether it still waits; safe to call from any goroutine
	invite()        // asks for the body, if it waits to be asked
	bodyErr() error // what went wrong in reading the body from it, if anything did

	// Each of these ends the request.
	refuse(refusal)
	accepted()
	dropped(status int)
	// forward sends the request on and relays the answer. If the request has an id, the upstream gets it.
	// It calls done once the upstream has no more to do with it.
	forward(to *upstream.Pool, others int64, done func(Ending))
}

// A target is what a request asks for.
type target struct {
	method, path, query []byte
	taskID              *string // nil until it has been looked for
}

func (t *target) parse(lines wire.Lines) {
	method, uri := lines.Request()
	path, query, _ := bytes.Cut(uri, []byte("?"))
	if len(path) > 0 && path[0] != '/' {
		if _, hostAndPath, absolute := bytes.Cut(path, []byte("://")); absolute {
			path = []byte("/")
			if slash := bytes.IndexByte(hostAndPath, '/'); slash >= 0 {
				path = hostAndPath[slash:]
			}
		}
	}
	*t = target{method: method, path: plainPath(path), query: query}
}

func (r *request) method() []byte { return r.target.method }
func (r *request) path() []byte   { return r.target.path }
func (r *request) grpc() bool     { return r.protocol == shelf.GRPC }

// sort deals with a request whose lines and body are set.
func (r *request) sort() {
	defer r.body.release()
	r.target.parse(r.lines)
	r.id = r.id[:0]
	s := r.sorter
	switch {
	case r.body.size > s.MaxBody:
		r.device.refuse(s.unreadable(wire.ErrBodyTooLarge))
		return
	case string(r.method()) == http.MethodConnect:
		r.device.refuse(noConnect)
		return
	}

	route := s.table.Load().find(r)
	if route != nil {
		r.name(route)
	}
	switch {
	case r.body.err != nil: // in looking for a field
		r.device.refuse(r.failure(r.body.err))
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

// name starts the request's message, and gives it its id.
func (r *request) name(route *Route) {
	r.lines = r.lines.Without(upstream.IDHeader) // a device cannot choose its id
	if r.grpc() && !route.Hold {
		r.lines = r.lines.Without(timeoutHeader) // its call ends with the acknowledgement
	}
	r.message = shelf.Message{
		Protocol: r.protocol,
		Origin:   shelf.Origin{Holder: r.sorter.Holder, Serial: r.sorter.serial.Add(1)},
		Key:      r.value(route.Key),
		Device:   r.value(route.Device),
	}
	r.id = r.message.AppendID(r.id, route.Flow)
}

func (r *request) passThrough() {
	s := r.sorter
	switch {
	case s.Upstream == nil:
		r.device.refuse(noFlow)
	case s.Upstream.GRPC() != r.grpc():
		r.device.refuse(wrongProtocol)
	case r.body.loadIfSmall() != nil:
		r.device.refuse(r.failure(r.body.err))
	default:
		defer s.passing.Add(-1)
		r.device.forward(s.Upstream, s.passing.Add(1)-1, s.countPassed)
	}
}

// acknowledge shelves the request, and answers once it is safe.
func (r *request) acknowledge(route *Route) {
	var err error
	if r.body.size <= shelf.MaxInline { // or unknown
		err = r.body.loadInline()
	}
	if err == nil {
		err = r.shelve(route)
	}
	switch {
	case errors.Is(err, shelf.ErrFull):
		r.device.refuse(flowFull(route, "shelved_bytes"))
	case err != nil:
		r.device.refuse(r.failure(err))
	default:
		r.device.accepted()
	}
}

// appendReceipt appends the body of a 202.
func (r *request) appendReceipt(dst []byte) []byte {
	return append(append(append(dst, `{"id":"`...), r.id...), "\"}\n"...)
}

func (r *request) shelve(route *Route) error {
	m := r.message
	m.Head, m.Size = r.lines, max(r.body.size, 0)
	if r.body.inlined() {
		m.Body = r.body.inline
		_, err := route.Appender.Append(&m)
		return err
	}
	defer route.Load.uploading.Add(-1)
	release, err := r.sorter.Files.Take(route.Load.uploading.Add(1) - 1)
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
