package flow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/shelf/blob"
)

const (
	// doubtfulTries is how often a message may meet an error that could be its own fault, such as a 500.
	doubtfulTries = 5
	maxRedirects  = 5
)

// Retry says which of the upstream's answers lead to another attempt at an acknowledged message.
// No answer at all always does.
type Retry struct {
	// Statuses replace the default ones, unless they are nil. They are retried up to Flow.MaxAttempts.
	Statuses []Code `json:"statuses,omitzero"`
}

// A retryPolicy is a checked Retry.
type retryPolicy struct {
	statuses []int
	codes    []string
	doubts   bool // a 500 is tried doubtfulTries times
}

var defaultRetries = retryPolicy{
	statuses: []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	},
	codes:  []string{upstream.Unavailable.String(), upstream.DeadlineExceeded.String(), upstream.ResourceExhausted.String()},
	doubts: true,
}

func (r Retry) compile(grpc bool) (policy retryPolicy, err error) {
	if r.Statuses == nil {
		return defaultRetries, nil
	}
	if grpc {
		policy.statuses = defaultRetries.statuses // from a proxy before the server, which gives no code
	}
	for i, given := range r.Statuses {
		key := fmt.Sprintf("statuses[%d]", i)
		status, err := parseCode(given, grpc, 0, -1)
		switch {
		case err != nil:
			return policy, strict.Errorf(key, "%w, not %q", err, given)
		case grpc && status == int(upstream.OK) || !grpc && status/100 == 2:
			return policy, strict.Errorf(key, "%s means that the message was delivered", given)
		case grpc:
			policy.codes = append(policy.codes, strings.ToUpper(string(given)))
		default:
			policy.statuses = append(policy.statuses, status)
		}
	}
	return policy, nil
}

// outcome decides what an attempt's result means for its message.
func (p *retryPolicy) outcome(r *upstream.Result) dispatcher.Outcome {
	o := dispatcher.Outcome{
		Fate: dispatcher.Retry, Status: r.Status, Code: r.Code, Body: r.Reason, Err: r.Err,
		RetryAfter: r.RetryAfter, Latency: r.Latency,
	}
	switch {
	case r.Accepted:
		o.Fate = dispatcher.Delivered
	case r.Status == 0:
		o.TimedOut = errors.Is(r.Err, upstream.ErrTimeout)
	case errors.Is(r.Err, upstream.ErrIncomplete):
		o.Limit = doubtfulTries
	case r.Code != "":
		if r.TooLarge || !slices.Contains(p.codes, r.Code) {
			o.Fate = dispatcher.Failed
		}
	case slices.Contains(p.statuses, r.Status):
	case r.Status == http.StatusInternalServerError && p.doubts:
		o.Limit = doubtfulTries
	default:
		o.Fate = dispatcher.Failed
	}
	return o
}

// deliver makes one attempt at a stored message, which may follow redirects.
func (f *flow) deliver(m *shelf.Message) dispatcher.Outcome {
	s := f.settings.Load()
	if (m.Protocol == shelf.GRPC) != s.address.GRPC() {
		return dispatcher.Outcome{Fate: dispatcher.Failed, Err: errors.New("the flow's upstream no longer speaks this message's protocol")}
	}
	lines, spent := wire.Lines(m.Head), time.Duration(0)
	for redirects := 0; ; redirects++ {
		r, err := f.send(m, lines, s)
		if errors.Is(err, blob.ErrNoObject) {
			return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err}
		} else if err != nil {
			return dispatcher.Outcome{Fate: dispatcher.Retry, Err: err}
		}
		r.Latency += spent
		if r.Status != http.StatusTemporaryRedirect && r.Status != http.StatusPermanentRedirect {
			return s.retries.outcome(&r)
		}

		lines, spent = s.route.Upstream.Redirect(lines, r.Location), r.Latency
		switch {
		case lines == nil:
			r.Err = fmt.Errorf("a redirect (%d) leads to no other path on this upstream, and is not followed", r.Status)
		case redirects == maxRedirects:
			r.Err = fmt.Errorf("there are more than %d redirects", maxRedirects)
		default:
			continue
		}
		return s.retries.outcome(&r)
	}
}

// send sends a message's body under a head. Its error is the shelf's.
func (f *flow) send(m *shelf.Message, lines wire.Lines, s *settings) (upstream.Result, error) {
	defer f.delivering.Add(-1)
	var id [32]byte
	request := upstream.Request{
		Lines: lines, ID: m.AppendID(id[:0], f.proxy.idSalt+f.id), Body: m.Body, Size: m.Size,
		Timeout: time.Duration(s.Limits.UpstreamTimeout), Others: f.delivering.Add(1) - 1,
	}
	if m.Kind == shelf.Large {
		body, err := m.OpenBody(context.Background(), f.shelf.Bodies())
		if err != nil {
			return upstream.Result{}, err
		}
		defer body.Close()
		defer f.proxy.files.Count()()
		request.Rest = body
	}
	return s.route.Upstream.Deliver(&request), nil
}
