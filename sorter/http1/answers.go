package http1

import (
	"net/http"
	"strconv"

	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/sorter/relay"
)

func (c *connection) Answer(a relay.Answer) {
	if a.Refusal == relay.TooManyConnections || !c.wire.Body.Done() {
		c.closeAfter = true
	}
	c.out = append(c.out[:0], statusLineStart...)
	c.out = strconv.AppendInt(c.out, int64(a.Status), 10)
	c.out = append(c.out, ' ')
	c.out = append(c.out, http.StatusText(a.Status)...)
	c.out = append(c.out, "\r\n"...)
	for name, value := range a.Fields() {
		c.out = c.out.Add(name, value)
	}
	if hasBody(a.Status) {
		c.out = c.out.AddLength(int64(len(a.Body)))
	}
	c.appendBody(a.Body)
	c.flush()
}

func (c *connection) Reset() {
	c.closeAfter = true
	c.wire.Reset()
}

// hasBody reports whether an answer with this status may have a body, or declare a length.
func hasBody(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified
}

// endHead finishes the head in c.out.
func (c *connection) endHead() {
	if c.relay.Closing() {
		c.closeAfter = true
	}
	if c.closeAfter {
		c.out = c.out.Add("Connection", "close")
	} else if c.head.HTTP10 {
		c.out = c.out.Add("Connection", "keep-alive")
	}
	c.out = c.out.End()
}

// appendBody finishes the head in c.out and appends a whole body, so that one write sends both.
func (c *connection) appendBody(body []byte) {
	c.endHead()
	if string(c.request.Method()) != http.MethodHead {
		c.out = append(c.out, body...)
	}
}

// flush writes the answer in c.out.
func (c *connection) flush() {
	if err := c.write(c.out); err != nil {
		c.closeAfter = true
	}
}

// write writes the start of an answer, or all of it, once that has crossed the device's link.
func (c *connection) write(start []byte) error {
	if down := c.downlink(); down != nil {
		down.Send(int64(len(start)), nil)
		if err := c.request.AwaitLink(down); err != nil {
			return err
		}
	}
	_, err := c.wire.Write(c.presence.beginAnswer(start))
	return err
}

// downlink returns nil unless the request's sender has a link.
func (c *connection) downlink() *link.Transfer {
	if stream := c.request.Link(); stream != nil {
		return &stream.Down
	}
	return nil
}
