package aggregator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/simdc/deviceflow/sim/operator"
)

// ErrNoModel means that a service answers, but serves no model.
var ErrNoModel = errors.New("the service has no model")

// maxModelText bounds a model's JSON, in bytes.
const maxModelText = 32 * operator.MaxModelSize

// FetchModel asks a service for its model. It returns known, which may be nil, if the service still has that version.
func FetchModel(ctx context.Context, via http.RoundTripper, service string, known *operator.Model) (*operator.Model, error) {
	url := strings.TrimRight(service, "/") + ModelPath
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if known != nil {
		request.Header.Set("If-None-Match", versionTag(known.Version))
	}
	answer, err := via.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("GET %s: %w", url, err)
	}
	defer answer.Body.Close()
	switch status := answer.StatusCode; {
	case status == http.StatusNotModified && known != nil:
		return known, nil
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented:
		return nil, fmt.Errorf("%w: GET %s gave %s", ErrNoModel, url, answer.Status)
	case status != http.StatusOK:
		return nil, fmt.Errorf("GET %s gave %s", url, answer.Status)
	}
	model := new(operator.Model)
	if err := json.NewDecoder(io.LimitReader(answer.Body, maxModelText)).Decode(model); err != nil {
		return nil, fmt.Errorf("GET %s gave no model: %w", url, err)
	}
	return model, nil
}
