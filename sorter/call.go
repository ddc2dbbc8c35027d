package sorter

import (
	"cmp"
	"encoding/binary"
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

// answer ends the call with a code. With OK it sends the body as one message; an empty message is valid
// for every protobuf type.
func (c *call) answer(a answer) {
	maps.Copy(c.w.Header(), a.header)
	c.w.Header().Set(a.name, a.value)
	if code := upstream.Code(a.status); code != upstream.OK {
		c.end(code, droppedText)
		return
	}
	c.w.Header().Set("Content-Type", "application/grpc")
	message := binary.BigEndian.AppendUint32(make([]byte, 1, 5+len(a.body)), uint32(len(a.body)))
	_, _ = c.w.Write(append(message, a.body...)) // fails only if the device has left
	c.setStatus(http.TrailerPrefix, upstream.OK, "")
}

func (c *call) forward(to *upstream.Pool, others int64, done func(Result)) {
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
			done(Result{Latency: time.Since(began)})
			c.end(upstream.DeadlineExceeded, expiredText)
		} else {
			c.unanswered(err, began, done)
		}
		return
	}
	defer answer.Body.Close()
	code := c.relay(answer)
	done(Result{Status: answer.StatusCode, Code: code, Latency: time.Since(began)})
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

// relay returns the name of the code with which the call ended, or "" if it has none.
func (c *call) relay(answer *http.Response) (code string) {
	maps.Copy(c.w.Header(), answer.Header)
	c.w.WriteHeader(answer.StatusCode)
	if answer.Header.Get("Grpc-Status") != "" {
		return upstream.CodeOf(answer) // a status without messages must stay one frame that ends the stream
	}

	switch err := c.copyBody(answer.Body); {
	case err == nil:
		code = upstream.CodeOf(answer)
	case c.expired():
		code = upstream.DeadlineExceeded.String()
		c.setStatus(http.TrailerPrefix, upstream.DeadlineExceeded, expiredText)
	case !c.present():
		code = upstream.Cancelled.String()
	default:
		code = upstream.Unavailable.String()
		c.setStatus(http.TrailerPrefix, upstream.Unavailable, unreachable.text)
	}
	c.setTrailer(answer.Trailer)
	return code
}
