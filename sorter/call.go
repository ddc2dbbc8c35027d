package sorter

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
)

const (
	timeoutHeader = "Grpc-Timeout"
	expiredText   = "the call's deadline has passed"
)

// A call is a stream that speaks gRPC.
type call struct {
	*stream
	deadline time.Time // zero if it has none
}

// end gives the call its status, with no message.
func (c *call) end(code upstream.Code, text string) {
	c.w.Header().Set("Content-Type", "application/grpc")
	c.setStatus("", code, text)
}

func (c *call) setStatus(prefix string, code upstream.Code, text string) {
	c.w.Header().Set(prefix+"Grpc-Status", strconv.Itoa(int(code)))
	if text != "" {
		c.w.Header().Set(prefix+"Grpc-Message", "deviceflow: "+strings.ReplaceAll(text, "%", "%25"))
	}
}

var codeOfStatus = map[int]upstream.Code{
	http.StatusBadRequest:            upstream.InvalidArgument,
	http.StatusNotFound:              upstream.Unimplemented,
	http.StatusMethodNotAllowed:      upstream.Unimplemented,
	http.StatusUnsupportedMediaType:  upstream.Unimplemented,
	http.StatusRequestTimeout:        upstream.DeadlineExceeded,
	http.StatusConflict:              upstream.Aborted,
	http.StatusRequestEntityTooLarge: upstream.ResourceExhausted,
	http.StatusTooManyRequests:       upstream.ResourceExhausted,
}

func (c *call) refuse(r refusal) {
	c.sorter.Refused(r.status)
	c.end(cmp.Or(codeOfStatus[r.status], upstream.Unavailable), r.text)
}

func (c *call) accepted() {
	c.w.Header().Set(upstream.IDHeader, string(c.id))
	c.succeed()
}

// succeed answers with one empty message, which is valid for every protobuf type.
func (c *call) succeed() {
	c.w.Header().Set("Content-Type", "application/grpc")
	_, _ = c.w.Write(make([]byte, 5)) // fails only if the device has left
	c.setStatus(http.TrailerPrefix, upstream.OK, "")
}

func (c *call) dropped(status int) {
	c.w.Header().Set(droppedHeader, "true")
	switch status {
	case Reset:
		c.stream.dropped(Reset)
	case int(upstream.OK):
		c.succeed()
	default:
		c.end(upstream.Code(status), droppedText)
	}
}

func (c *call) forward(to *upstream.Pool, others int64, done func(Ending)) {
	c.unbounded = true
	began := time.Now()
	c.keepDeadline(began)
	out := c.upstreamRequest(others)
	// net/http may read the body after the call has ended, by when its buffer must not be another's.
	c.body.buffer = nil
	out.Wanted, out.Abort = c.present, func() { _ = c.r.Body.Close() }

	answer, err := to.Call(c.r.Context(), &out)
	if err != nil {
		if c.expired() {
			done(Ending{Latency: time.Since(began)})
			c.end(upstream.DeadlineExceeded, expiredText)
		} else {
			c.unanswered(err, began, done)
		}
		return
	}
	defer answer.Body.Close()
	c.relay(answer)
	done(Ending{Status: answer.StatusCode, Latency: time.Since(began)})
}

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second, 'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// keepDeadline keeps the device's deadline where it was, though the call may have waited.
func (c *call) keepDeadline(now time.Time) {
	given := c.lines.Get(timeoutHeader)
	if len(given) == 0 {
		return
	}
	const most = 99_999_999 // eight digits
	n, err := strconv.ParseUint(string(given[:len(given)-1]), 10, 32)
	unit, known := timeoutUnits[given[len(given)-1]]
	if err != nil || !known || float64(n)*unit.Seconds() > most {
		return
	}
	c.deadline = c.arrived.Add(time.Duration(n) * unit)
	if now.Sub(c.arrived) < time.Millisecond {
		return
	}
	left := fmt.Sprintf("%dm", max(c.deadline.Sub(now).Milliseconds(), 0)+1)
	if len(left) > len("99999999m") {
		left = fmt.Sprintf("%.0fS", c.deadline.Sub(now).Seconds())
	}
	c.lines = c.lines.Without(timeoutHeader).Add(timeoutHeader, left)
}

// expired explains a stream that the upstream has reset, as servers do at the deadline.
func (c *call) expired() bool { return !c.deadline.IsZero() && !time.Now().Before(c.deadline) }

func (c *call) relay(answer *http.Response) {
	maps.Copy(c.w.Header(), answer.Header)
	c.w.WriteHeader(answer.StatusCode)
	if answer.Header.Get("Grpc-Status") != "" {
		return // a status without messages must stay one frame that ends the stream
	}

	if err := c.copyBody(answer.Body); err != nil && c.expired() {
		c.setStatus(http.TrailerPrefix, upstream.DeadlineExceeded, expiredText)
	} else if err != nil {
		c.setStatus(http.TrailerPrefix, upstream.Unavailable, unreachable.text)
	}
	c.setTrailer(answer.Trailer)
}
