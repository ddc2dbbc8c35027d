package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

const (
	// smallBody is a size that sockets take at once. An upstream may still be reading a larger body
	// when it answers, and would lose the rest if the connection were closed.
	smallBody = 64 << 10
	// drainTime is how long an answer that has settled its message may take to end.
	drainTime = time.Second
	// maxReason is how many bytes of a refusal are kept, to show its reason.
	maxReason = 200
)

// ErrIncomplete means that the upstream accepted a request without taking all of its body.
var ErrIncomplete = errors.New("the upstream answered, but did not take the whole body")

// A Result is what came of a request whose answer nobody is waiting for.
type Result struct {
	// Accepted says that the whole request was sent, and that the answer was 2xx or, in gRPC, OK.
	Accepted bool
	// Status is the HTTP status, if there was an answer.
	Status int
	// Code is the name of the gRPC code, if the answer had one.
	Code string
	// Err is what went wrong, if Status does not say.
	Err     error
	Latency time.Duration

	// The other fields describe a refusal.

	// Reason is the start of the refusal's body, or of its gRPC message.
	Reason string
	// RetryAfter is the pause that the upstream asks for, or zero.
	RetryAfter time.Duration
	Location   string
	// TooLarge says that a gRPC server finds the message over its limit.
	TooLarge bool
}

// Deliver sends a request in the pool's protocol, and reads the answer.
func (p *Pool) Deliver(r *Request) Result {
	began := time.Now()
	var result Result
	if p.GRPC() {
		result = p.deliverCall(r)
	} else if x, err := p.Do(r); err != nil {
		result.Err = err
	} else {
		began = x.Sent
		result = x.result(r)
	}
	result.Latency = time.Since(began)
	return result
}

// result reads the rest of the answer, and closes the exchange.
func (x *Exchange) result(r *Request) Result {
	result := Result{Status: x.Answer.Status}
	success := result.Status/100 == 2
	if r.Keep != nil {
		r.Keep.begin(x.Answer.Lines)
	}
	if !success {
		result.RetryAfter = parseRetryAfter(string(x.Answer.Lines.Get("Retry-After")))
		result.Location = string(x.Answer.Lines.Get("Location"))
	}
	// An upstream that has accepted a large request may still be reading it.
	mayBeReading := success && r.Size > smallBody

	start, readErr := x.readBody(r, mayBeReading)
	if !success {
		result.Reason = reason(start)
	}

	closeErr := x.Close()
	switch {
	case r.Whole && readErr != nil:
		result.Err = readErr
	case closeErr != nil:
		result.Err = closeErr
	case mayBeReading && readErr != nil && !errors.Is(readErr, ErrTimeout):
		result.Err = fmt.Errorf("%w: %w", ErrIncomplete, readErr)
	default:
		result.Accepted = success
	}
	return result
}

// readBody reads the answer's body for as long as the request deserves, and returns the start of the body.
func (x *Exchange) readBody(r *Request, mayBeReading bool) (start []byte, err error) {
	if data, arrived := x.Body.Arrived(); arrived {
		r.Keep.add(data)
		return data, nil
	}
	switch {
	case r.Whole:
		return x.drain(r.Keep, time.Until(x.Sent.Add(r.Timeout)), nil)
	case mayBeReading:
		return x.drain(r.Keep, r.Timeout, x.uploading)
	default:
		return x.drain(r.Keep, drainTime, nil)
	}
}

// drain reads the answer's body to its end, and returns its start. It gives up after limit. If the channel after is
// not nil, that time starts only when the channel is closed.
func (x *Exchange) drain(keep *KeptAnswer, limit time.Duration, after <-chan struct{}) (start []byte, err error) {
	read, gaveUp := make(chan struct{}), make(chan bool)
	go func() {
		if after != nil {
			select {
			case <-after:
			case <-read:
			}
		}
		select {
		case <-time.After(limit):
			x.breakOff()
			gaveUp <- true
		case <-read:
			gaveUp <- false
		}
	}()
	start, err = io.ReadAll(io.LimitReader(x.Body, maxReason))
	if err == nil {
		keep.add(start)
		err = keep.readRest(x.Body)
	}
	close(read)
	if <-gaveUp {
		x.Answer.Close = true
		return start, ErrTimeout
	}
	if err != nil {
		return start, explain(err, nil)
	}
	return start, nil
}

// reason returns the start of a refusal as valid text.
func reason(answer []byte) string {
	return string(bytes.ToValidUTF8(bytes.TrimSpace(answer[:min(len(answer), maxReason)]), nil))
}

// parseRetryAfter reads a Retry-After field, which has seconds or a date. It returns zero if the field is malformed.
func parseRetryAfter(retryAfter string) time.Duration {
	if seconds, err := strconv.ParseUint(retryAfter, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(retryAfter); err == nil {
		return time.Until(at)
	}
	return 0
}
