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

// Changed says how many failed messages were sent again or purged.
type Changed struct {
	Messages int `json:"messages"`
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

// changeFailed returns an endpoint that applies change to the failed message that the path names.
// If the path has no number, the change applies to all the flow's failed messages.
func changeFailed(change func(ctx context.Context, id string, selection dispatcher.Selection) (int, error)) endpoint {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		id := r.PathValue("id")
		if r.PathValue("number") == "" {
			count, err := change(r.Context(), id, dispatcher.AllFailed)
			return Changed{count}, err
		}
		number, err := messageNumber(r)
		if err != nil {
			return nil, err
		}
		count, err := change(r.Context(), id, dispatcher.Selection{From: number, To: number + 1})
		if err == nil && count == 0 {
			err = fmt.Errorf("failed message %d of flow %s: %w", number, id, flow.ErrNotFound)
		}
		return Changed{count}, err
	}
}
