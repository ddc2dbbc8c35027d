package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/match"
	"github.com/simdc/deviceflow/sorter/relay"
	"github.com/simdc/deviceflow/strategy"
)

// maxResponseBody limits the body of a Response, in bytes.
const maxResponseBody = 1 << 20

// A Code is an HTTP status, such as "503", or the name of a gRPC code.
type Code string

// MarshalJSON writes a status as a number.
func (c Code) MarshalJSON() ([]byte, error) { return strategy.Bound(c).MarshalJSON() }

// UnmarshalJSON reads a number or a string.
func (c *Code) UnmarshalJSON(data []byte) error { return (*strategy.Bound)(c).UnmarshalJSON(data) }

// A Response is an answer that the proxy gives in the upstream's place. A file may give Status alone.
type Response struct {
	// Status may also be "reset" for a drop, which then breaks the connection off.
	Status  Code              `json:"status,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// The body is Body or BodyFile. In gRPC it is the reply's message. With neither, and no Content-Type,
	// an HTTP answer has the proxy's own body.
	Body     *string        `json:"body,omitempty"`
	BodyFile *strategy.File `json:"body_file,omitempty"`
	// Copy adds protobuf strings to the body. Each key is a field of the answer, and its value one of the request.
	Copy map[string]string `json:"copy,omitempty"`
}

// Shorthand reads Status alone.
func (r *Response) Shorthand(status string) { *r = Response{Status: Code(status)} }

// responseFields is Response without its JSON methods.
type responseFields Response

// MarshalJSON writes Status alone if that is all there is.
func (r Response) MarshalJSON() ([]byte, error) {
	if len(r.Headers) == 0 && !r.hasBody() {
		return json.Marshal(string(r.Status))
	}
	return json.Marshal(responseFields(r))
}

// UnmarshalJSON reads either form.
func (r *Response) UnmarshalJSON(data []byte) error {
	if strings.HasPrefix(string(data), "{") {
		return json.Unmarshal(data, (*responseFields)(r))
	}
	return r.Status.UnmarshalJSON(data)
}

func (r *Response) hasBody() bool { return r.Body != nil || r.BodyFile != nil || len(r.Copy) > 0 }

// withFile returns a copy of r in which fill has been given BodyFile. A nil Response stays nil.
func (r *Response) withFile(fill func(*strategy.File) error) (*Response, error) {
	if r == nil || r.BodyFile == nil {
		return r, nil
	}
	filled := *r
	filled.BodyFile = new(*r.BodyFile)
	return &filled, strict.At("body_file", fill(filled.BodyFile))
}

// compileAck compiles a flow's ack_reply, which may be nil.
func (r *Response) compileAck(grpc bool) (*relay.Reply, error) {
	r = cmp.Or(r, &Response{})
	status, err := parseCode(r.Status, grpc, http.StatusAccepted, upstream.OK)
	isFailure := grpc && status != int(upstream.OK) || status >= http.StatusBadRequest
	if err != nil || isFailure {
		return nil, fmt.Errorf("must tell the device that its message is safe: a status from 200 to 399 or, in gRPC, OK; not %q",
			r.Status)
	}
	reply, err := r.compile(status, grpc)
	if err == nil && (status == http.StatusNoContent || status == http.StatusNotModified) {
		reply.Standard = false
	}
	return reply, err
}

// compileDrop compiles a flow's drop_reply, which may be nil.
func (r *Response) compileDrop(grpc bool) (*relay.Reply, error) {
	r = cmp.Or(r, &Response{})
	if strings.EqualFold(string(r.Status), "silent") {
		return nil, errors.New("can be silent only with `each: message`; for a request, give the status of a success, such as 200")
	}
	if strings.EqualFold(string(r.Status), "reset") {
		if r.hasBody() || len(r.Headers) > 0 {
			return nil, errors.New("a reset is no answer, so it can have no headers or body")
		}
		return &relay.Reply{Status: relay.Reset}, nil
	}
	code := upstream.Aborted
	if r.hasBody() {
		code = upstream.OK
	}
	status, err := parseCode(r.Status, grpc, http.StatusServiceUnavailable, code)
	if err != nil {
		return nil, fmt.Errorf("%w, or reset, not %q", err, r.Status)
	}
	reply, err := r.compile(status, grpc)
	if err == nil && status < http.StatusBadRequest {
		reply.Standard = false // The device is to take the answer for a success, so it gets no text about a drop.
	}
	return reply, err
}

// parseCode reads c in an upstream's protocol. An empty one stands for that protocol's fallback.
func parseCode(c Code, grpc bool, httpFallback int, grpcFallback upstream.Code) (int, error) {
	if grpc {
		code, known := upstream.ParseCode(cmp.Or(string(c), grpcFallback.String()))
		if !known {
			return 0, errors.New("must be a gRPC code such as ABORTED")
		}
		return int(code), nil
	}
	status, _ := strconv.Atoi(cmp.Or(string(c), strconv.Itoa(httpFallback)))
	if status < 200 || status > 599 {
		return 0, errors.New("must be a status from 200 to 599")
	}
	return status, nil
}

func (r *Response) compile(status int, grpc bool) (reply *relay.Reply, err error) {
	reply = &relay.Reply{Status: status}
	if reply.Header, err = r.compileHeaders(grpc); err != nil {
		return nil, strict.At("headers", err)
	}
	if reply.Copies, err = r.compileCopies(); err != nil {
		return nil, strict.At("copy", err)
	}
	switch {
	case r.Body != nil && r.BodyFile != nil:
		return nil, strict.Errorf("body_file", "give body or body_file, not both")
	case r.Body != nil:
		reply.Body = []byte(*r.Body)
	case r.BodyFile != nil && len(r.BodyFile.Data) == 0:
		return nil, strict.Errorf("body_file", `%s is empty; for an empty body, write body: ""`, r.BodyFile.Path)
	case r.BodyFile != nil:
		reply.Body = r.BodyFile.Data
	}

	sendsBody := len(reply.Body)+len(reply.Copies) > 0
	switch {
	case len(reply.Body) > maxResponseBody:
		return nil, fmt.Errorf("its body is over %s", humanize.IBytes(maxResponseBody))
	case sendsBody && grpc && status != int(upstream.OK):
		return nil, fmt.Errorf("a call that ends with %v has no message; leave the body out, or give the status OK",
			upstream.Code(status))
	case sendsBody && (status == http.StatusNoContent || status == http.StatusNotModified):
		return nil, fmt.Errorf("an answer with status %d cannot have a body", status)
	}
	reply.Standard = !grpc && !r.hasBody() && reply.Header.Get("Content-Type") == ""
	return reply, nil
}

func (r *Response) compileHeaders(grpc bool) (header http.Header, err error) {
	reserved := []string{"Connection", "Content-Length", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}
	if grpc {
		reserved = append(reserved, "Content-Type", "Grpc-Encoding", "Grpc-Message", "Grpc-Status")
	}
	for _, given := range slices.Sorted(maps.Keys(r.Headers)) {
		name, value := http.CanonicalHeaderKey(given), r.Headers[given]
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, fmt.Errorf("%q is not a header's name", given)
		case value == "" || !httpguts.ValidHeaderFieldValue(value):
			return nil, strict.Errorf(given, "needs a value with no line break or control character")
		case slices.Contains(reserved, name) || strings.HasPrefix(name, "X-Deviceflow-"):
			return nil, strict.Errorf(given, "is set by the proxy")
		case header[name] != nil:
			return nil, strict.Errorf(given, "is given twice")
		}
		if header == nil {
			header = http.Header{}
		}
		header.Set(name, value)
	}
	return header, nil
}

func (r *Response) compileCopies() (copies []relay.Copy, err error) {
	for _, to := range slices.Sorted(maps.Keys(r.Copy)) {
		var c relay.Copy
		if c.To, err = match.ProtoNumbers(to); err != nil {
			return nil, err
		}
		c.From, err = sorter.Field{Proto: r.Copy[to]}.Compile()
		if err != nil || c.From == nil {
			return nil, strict.Errorf(to, "%q is not a path of field numbers in the request, such as 2.1", r.Copy[to])
		}
		copies = append(copies, c)
	}
	return copies, nil
}
