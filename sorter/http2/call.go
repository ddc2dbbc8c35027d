package http2

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter/relay"
)

// A call is a stream that speaks gRPC.
type call struct {
	*stream
	deadline time.Time // zero if the call has none
	// response is the upstream's answer after Send.
	response *http.Response
}

// end gives the call its status, with no message.
func (c *call) end(code upstream.Code, text string) {
	c.w.Header().Set("Content-Type", "application/grpc")
	c.setStatus("", code, text)
}

// setStatus sets the status in the head if prefix is empty, or in the trailer if it is http.TrailerPrefix.
func (c *call) setStatus(prefix string, code upstream.Code, text string) {
	c.w.Header().Set(prefix+"Grpc-Status", strconv.Itoa(int(code)))
	if text != "" {
		c.w.Header().Set(prefix+"Grpc-Message", "deviceflow: "+strings.ReplaceAll(text, "%", "%25"))
	}
}

// codeOfRefusal returns the gRPC code for a refusal's HTTP status.
func codeOfRefusal(status int) upstream.Code {
	switch status {
	case http.StatusBadRequest:
		return upstream.InvalidArgument
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType:
		return upstream.Unimplemented
	case http.StatusRequestTimeout:
		return upstream.DeadlineExceeded
	case http.StatusConflict:
		return upstream.Aborted
	case http.StatusRequestEntityTooLarge, http.StatusTooManyRequests:
		return upstream.ResourceExhausted
	default:
		return upstream.Unavailable
	}
}

// Answer ends the call with a code. With OK it sends the body as one message; an empty message is valid
// for every protobuf type.
func (c *call) Answer(a relay.Answer) {
	if a.Refusal != (relay.Refusal{}) {
		c.end(codeOfRefusal(a.Refusal.Status), a.Refusal.Text)
		return
	}
	maps.Copy(c.w.Header(), a.Header)
	c.w.Header().Set(a.MarkName, a.MarkValue)
	if code := upstream.Code(a.Status); code != upstream.OK {
		c.end(code, relay.DroppedText) // an acknowledgement is always OK
		return
	}
	c.w.Header().Set("Content-Type", "application/grpc")
	// A message begins with a zero byte, which means that it is not compressed, and with its length.
	prefix := binary.BigEndian.AppendUint32(make([]byte, 1, 5+len(a.Body)), uint32(len(a.Body)))
	_, _ = c.w.Write(append(prefix, a.Body...)) // this fails only if the device has left
	c.setStatus(http.TrailerPrefix, upstream.OK, "")
}

func (c *call) Send(f *relay.Forwarding) (status int, err error) {
	c.unbounded = true
	c.keepDeadline(f.Began)
	c.request.Body.Unpool() // net/http may read the body after the call has ended
	f.Request.Lines = c.request.Lines
	f.Request.Wanted = c.Present
	f.Request.Abort = c.abortBody

	c.response, err = f.To.Call(c.r.Context(), &f.Request) //nolint:bodyclose // EndAnswer closes the body
	switch {
	case err == nil:
		return c.response.StatusCode, nil
	case c.expired():
		return 0, relay.ErrDeadline
	default:
		return 0, err
	}
}

func (c *call) CopyAnswer() (code string, err error) {
	maps.Copy(c.w.Header(), c.response.Header)
	c.w.WriteHeader(c.response.StatusCode)
	if c.response.Header.Get("Grpc-Status") != "" {
		return upstream.CodeOf(c.response), nil // a status without messages must stay one frame that ends the stream
	}

	copyErr := c.copyBody(c.response.Body)
	switch {
	case copyErr == nil:
		code = upstream.CodeOf(c.response)
	case c.expired():
		code = upstream.DeadlineExceeded.String()
		c.setStatus(http.TrailerPrefix, upstream.DeadlineExceeded, relay.ErrDeadline.Error())
	case !c.Present():
		code = upstream.Cancelled.String()
	default:
		code = upstream.Unavailable.String()
		c.setStatus(http.TrailerPrefix, upstream.Unavailable, relay.Unreachable.Text)
	}
	c.setTrailer(c.response.Trailer)
	return code, nil
}

func (c *call) EndAnswer() { _ = c.response.Body.Close() }

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// parseTimeout reads the value of a Grpc-Timeout field, such as 250m. It refuses a time that eight digits cannot give in seconds.
func parseTimeout(value []byte) (timeout time.Duration, ok bool) {
	const maxSeconds = 99_999_999
	if len(value) == 0 {
		return 0, false
	}
	n, err := strconv.ParseUint(string(value[:len(value)-1]), 10, 32)
	unit, known := timeoutUnits[value[len(value)-1]]
	if err != nil || !known || float64(n)*unit.Seconds() > maxSeconds {
		return 0, false
	}
	return time.Duration(n) * unit, true
}

// keepDeadline shortens the call's time-out by the time that the call has waited, so that its deadline stays where
// the device set it.
func (c *call) keepDeadline(now time.Time) {
	timeout, ok := parseTimeout(c.request.Lines.Get(relay.TimeoutHeader))
	if !ok {
		return
	}
	c.deadline = c.arrived.Add(timeout)
	if now.Sub(c.arrived) < time.Millisecond {
		return
	}
	left := fmt.Sprintf("%dm", max(c.deadline.Sub(now).Milliseconds(), 0)+1)
	if len(left) > len("99999999m") {
		left = fmt.Sprintf("%.0fS", c.deadline.Sub(now).Seconds())
	}
	c.request.Lines = c.request.Lines.Without(relay.TimeoutHeader).Add(relay.TimeoutHeader, left)
}

// expired reports whether the call's deadline has passed. Servers reset a stream then, so this explains such a reset.
func (c *call) expired() bool { return !c.deadline.IsZero() && !time.Now().Before(c.deadline) }
