package flow

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow/config"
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

// deliver makes one attempt at a stored message. The attempt follows redirects within the upstream.
func (f *runningFlow) deliver(m *shelf.Message) dispatcher.Outcome {
	if m.Damage != nil {
		return dispatcher.Outcome{Fate: dispatcher.Failed, Err: m.Damage, ShelfFailed: true}
	}
	s := f.settings()
	if isCall := m.Protocol == shelf.GRPC; isCall != s.route.Upstream.GRPC() {
		return dispatcher.Outcome{Fate: dispatcher.Failed, Err: errors.New("the flow's upstream no longer speaks this message's protocol")}
	}
	head := wire.Lines(m.Head)
	var elapsed time.Duration
	for redirects := 0; ; redirects++ {
		result, err := f.sendOnce(m, head, s)
		if errors.Is(err, blob.ErrNoObject) {
			return dispatcher.Outcome{Fate: dispatcher.Failed, Err: err, ShelfFailed: true}
		}
		if err != nil {
			return dispatcher.Outcome{Fate: dispatcher.Retry, Err: err, ShelfFailed: true}
		}
		elapsed += result.Latency
		result.Latency = elapsed

		if result.Status == http.StatusTemporaryRedirect || result.Status == http.StatusPermanentRedirect {
			head = s.route.Upstream.Redirect(head, result.Location)
			switch {
			case head == nil:
				result.Err = fmt.Errorf("a redirect (%d) leads to no other path on this upstream, and is not followed", result.Status)
			case redirects == maxRedirects:
				result.Err = fmt.Errorf("there are more than %d redirects", maxRedirects)
			default:
				continue
			}
		}
		return outcomeOfDelivery(&result, &s.Retries)
	}
}

// sendOnce sends a message's body under a head. An error means that the body could not be read from the shelf.
func (f *runningFlow) sendOnce(m *shelf.Message, head wire.Lines, s *settings) (upstream.Result, error) {
	others := f.deliveries.Add(1) - 1
	defer f.deliveries.Add(-1)

	var id [32]byte
	request := upstream.Request{
		Lines:   head,
		ID:      f.appendMessageID(id[:0], m),
		Body:    m.Body,
		Size:    m.Size,
		Timeout: time.Duration(s.Limits.UpstreamTimeout),
		Others:  others,
	}
	if m.Kind != shelf.Large {
		return s.route.Upstream.Deliver(&request), nil
	}

	body := &storedBody{message: m, bodies: f.shelf.Bodies()}
	if _, err := body.Seek(0, io.SeekStart); err != nil {
		return upstream.Result{}, err
	}
	releaseDescriptor := f.services.descriptors.Count()
	defer releaseDescriptor()
	request.Rest = body
	result := s.route.Upstream.Deliver(&request)
	return result, body.close()
}

// outcomeOfDelivery tells the dispatcher what an attempt's result means for its message.
func outcomeOfDelivery(r *upstream.Result, policy *config.RetryPolicy) dispatcher.Outcome {
	fate, limit := fateOfDelivery(r, policy)
	return dispatcher.Outcome{
		Fate:       fate,
		Limit:      limit,
		Status:     r.Status,
		Code:       r.Code,
		Body:       r.Reason,
		Err:        r.Err,
		TimedOut:   r.Status == 0 && errors.Is(r.Err, upstream.ErrTimeout),
		RetryAfter: r.RetryAfter,
		Latency:    r.Latency,
	}
}

// fateOfDelivery returns a fate and, for a retry, how many such results the message may have. Zero means any number.
func fateOfDelivery(r *upstream.Result, policy *config.RetryPolicy) (_ dispatcher.Fate, limit int) {
	switch {
	case r.Accepted:
		return dispatcher.Delivered, 0
	case r.Status == 0: // The upstream gave no answer.
		return dispatcher.Retry, 0
	case errors.Is(r.Err, upstream.ErrIncomplete):
		return dispatcher.Retry, doubtfulTries
	case r.Code != "":
		if slices.Contains(policy.Codes, r.Code) && !r.TooLarge {
			return dispatcher.Retry, 0
		}
		return dispatcher.Failed, 0
	case slices.Contains(policy.Statuses, r.Status):
		return dispatcher.Retry, 0
	case r.Status == http.StatusInternalServerError && policy.FewTriesFor500:
		return dispatcher.Retry, doubtfulTries
	default:
		return dispatcher.Failed, 0
	}
}
