package sorter

import (
	"net/http"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

func (c *connection) forward(to *upstream.Pool, others int64, done func(Result)) {
	out, began := c.upstreamRequest(others), time.Now()
	out.Wanted = c.stillPresent
	if c.body.rest != nil {
		out.Abort = c.wire.Abort
	}
	if c.passed != nil {
		out.Upgrade = c.upgrade
		defer func() { c.passed.Add(c.wire.Body.Count() - c.body.loaded) }()
	}
	x, err := to.Do(&out)
	if err != nil {
		c.unanswered(err, began, done)
		return
	}
	c.relay(x, done)
}

// relay passes the upstream's answer to the device. It closes x and calls done as early as it can,
// which for a short answer is before the device has it.
func (c *connection) relay(x *upstream.Exchange, done func(Result)) {
	status, sent := x.Answer.Status, x.Sent // x is another's once it is closed
	answer, body := &x.Answer, &x.Conn().Body
	c.out = append(c.out[:0], answer.Lines...)
	if answer.Status >= http.StatusMultipleChoices && c.body.rest != nil {
		c.closeAfter = true // the upstream may well leave the rest of the body unread
	}
	data, arrived := body.Arrived()
	switch {
	case answer.Status == http.StatusSwitchingProtocols:
		c.closeAfter = true
		_, err := c.wire.Write(c.presence.beginAnswer(c.out.AddUpgrade(answer.Upgrade).End()))
		if err == nil && c.passed != nil && len(c.upgrade) > 0 && x.Uploaded() {
			wire.Tunnel(c.wire, x.Conn(), c.passed)
		}
	case !arrived:
		c.stream(answer, body)
	case !x.Uploaded():
		c.send(data) // closing x could break off the device's connection
	default:
		c.finishAnswer(data)
		defer c.flush()
	}
	done(answered(status, sent, x.Close()))
}

func (c *connection) stream(answer *wire.Head, body *wire.Body) {
	chunked := answer.Length < 0 && !c.head.HTTP10
	if chunked {
		c.out = c.out.Add("Transfer-Encoding", "chunked")
	} else if answer.Length < 0 {
		c.closeAfter = true // an HTTP/1.0 device learns of the end by the close
	}
	if c.wire.Stream(c.presence.beginAnswer(c.endHead()), body, chunked) != nil {
		c.reset() // so that the device does not take part of an answer for all of it
	}
}

// endHead finishes the head in c.out.
func (c *connection) endHead() []byte {
	c.closeAfter = c.closeAfter || c.sorter.closing.Load()
	if c.closeAfter {
		c.out = c.out.Add("Connection", "close")
	} else if c.head.HTTP10 {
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
	if _, err := c.wire.Write(c.presence.beginAnswer(c.out)); err != nil {
		c.closeAfter = true
	}
}
