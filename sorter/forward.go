package sorter

import (
	"bytes"
	"net/http"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

func (c *connection) passThrough() {
	if c.sorter.Upstream == nil {
		c.refuse(noFlow)
		return
	}
	if err := c.body.loadIfSmall(); err != nil {
		c.refuse(c.failure(err))
		return
	}
	defer c.sorter.passing.Add(-1)
	request := c.upstreamRequest()
	request.Others = c.sorter.passing.Add(1) - 1
	// Behind a switch to HTTP/2, later requests would get past the flows unseen.
	if !bytes.Contains(bytes.ToLower(c.head.Upgrade), []byte("h2c")) {
		request.Upgrade = c.head.Upgrade
	}
	x, err := c.sorter.Upstream.Do(&request)
	if err != nil {
		c.refuse(c.upstreamFailure(err))
		return
	}
	c.sorter.passed.Add(1)
	c.relay(x, func() {})
}

func (c *connection) upstreamRequest() upstream.Request {
	b := &c.body
	r := upstream.Request{Lines: c.head.Lines, Size: b.size, Timeout: c.sorter.UpstreamTimeout, Wanted: c.present}
	if b.rest == nil {
		r.Body = b.inline
		return r
	}
	b.invite()
	r.Rest = b
	if len(b.inline) == 0 {
		r.Rest = b.rest
	}
	r.Abort = func() { _ = c.wire.Close() }
	return r
}

// relay passes the upstream's answer to the device. It closes x and calls finished as early as it
// can, which for a short answer is before the device has it.
func (c *connection) relay(x *upstream.Exchange, finished func()) {
	answer, body := &x.Answer, &x.Conn().Body
	c.out = append(c.out[:0], answer.Lines...)
	if answer.Status >= http.StatusMultipleChoices && c.body.rest != nil {
		c.closeAfter = true // the upstream may well leave the rest of the body unread
	}
	data, arrived := body.Arrived()
	switch {
	case answer.Status == http.StatusSwitchingProtocols:
		c.closeAfter = true
		if _, err := c.wire.Write(c.out.AddUpgrade(answer.Upgrade).End()); err == nil && len(c.head.Upgrade) > 0 && x.Uploaded() {
			wire.Tunnel(c.wire, x.Conn())
		}
	case !arrived:
		c.stream(answer, body)
	case !x.Uploaded():
		c.send(data) // closing x could break off the device's connection
	default:
		c.finishAnswer(data)
		defer c.flush()
	}
	x.Close()
	finished()
}

func (c *connection) stream(answer *wire.Head, body *wire.Body) {
	chunked := answer.Length < 0 && !c.head.Old
	if chunked {
		c.out = c.out.Add("Transfer-Encoding", "chunked")
	} else if answer.Length < 0 {
		c.closeAfter = true // an HTTP/1.0 device learns of the end by the close
	}
	if c.wire.Stream(c.endHead(), body, chunked) != nil {
		c.closeAfter = true
		c.wire.Reset() // so that the device does not take part of an answer for all of it
	}
}

// endHead finishes the head in c.out.
func (c *connection) endHead() []byte {
	c.closeAfter = c.closeAfter || c.sorter.closing.Load()
	if c.closeAfter {
		c.out = c.out.Add("Connection", "close")
	} else if c.head.Old {
		c.out = c.out.Add("Connection", "keep-alive")
	}
	c.out = c.out.End()
	return c.out
}

// send writes the head in c.out and a body, in one piece.
func (c *connection) send(body []byte) {
	c.finishAnswer(body)
	c.flush()
}

func (c *connection) finishAnswer(body []byte) {
	c.out = c.endHead()
	if string(c.method()) != http.MethodHead {
		c.out = append(c.out, body...)
	}
}

func (c *connection) flush() {
	if _, err := c.wire.Write(c.out); err != nil {
		c.closeAfter = true
	}
}
