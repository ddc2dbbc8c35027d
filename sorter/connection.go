package sorter

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
)

// maxKey bounds what a ticket, which counts towards no cap, can take up on a shelf.
const maxKey = 1024

// A connection serves one device's requests in turn, on one goroutine.
type connection struct {
	sorter   *Sorter
	wire     *wire.Conn
	idle     atomic.Bool // whoever clears it owns the connection: its goroutine, or a shutdown
	verdicts chan verdict
	heldFor  atomic.Pointer[Load]
	present  func() bool // whether the device still waits

	// Of the present request. Their memory is reused for the next.
	head       wire.Head
	target     target
	body       body
	message    shelf.Message
	id         []byte
	out        wire.Lines
	closeAfter bool
}

func newConnection(s *Sorter, socket net.Conn) *connection {
	c := &connection{sorter: s, wire: wire.NewConn(socket), verdicts: make(chan verdict, 1)}
	c.wire.WriteTimeout = s.ReadTimeout
	c.present = func() bool { return !c.wire.Gone() }
	return c
}

func (c *connection) serve() {
	defer c.wire.Close()
	defer func() {
		if cause := recover(); cause != nil {
			c.sorter.Log.Error("a request caused a panic", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	for c.wire.ReadTimeout = c.sorter.ReadTimeout; c.await(); c.wire.ReadTimeout = c.sorter.IdleTimeout {
		c.wire.ReadTimeout = c.sorter.ReadTimeout
		if err := c.wire.ReadRequest(&c.head, c.sorter.MaxHead); err != nil {
			c.head, c.target, c.closeAfter = wire.Head{}, target{}, true
			c.refuse(c.sorter.unreadable(err))
			c.wire.Linger()
			return
		}
		c.closeAfter = c.head.Close
		c.handle()
		if !c.wire.Body.Done() {
			c.wire.Linger()
			return
		}
		if c.closeAfter {
			return
		}
	}
}

// await waits for the next request, and reports whether to serve it.
func (c *connection) await() bool {
	c.idle.Store(true)
	return !c.sorter.closing.Load() && c.wire.AwaitHead() == nil && c.idle.Swap(false)
}

func (c *connection) closeIfIdle() {
	if c.idle.Swap(false) {
		_ = c.wire.Close()
	}
}

func (c *connection) handle() {
	s := c.sorter
	c.target.parse(c.head.Lines)
	c.body.begin(c)
	defer c.body.release()
	switch {
	case c.head.Length > s.MaxBody:
		c.refuse(s.unreadable(wire.ErrBodyTooLarge))
		return
	case string(c.method()) == http.MethodConnect:
		c.refuse(noConnect)
		return
	}

	route := s.table.Load().find(c)
	switch {
	case c.body.err != nil: // in looking for a task id
		c.refuse(c.failure(c.body.err))
	case route == nil:
		c.passThrough()
	case len(c.header(route.KeyHeader)) > maxKey:
		c.refuse(refusal{http.StatusBadRequest, fmt.Sprintf("%s is over %d bytes", route.KeyHeader, maxKey)})
	case route.Hold:
		c.hold(route)
	default:
		c.acknowledge(route)
	}
}

// newMessage starts the request's message and gives it its id.
func (c *connection) newMessage(route *Route, kind shelf.Kind) *shelf.Message {
	c.head.Lines = c.head.Lines.Without(upstream.IDHeader) // a device cannot choose its id
	c.message = shelf.Message{
		Kind:   kind,
		Origin: shelf.Origin{Holder: c.sorter.Holder, Serial: c.sorter.serial.Add(1)},
		Key:    c.head.Lines.Get(route.KeyHeader),
	}
	c.id = c.message.AppendID(c.id[:0], route.Flow)
	return &c.message
}

// acknowledge shelves the request, and answers once it is safe.
func (c *connection) acknowledge(route *Route) {
	var err error
	if c.body.size <= shelf.MaxInline { // or unknown
		err = c.body.loadInline()
	}
	if err == nil {
		m := c.newMessage(route, shelf.Inline)
		m.Head, m.Size = c.head.Lines, max(c.body.size, 0)
		if c.body.rest == nil {
			m.Body = c.body.inline
			_, err = route.Appender.Append(m)
		} else {
			err = c.shelveLarge(route, m)
		}
		m.Body = nil
	}
	switch {
	case errors.Is(err, shelf.ErrFull):
		c.refuse(flowFull(route, "shelved_bytes"))
	case err != nil:
		c.refuse(c.failure(err))
	default:
		c.accepted()
	}
}

func (c *connection) shelveLarge(route *Route, m *shelf.Message) error {
	defer route.Held.uploading.Add(-1)
	release, err := c.sorter.Files.Take(route.Held.uploading.Add(1) - 1)
	if err != nil {
		return err
	}
	defer release()
	m.Kind = shelf.Large
	return route.Appender.AppendLarge(m, &c.body)
}
