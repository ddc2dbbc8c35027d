package target

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/sim/load/protos"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A Request says what to send. The headers' values, the body, and all of the URL but its host are templates.
type Request struct {
	// URL begins with http, grpc, mqtt or ws, and an s for TLS. A call's path is /package.Service/Method, and MQTT's is the topic.
	URL     string
	Method  string   // default: POST if there is a body, and otherwise GET
	Headers []string // each as "Name: value"
	TLS     upstream.TLS
	// HTTP2 sends a plain request in HTTP/2.
	HTTP2 bool
	// OneWay says that a WebSocket's service does not answer messages.
	OneWay bool

	// Body is a template if it is text and Raw is not set. For gRPC it is JSON, or else one encoded message.
	Body []byte
	Raw  bool
	// BodySize asks for so many random bytes. For gRPC they are the payload, and otherwise the body.
	BodySize int64
	// ContentType applies unless Headers gives one.
	ContentType string

	// Payload is sent in a gRPC request's field of bytes, which PayloadField names if there are several.
	Payload      []byte
	PayloadField string
	// Chunk is how many bytes of the payload each message of a stream has.
	Chunk int64
}

// A Compiler compiles the requests of one run.
type Compiler struct {
	Seed int64
	// Devices is how many devices will send the requests.
	Devices uint64
	// Schema is nil if the servers' reflection is to be asked.
	Schema *protos.Schema
	// Shared has the connections that devices share.
	Shared *Connections
	// Sample fills in the headers of a call for reflection, and Timeout limits it.
	Sample  *template.Visit
	Timeout time.Duration

	endpoints map[endpoint]*endpoint
}

// Endpoints returns how many connections a device needs for all the requests so far.
func (c *Compiler) Endpoints() int { return len(c.endpoints) }

// A compilation is the work on one request.
type compilation struct {
	*Compiler
	*Request
	scope  template.Scope
	url    location
	target *Target
}

// Compile checks a request and parses its templates. readsAnswer says that a gRPC answer is to be read as JSON.
// Errors name the field at fault, in the form of a key.
func (c *Compiler) Compile(r *Request, scope template.Scope, readsAnswer bool) (_ *Target, err error) {
	url, err := parseURL(r.URL, r.TLS)
	if err != nil {
		return nil, strict.At("url", err)
	}
	t := &Target{Name: url.name(), Protocol: url.protocol, Secure: url.address.Secure()}
	t.Size = int64(len(r.Body)+len(r.Payload)) + r.BodySize
	work := &compilation{Compiler: c, Request: r, scope: scope, url: url, target: t}
	if err := work.checkFields(); err != nil {
		return nil, err
	}
	switch url.protocol {
	case HTTP:
		t.sender, err = work.http()
	case GRPC:
		t.sender, err = work.grpc(readsAnswer)
	case MQTT:
		t.sender, err = work.mqtt()
	case WebSocket:
		t.sender, err = work.webSocket()
	}
	return t, err
}

// checkFields refuses the fields that the protocol has no use for.
func (c *compilation) checkFields() error {
	p := c.url.protocol
	for _, field := range []struct {
		key          string
		given, suits bool
	}{
		{"method", c.Method != "", p == HTTP || p == GRPC},
		{"header", len(c.Headers) > 0, p != MQTT},
		{"http2", c.HTTP2, p == HTTP || p == GRPC},
		{"one_way", c.OneWay, p == WebSocket},
		{"payload", c.Payload != nil, p == GRPC},
		{"payload_field", c.PayloadField != "", p == GRPC},
		{"chunk", c.Chunk != 0, p == GRPC},
	} {
		if field.given && !field.suits {
			return strict.Errorf(field.key, "has no meaning in %s", p)
		}
	}
	switch {
	case c.BodySize < 0 || c.Chunk < 0:
		return strict.Errorf("body", "a size cannot be negative")
	case c.BodySize > 0 && (c.Payload != nil || c.Body != nil && p != GRPC):
		return strict.Errorf("body", "give a body or a size for one, not both")
	case c.target.Size > MaxBody:
		return strict.Errorf("body", "is over the limit of %d bytes", MaxBody)
	}
	return nil
}

// parse parses one of the request's templates. Errors are placed at key, and call the template name.
func (c *compilation) parse(key, name, source string, in template.Context) (*template.Text, error) {
	text, err := template.Parse(name, source, c.scope, in)
	if err != nil {
		return nil, strict.At(key, err)
	}
	if text.Varies() {
		c.target.Templates = append(c.target.Templates, text)
	}
	return text, nil
}

// body compiles a body that is sent as it is written.
func (c *compilation) body() (*template.Text, error) {
	switch contentType := c.contentType(); {
	case c.BodySize > 0:
		return template.Literal(c.randomBytes()), nil
	case c.Raw || !utf8.Valid(c.Body):
		return template.Literal(c.Body), nil
	case strings.Contains(contentType, "json") || jsonStart.Match(c.Body): // Standard input, or update.tmpl, has no type.
		return c.parse("body", "body", string(c.Body), template.JSON)
	case strings.Contains(contentType, "xml") || bytes.HasPrefix(c.Body, []byte("<?xml")):
		return c.parse("body", "body", string(c.Body), template.XML)
	case strings.HasPrefix(contentType, FormType):
		return c.parse("body", "body", string(c.Body), template.URL)
	}
	return c.parse("body", "body", string(c.Body), template.Plain)
}

func (c *compilation) randomBytes() []byte {
	data := make([]byte, c.BodySize)
	var seed [32]byte
	binary.PutVarint(seed[:], c.Seed)
	_, _ = rand.NewChaCha8(seed).Read(data) // never fails
	return data
}

// header returns the source of the first header with this name that the user has given, or "".
func (r *Request) header(name string) string {
	for _, line := range r.Headers {
		if _, value, _ := strings.Cut(line, ":"); HasName(line, name) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (r *Request) contentType() string {
	if given := r.header("Content-Type"); given != "" {
		return strings.ToLower(given)
	}
	return r.ContentType
}

// FormType is the content type of a form.
const FormType = "application/x-www-form-urlencoded"

var (
	// jsonStart fits the start of an array or an object, and not that of a template's action.
	jsonStart = regexp.MustCompile(`^\s*(\[|\{(\{\{|[^{]))`)
	formStart = regexp.MustCompile(`^[\w.%\[\]-]+=`)
)

// TypeOfText returns the content type of a body that the user has typed.
func TypeOfText(body string) string {
	switch {
	case jsonStart.MatchString(body):
		return "application/json"
	case formStart.MatchString(body) && !strings.Contains(body, "\n"):
		return FormType
	}
	return "text/plain; charset=utf-8"
}

// renderBody puts a body into the attempt.
func (a *Attempt) renderBody(body *template.Text) (err error) {
	a.body, err = body.Render(&a.rendered, &a.Values)
	return strict.At("body", err)
}

var errClosed = errors.New("the test has stopped")
