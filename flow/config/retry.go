package config

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
)

// Retry says which of the upstream's answers lead to another attempt at an acknowledged message.
// An attempt that gets no answer always does.
type Retry struct {
	// Statuses replace the default ones, unless they are nil. They are retried up to Flow.MaxAttempts.
	Statuses []Code `json:"statuses,omitzero"`
}

// A RetryPolicy is a checked Retry.
type RetryPolicy struct {
	// Statuses are the HTTP statuses that are retried, and Codes the names of the gRPC codes.
	Statuses []int
	Codes    []string
	// FewTriesFor500 gives a message a few more attempts after a 500, which may or may not be its own fault.
	FewTriesFor500 bool
}

var defaultRetries = RetryPolicy{
	Statuses: []int{
		http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	},
	Codes:          []string{upstream.Unavailable.String(), upstream.DeadlineExceeded.String(), upstream.ResourceExhausted.String()},
	FewTriesFor500: true,
}

func (r Retry) compile(grpc bool) (RetryPolicy, error) {
	if r.Statuses == nil {
		return defaultRetries, nil
	}
	var policy RetryPolicy
	if grpc {
		// A proxy in front of a gRPC server answers with an HTTP status, and no code.
		policy.Statuses = defaultRetries.Statuses
	}
	for i, given := range r.Statuses {
		key := fmt.Sprintf("statuses[%d]", i)
		status, err := parseCode(given, grpc, 0, -1) // These fallbacks are invalid, so an empty entry is refused.
		switch {
		case err != nil:
			return policy, strict.Errorf(key, "%w, not %q", err, given)
		case grpc && status == int(upstream.OK), !grpc && status/100 == 2:
			return policy, strict.Errorf(key, "%s means that the message was delivered", given)
		case grpc:
			policy.Codes = append(policy.Codes, strings.ToUpper(string(given)))
		default:
			policy.Statuses = append(policy.Statuses, status)
		}
	}
	return policy, nil
}
