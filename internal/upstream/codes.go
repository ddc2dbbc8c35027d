package upstream

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/internal/h2"
)

// A Code is a gRPC status.
type Code int

// The codes that the proxy gives or acts on.
const (
	OK                Code = 0
	Cancelled         Code = 1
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

// IsGRPC reports whether a head belongs to a gRPC call. A gRPC-Web request is plain HTTP.
func IsGRPC(head h2.Fields) bool {
	suffix, ok := strings.CutPrefix(head.Get("content-type"), "application/grpc")
	return ok && !strings.HasPrefix(suffix, "-web")
}

// statusFields returns the fields that hold the status of a call whose answer has ended.
func statusFields(answer *h2.Message) h2.Fields {
	if answer.Trailer != nil {
		return answer.Trailer
	}
	return answer.Head
}

// CodeOf returns the name of the code with which a call ended, or "" if it has none. Numbers that gRPC does not define
// count as UNKNOWN.
func CodeOf(answer *h2.Message) string {
	number, err := strconv.Atoi(statusFields(answer).Get("grpc-status"))
	switch {
	case err != nil:
		return ""
	case number < 0 || number >= len(codeNames):
		return Unknown.String()
	}
	return codeNames[number]
}

// callResult says how a call went. The answer must have ended.
func callResult(answer *h2.Message) Result {
	r := Result{Status: answer.Head.Status(), Code: CodeOf(answer)}
	switch r.Code {
	case "":
		r.Err = fmt.Errorf("the answer has HTTP status %d and no gRPC status", r.Status)
	case OK.String():
		r.Accepted = true
	default:
		message := statusFields(answer).Get("grpc-message")
		if decoded, err := url.PathUnescape(message); err == nil {
			message = decoded
		}
		r.Err = errors.New("gRPC status " + r.Code)
		r.Reason = reason([]byte(message))
		r.TooLarge = r.Code == ResourceExhausted.String() && saysTooLarge(message)
	}
	return r
}

// A message that is too large shares its code with a server that is too busy, so only words tell them apart.
var (
	namesMessage    = regexp.MustCompile(`(?i)message|payload|frame|request|body`)
	namesExcessSize = regexp.MustCompile(`(?i)(larger|bigger).than|too.(large|big)|exceed.*(size|length)|(size|length).*exceed`)
	namesTraffic    = regexp.MustCompile(`(?i)queue|quota|backlog|\brate\b|bandwidth`)
)

func saysTooLarge(message string) bool {
	return namesMessage.MatchString(message) && namesExcessSize.MatchString(message) && !namesTraffic.MatchString(message)
}
