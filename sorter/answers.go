package sorter

import (
	"net/http"
	"strconv"
)

// The answers that an HTTP/1.1 device gets from the proxy itself.

func (c *connection) refuse(r refusal) {
	c.sorter.Refused(r.status)
	c.closeAfter = c.closeAfter || r == tooManyConnections
	c.answer(r.answer())
}

func (c *connection) answer(a answer) {
	c.closeAfter = c.closeAfter || !c.wire.Body.Done()
	c.out = strconv.AppendInt(append(c.out[:0], statusLineStart...), int64(a.status), 10)
	c.out = append(append(append(c.out, ' '), http.StatusText(a.status)...), "\r\n"...)
	for name, value := range a.fields(&c.request) {
		c.out = c.out.Add(name, value)
	}
	if hasBody(a.status) {
		c.out = c.out.AddLength(int64(len(a.body)))
	}
	c.send(a.body)
}

func (c *connection) reset() {
	c.closeAfter = true
	c.wire.Reset()
}
