package upstream

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A Code is a gRPC status.
type Code int

// The codes that the proxy gives or acts on.
const (
	OK                Code = 0
	Unknown           Code = 2
	InvalidArgument   Code = 3
	DeadlineExceeded  Code = 4
	ResourceExhausted Code = 8
	Aborted           Code = 10
	Unimplemented     Code = 12
	Unavailable       Code = 14
)

var codeNames = strings.Fields(`OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS
	PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE
	DATA_LOSS UNAUTHENTICATED`)

func (c Code) String() string {
	if c < 0 || int(c) >= len(codeNames) {
		return strconv.Itoa(int(c))
	}
	return codeNames[c]
}

// ParseCode reads a code's name, in any letter case.
func ParseCode(name string) (Code, bool) {
	i := slices.Index(codeNames, strings.ToUpper(name))
	return Code(i), i >= 0
}

// callResult says how a call whose answer has been read to its end went.
func callResult(answer *http.Response) Result {
	r, final := Result{Status: answer.StatusCode}, answer.Trailer
	if answer.Header.Get("Grpc-Status") != "" {
		final = answer.Header
	}
	number, err := strconv.Atoi(final.Get("Grpc-Status"))
	code := Code(number)
	switch {
	case err != nil:
		r.Err, r.Retry = fmt.Errorf("the answer has HTTP status %d and no gRPC status", r.Status), retryable(r.Status)
	case code == OK:
		r.Accepted = true
	default:
		// A message that is too large shares its code with a server that is too busy.
		tooLarge := strings.Contains(final.Get("Grpc-Message"), "larger than max")
		r.Err = fmt.Errorf("gRPC status %v", code)
		r.Retry = code == Unavailable || code == DeadlineExceeded || code == ResourceExhausted && !tooLarge
	}
	return r
}
