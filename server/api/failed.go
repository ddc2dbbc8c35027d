package api

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
)

// MaxPage is the most failed messages that one call lists.
const MaxPage = 1000

const defaultPage = 100

// Changed says how many failed messages were shelved again or purged.
type Changed struct {
	Messages int `json:"messages"`
	// Paused says that the flow is paused, so that messages which are shelved again wait until it is resumed.
	Paused bool `json:"paused,omitempty"`
}

func (h flowHandlers) listFailed(_ http.ResponseWriter, r *http.Request) (any, error) {
	from, err := queryNumber(r, "from", 0, 0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	limit, err := queryNumber(r, "limit", defaultPage, 1, MaxPage)
	if err != nil {
		return nil, err
	}
	return h.proxy.Failed(r.Context(), r.PathValue("id"), from, int(limit))
}

// messageNumber reads the {number} in a request's path.
func messageNumber(r *http.Request) (uint64, error) {
	return parseNumber("the message's number", r.PathValue("number"), 0, math.MaxInt64)
}

func (h flowHandlers) showFailed(w http.ResponseWriter, r *http.Request) (any, error) {
	number, err := messageNumber(r)
	if err != nil {
		return nil, err
	}
	message, err := h.proxy.OpenFailed(r.Context(), r.PathValue("id"), number)
	if err != nil {
		return nil, err
	}
	defer message.Close()
	w.Header().Set("Content-Type", "message/http")
	if _, err := io.Copy(w, message); err != nil {
		// The connection is broken off, so that part of a message does not look like all of it.
		panic(http.ErrAbortHandler)
	}
	return nil, nil
}

// changeFailed returns an endpoint that applies change to the failed messages that a request selects.
func (h flowHandlers) changeFailed(change func(ctx context.Context, id string, selection dispatcher.Selection) (int, error)) endpoint {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		id := r.PathValue("id")
		selection, err := selectFailed(r)
		if err != nil {
			return nil, err
		}
		status, err := h.proxy.Flow(r.Context(), id)
		if err != nil {
			return nil, err
		}
		// A flow that is removed and added again numbers its messages anew.
		if !allowedBy(r)(status.ETag) {
			return nil, fmt.Errorf("flow %s was not changed: %w", id, flow.ErrPrecondition)
		}
		if err := h.checkAtMost(r, status, selection); err != nil {
			return nil, err
		}
		count, err := change(r.Context(), id, selection)
		if err == nil && count == 0 && r.PathValue("number") != "" {
			err = fmt.Errorf("failed message %d of flow %s: %w", selection.From, id, flow.ErrNotFound)
		}
		return Changed{Messages: count, Paused: status.Paused}, err
	}
}

// checkAtMost refuses a selection that has more failed messages than ?at_most. Numbers alone cannot spare
// the messages that were still waiting when the caller looked, and have failed since.
func (h flowHandlers) checkAtMost(r *http.Request, status flow.Status, selection dispatcher.Selection) error {
	most, err := queryNumber(r, "at_most", math.MaxInt64, 0, math.MaxInt64)
	if err != nil || status.FailedKept <= most {
		return err
	}
	var count uint64
	for from := selection.From; from < selection.To; {
		page, err := h.proxy.Failed(r.Context(), status.ID, from, MaxPage)
		if err != nil {
			return err
		}
		for _, failure := range page.Failed {
			if failure.Number < selection.To {
				count++
			}
		}
		if count > most {
			return errorf(http.StatusConflict, "conflict", "nothing was done, because more than %s would be changed", countMessages(most))
		}
		if page.Next == 0 {
			break
		}
		from = page.Next
	}
	return nil
}

// selectFailed selects the message that a request's path names, or else all that are numbered below ?before.
func selectFailed(r *http.Request) (dispatcher.Selection, error) {
	if r.PathValue("number") == "" {
		before, err := queryNumber(r, "before", dispatcher.AllFailed.To, 0, math.MaxInt64)
		return dispatcher.Selection{To: before}, err
	}
	number, err := messageNumber(r)
	return dispatcher.Selection{From: number, To: number + 1}, err
}
