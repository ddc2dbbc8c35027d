package upstream

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"
)

// A Result is what came of a request whose answer nobody is waiting for.
type Result struct {
	Accepted   bool
	Retry      bool          // the same request may be accepted later
	RetryAfter time.Duration // if the upstream asked for a pause
	Status     int           // the HTTP status, if there was an answer
	Err        error         // what went wrong, if Status does not say
	Latency    time.Duration
}

// Deliver sends a request in the pool's protocol, and discards the answer.
func (p *Pool) Deliver(r *Request) Result {
	began := time.Now()
	var result Result
	if p.GRPC() {
		result = p.deliverCall(r)
	} else if x, err := p.Do(r); err != nil {
		result = Result{Retry: true, Err: err}
	} else {
		status := x.Answer.Status
		began, result = x.Sent, Result{Status: status, Accepted: status/100 == 2, Retry: retryable(status)}
		if result.Retry {
			result.RetryAfter = pauseAsked(string(x.Answer.Lines.Get("Retry-After")))
		}
		if !r.Whole {
			x.discardAnswer()
		} else if err := x.readAnswer(r.Timeout); err != nil {
			result = Result{Status: status, Err: err}
		}
	}
	result.Latency = time.Since(began)
	return result
}

func retryable(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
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

// discardAnswer reads the answer's body, if it ends soon enough to be worth the connection, and closes.
func (x *Exchange) discardAnswer() {
	if _, arrived := x.conn.Body.Arrived(); !arrived {
		giveUp := time.AfterFunc(time.Second, func() { _ = x.conn.Close() })
		_, _ = io.Copy(io.Discard, &x.conn.Body) // the status has already settled the message
		x.Answer.Close = !giveUp.Stop() || x.Answer.Close
	}
	x.Close()
}

// readAnswer reads the answer's body to its end, and closes.
func (x *Exchange) readAnswer(timeout time.Duration) error {
	defer x.Close()
	if _, arrived := x.conn.Body.Arrived(); arrived {
		return nil
	}
	giveUp := time.AfterFunc(time.Until(x.Sent.Add(timeout)), func() { _ = x.conn.Close() })
	_, err := io.Copy(io.Discard, &x.conn.Body)
	if !giveUp.Stop() {
		x.Answer.Close = true
		return ErrTimeout
	} else if err != nil {
		return describe(err, nil)
	}
	return nil
}

func (p *Pool) deliverCall(r *Request) Result {
	ctx, cancel := context.WithCancelCause(p.closing)
	defer cancel(nil)
	silence := time.AfterFunc(r.Timeout, func() { cancel(ErrTimeout) })
	defer silence.Stop()
	call := *r
	if r.Rest != nil {
		call.Rest = progress{r.Rest, func() { silence.Reset(r.Timeout) }}
	}

	answer, err := p.Call(ctx, &call)
	if err == nil {
		defer answer.Body.Close()
		_, err = io.Copy(io.Discard, answer.Body)
	}
	if err != nil {
		return Result{Retry: true, Err: cmp.Or(context.Cause(ctx), err)}
	}
	return callResult(answer)
}

// progress tells of each read.
type progress struct {
	io.Reader
	made func()
}

func (p progress) Read(b []byte) (int, error) {
	p.made()
	return p.Reader.Read(b)
}
