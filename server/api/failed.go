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
		count, err := change(r.Context(), id, selection)
		if err == nil && count == 0 && r.PathValue("number") != "" {
			err = fmt.Errorf("failed message %d of flow %s: %w", selection.From, id, flow.ErrNotFound)
		}
		return Changed{Messages: count, Paused: status.Paused}, err
	}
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
