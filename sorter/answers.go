package sorter

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/dustin/go-humanize"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

// A refusal is an answer of the proxy's own. It says nothing of the operator's addresses or files.
type refusal struct {
	status int
	text   string
}

var (
	noFlow             = refusal{http.StatusNotFound, "no flow takes this request, and there is no upstream to pass it to"}
	noConnect          = refusal{http.StatusMethodNotAllowed, "CONNECT is not served"}
	tooManyConnections = refusal{http.StatusTooManyRequests, "too many connections for the proxy's limit on open files"}
	notStored          = refusal{http.StatusServiceUnavailable, "the message could not be stored, and was not accepted"}
	stopping           = refusal{http.StatusServiceUnavailable, "the proxy or this flow is stopping; the request was not forwarded"}
	superseded         = refusal{http.StatusConflict, "a later request with the same key has taken this one's place"}
	unreachable        = refusal{http.StatusBadGateway, "the upstream could not be reached, or broke off"}
	upstreamSilent     = refusal{http.StatusGatewayTimeout, "the upstream did not take the request in time"}
)

func flowFull(route *Route, limit string) refusal {
	return refusal{http.StatusTooManyRequests, fmt.Sprintf("flow %s is at its limit (limits.%s)", route.Flow, limit)}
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
func (c *connection) failure(err error) refusal {
	if err := c.wire.Body.Err(); err != nil {
		return c.sorter.unreadable(err)
	}
	if errors.Is(err, wire.ErrNoFiles) {
		return tooManyConnections
	}
	c.sorter.storeErrors.Do(func() { c.sorter.Log.Error("refusing messages that cannot be stored", "error", err) })
	return notStored
}

func (c *connection) upstreamFailure(err error) refusal {
	if c.wire.Body.Err() != nil || errors.Is(err, wire.ErrNoFiles) {
		return c.failure(err)
	}
	if c.present() {
		c.sorter.upstreamErrors.Do(func() { c.sorter.Log.Warn("cannot forward requests", "error", err) })
	}
	if errors.Is(err, upstream.ErrTimeout) {
		return upstreamSilent
	}
	return unreachable
}

func (c *connection) refuse(r refusal) {
	c.sorter.Refused(r.status)
	c.beginAnswer(r.status)
	if r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable {
		c.out = c.out.Add("Retry-After", "1")
	}
	c.closeAfter = c.closeAfter || !c.wire.Body.Done()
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
	body := append(append(append(scratch[:0], `{"id":"`...), c.id...), "\"}\n"...)
	c.out = append(c.out[:0], "HTTP/1.1 202 Accepted\r\nContent-Type: application/json\r\n"...)
	c.out = c.out.Add(upstream.IDHeader, string(c.id)).AddLength(int64(len(body)))
	c.send(body)
}

// dropped tells a held device that its message was lost on purpose.
func (c *connection) dropped(status int) {
	if status == 0 {
		c.closeAfter = true
		c.wire.Reset()
		return
	}
	c.beginAnswer(status)
	c.out = c.out.Add("X-Deviceflow-Dropped", "true")
	switch {
	case status >= http.StatusBadRequest:
		c.sendText("dropped by the flow's strategy")
	case status == http.StatusNoContent || status == http.StatusNotModified:
		c.send(nil)
	default:
		c.out = c.out.AddLength(0)
		c.send(nil)
	}
}
