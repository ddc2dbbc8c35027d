package aggregator

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/sim/tensor"
)

// ErrNoModel means that a service answers, but serves no model.
var ErrNoModel = errors.New("the service has no model")

// maxModelText bounds a model's JSON, in bytes.
const maxModelText = 32 * operator.MaxModelSize

// FetchModel asks a service for its model. It returns known, which may be nil, if the service still has that version.
// A dense model is stored in files, which must be nil if the model is to be sparse.
func FetchModel(
	ctx context.Context, via http.RoundTripper, service string, known *operator.Model, files *tensor.Folder,
) (*operator.Model, error) {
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
	model, err := ReadModel(answer.Body, files)
	if err != nil {
		return nil, fmt.Errorf("GET %s gave no model: %w", url, err)
	}
	return model, nil
}

// ReadModel reads a dense model into files, or a sparse one if files is nil.
func ReadModel(r io.Reader, files *tensor.Folder) (*operator.Model, error) {
	if files != nil {
		return operator.ReadDenseModel(files, io.LimitReader(r, tensor.MaxFile))
	}
	buffered := bufio.NewReader(io.LimitReader(r, maxModelText))
	if start, _ := buffered.Peek(tensor.SniffBytes); tensor.Sniff(start) { // The decoder meets any error again.
		return nil, errors.New("it is tensors, so the task needs a model, as in model: {run: [python3, model.py]}")
	}
	model := new(operator.Model)
	return model, json.NewDecoder(buffered).Decode(model)
}
