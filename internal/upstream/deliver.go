package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// smallBody is a size that sockets take at once. An upstream may still be reading a larger body
	// when it answers, and would lose the rest if the connection were closed.
	smallBody = 64 << 10
	// drainTime is how long an answer that has settled its message may take to end.
	drainTime = time.Second
	// keptOfAnswer is how many bytes of a refusal are kept, to show its reason.
	keptOfAnswer = 200
)

// ErrIncomplete means that the upstream accepted a request without taking all of its body.
var ErrIncomplete = errors.New("the upstream answered, but did not take the whole body")

// A Result is what came of a request whose answer nobody is waiting for.
type Result struct {
	Accepted bool   // the whole request went, and the answer was 2xx or, in gRPC, OK
	Status   int    // the HTTP status, if there was an answer
	Code     string // the name of the gRPC code, if the answer had one
	Err      error  // what went wrong, if Status does not say
	Latency  time.Duration

	// These describe a refusal.
	Reason     string        // the start of its body, or of its gRPC message
	RetryAfter time.Duration // if it asks for a pause
	Location   string
	TooLarge   bool // a gRPC server says that the message is over its limit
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
	if !success {
		result.RetryAfter = pauseAsked(string(x.Answer.Lines.Get("Retry-After")))
		result.Location = string(x.Answer.Lines.Get("Location"))
	}
	mayBeReading := success && r.Size > smallBody

	var readErr error
	start, arrived := x.conn.Body.Arrived()
	switch {
	case arrived:
	case r.Whole:
		start, readErr = x.drain(time.Until(x.Sent.Add(r.Timeout)), nil)
	case mayBeReading:
		start, readErr = x.drain(r.Timeout, x.uploading)
	default:
		start, readErr = x.drain(drainTime, nil)
	}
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

// drain reads the answer's body to its end, and returns its start. It gives up when limit has passed
// since after was closed, or since now if after is nil.
func (x *Exchange) drain(limit time.Duration, after <-chan struct{}) (start []byte, err error) {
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
			_ = x.conn.Close()
			gaveUp <- true
		case <-read:
			gaveUp <- false
		}
	}()
	start, err = io.ReadAll(io.LimitReader(&x.conn.Body, keptOfAnswer))
	if err == nil {
		_, err = io.Copy(io.Discard, &x.conn.Body)
	}
	close(read)
	if <-gaveUp {
		x.Answer.Close = true
		return start, ErrTimeout
	}
	if err != nil {
		return start, describe(err, nil)
	}
	return start, nil
}

// reason makes text of the start of a refusal.
func reason(answer []byte) string {
	return string(bytes.ToValidUTF8(bytes.TrimSpace(answer[:min(len(answer), keptOfAnswer)]), nil))
}

func pauseAsked(retryAfter string) time.Duration {
	if seconds, err := strconv.ParseUint(retryAfter, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(retryAfter); err == nil {
		return time.Until(at)
	}
	return 0
}

func (p *Pool) deliverCall(r *Request) Result {
	ctx, cancel := context.WithCancelCause(p.closing)
	defer cancel(nil)
	silence := time.AfterFunc(r.Timeout, func() { cancel(ErrTimeout) })
	defer silence.Stop()
	call := *r
	var taken atomic.Int64
	if r.Rest != nil || r.Size > smallBody {
		call.Rest = progress{cmp.Or[io.Reader](r.Rest, bytes.NewReader(r.Body)), func(n int) {
			taken.Add(int64(n))
			silence.Reset(r.Timeout)
		}}
	}

	answer, err := p.Call(ctx, &call)
	if err == nil {
		defer answer.Body.Close()
		_, err = io.Copy(io.Discard, answer.Body)
	}
	if err != nil {
		return Result{Err: cmp.Or(context.Cause(ctx), err)}
	}
	result := callResult(answer)
	if result.Accepted && r.Size > smallBody && taken.Load() < r.Size {
		result.Accepted, result.Err = false, ErrIncomplete
	}
	return result
}

// progress tells of each read.
type progress struct {
	io.Reader
	made func(n int)
}

func (p progress) Read(b []byte) (int, error) {
	n, err := p.Reader.Read(b)
	p.made(n)
	return n, err
}
