package sorter

import (
	"fmt"
	"net/http"

	"github.com/simdc/deviceflow/internal/upstream"
)

// The answers that an HTTP/1.1 device gets from the proxy itself.

func (c *connection) refuse(r refusal) {
	c.sorter.Refused(r.status)
	c.beginAnswer(r.status)
	if r.passes() {
		c.out = c.out.Add("Retry-After", "1")
	}
	c.closeAfter = c.closeAfter || !c.wire.Body.Done() || r == tooManyConnections
	c.sendText(r.text)
}

func (c *connection) beginAnswer(status int) {
	c.out = fmt.Appendf(c.out[:0], "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
}

func (c *connection) sendText(text string) {
	body := []byte("deviceflow: " + text + "\n")
	c.out = c.out.Add("Content-Type", "text/plain; charset=utf-8").Add("X-Content-Type-Options", "nosniff").AddLength(int64(len(body)))
	c.send(body)
}

func (c *connection) accepted() {
	var scratch [64]byte
	body := c.appendReceipt(scratch[:0])
	c.out = append(c.out[:0], "HTTP/1.1 202 Accepted\r\nContent-Type: application/json\r\n"...)
	c.out = c.out.Add(upstream.IDHeader, string(c.id)).AddLength(int64(len(body)))
	c.send(body)
}

// dropped tells a held device that its message was lost on purpose.
func (c *connection) dropped(status int) {
	if status == Reset {
		c.closeAfter = true
		c.wire.Reset()
		return
	}
	c.beginAnswer(status)
	c.out = c.out.Add(droppedHeader, "true")
	switch {
	case status >= http.StatusBadRequest:
		c.sendText(droppedText)
	case status == http.StatusNoContent || status == http.StatusNotModified:
		c.send(nil)
	default:
		c.out = c.out.AddLength(0)
		c.send(nil)
	}
}
