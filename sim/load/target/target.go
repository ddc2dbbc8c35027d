// Package target makes the requests of a load test and sends them, in HTTP, gRPC, MQTT or WebSocket.
//
// It serves the deviceflow command, and its names may change in any release.
package target

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sim/load/protos"
	"github.com/simdc/deviceflow/sim/load/template"
)

const (
	// MaxBody limits a request's body, in bytes.
	MaxBody = 1 << 30
	// MaxAnswer limits an answer that is checked or kept from, in bytes.
	MaxAnswer = 64 << 20
	// maxReason is how many bytes of a refusal are shown.
	maxReason = 200
)

// StatusOK is the status of a success in every protocol but plain HTTP.
const StatusOK = "OK"

// closeStatus begins the status of a WebSocket that the service has closed. The close code follows.
const closeStatus = "CLOSE_"

// IsStatus reports whether a word is a status of gRPC, MQTT or WebSocket.
func IsStatus(word string) bool {
	code, known := upstream.ParseCode(word)
	return known && code.String() == word || slices.Contains(refusalNames, word) || strings.HasPrefix(word, closeStatus)
}

// ErrTimeout means that the answer did not come in time.
var ErrTimeout = errors.New("no answer in time")

// A Protocol is what a URL's scheme stands for.
type Protocol string

// The protocols.
const (
	HTTP      Protocol = "HTTP"
	GRPC      Protocol = "gRPC"
	MQTT      Protocol = "MQTT"
	WebSocket Protocol = "WebSocket"
)

// A Target is a compiled request. It is safe for concurrent use.
type Target struct {
	// Name is the method and the URL, without the query and the password, which may be secret.
	Name     string
	Protocol Protocol
	// Secure says that the URL has TLS.
	Secure bool
	// Method is nil unless the target is a gRPC method whose types are known.
	Method *protos.Method
	// Size is the length of the body, before any template is filled in.
	Size int64
	// Templates has the parts of the request that vary.
	Templates []*template.Text

	sender
}

// A sender speaks one protocol.
type sender interface {
	// Build makes the request from the attempt's values, and keeps it in the attempt. Its error names the part at fault.
	Build(*Attempt) error
	// Send sends what Build has made, waits for the answer, and puts that in the attempt.
	Send(*Attempt)
}

// Session reports whether the protocol ties a connection to one device.
func (t *Target) Session() bool { return t.Protocol == MQTT || t.Protocol == WebSocket }

// An Attempt is one request with its answer. A worker reuses one for all its requests, and so reuses their memory.
type Attempt struct {
	Values  template.Values
	Client  *Client
	Timeout time.Duration
	// KeepAnswer asks for the answer's head and body.
	KeepAnswer bool

	Answer Answer

	// lines is the request's head. MQTT has topic and login in its place.
	lines wire.Lines
	topic string
	login login
	// password is the last that a URL has given.
	password string
	// body is the request's. It may share the memory of a target's, or of a buffer below.
	body []byte
	// payload follows body in a gRPC call.
	payload chunkReader

	scratch, rendered, encoded []byte
	reader                     bytes.Reader
	kept                       upstream.KeptAnswer
}

// An Answer is what came of an attempt. It is valid until the attempt is used again.
type Answer struct {
	// Accepted says that the protocol counts the answer as a success.
	Accepted bool
	// Status is in the protocol's words, such as "200", "OK" or "NOT_FOUND". It is empty if Err is set.
	Status string
	// HTTP is the status of a plain HTTP answer, and otherwise zero.
	HTTP int
	// Reason is the service's own explanation of a refusal.
	Reason string
	// RetryAfter is the pause that the service asks for, or zero.
	RetryAfter time.Duration
	// Err says why there was no whole answer.
	Err error

	// The other fields are set only with [Attempt.KeepAnswer].

	Head wire.Lines
	// Body is, in gRPC, the last message.
	Body []byte
	// TooLarge says that the body was over MaxAnswer.
	TooLarge bool
}

// Reason returns the start of a text that a service wrote, as valid UTF-8.
func Reason(text string) string {
	text = strings.TrimSpace(text)
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxReason)], ""))
}

// unanswered returns the answer for an error. If ctx has run out, that is the cause.
func unanswered(ctx context.Context, err error) Answer {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		err = ErrTimeout
	}
	return Answer{Err: err}
}
