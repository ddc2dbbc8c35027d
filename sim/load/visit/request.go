package visit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/upstream"
	"github.com/simdc/deviceflow/internal/wire"
)

const (
	// MaxBody limits a request's body, in bytes.
	MaxBody = 1 << 30
	// maxCopied is the largest body that is copied after the request's head, so that both leave in one write.
	maxCopied = 64 << 10
)

// A Request is what each message sends. The URL's path and query, the headers' values and the body are
// templates over [Values].
type Request struct {
	URL     string   // http, https, grpc or grpcs; a call's path is /package.Service/Method
	Method  string   // default: POST if there is a body, and otherwise GET
	Headers []string // each as "Name: value"
	TLS     upstream.TLS

	// Body is, for gRPC, one encoded message. Otherwise it is a template if it is text and Raw is not set.
	Body []byte
	Raw  bool
	// BodySize asks for so many random bytes in place of Body. For gRPC, they are in a field that no message has.
	BodySize int64
	// ContentType applies unless Headers gives one.
	ContentType string
}

// size returns the length of the body, before any template is filled in.
func (r *Request) size() int64 {
	if r.BodySize != 0 {
		return r.BodySize
	}
	return int64(len(r.Body))
}

// A requestTemplate is a compiled Request, which all workers share.
type requestTemplate struct {
	// name is the method and the URL, without the query, which may hold a secret.
	name      string
	address   upstream.Address
	seed      int64
	generator *generator

	method  string
	target  *text
	headers []header
	body    *text
	// fixed is the finished request if it is the same for all messages, and otherwise nil.
	fixed *upstream.Request
}

// A header is one line of a request's head. A default that the user has replaced has an empty name.
type header struct {
	name  string
	value *text
}

// urlParts captures a URL's scheme and host, and then its path and query. It leaves out the fragment.
// A # inside a template's braces does not begin a fragment.
var urlParts = regexp.MustCompile(`^([^/?#]*//[^/?#]*)((?:\{\{.*?\}\}|[^#])*)`)

// compile checks the request, and parses its templates.
func (r *Request) compile(seed int64, g *generator) (*requestTemplate, error) {
	t := &requestTemplate{seed: seed, generator: g}
	if err := t.compileURL(r); err != nil {
		return nil, strict.At("url", err)
	}
	if err := t.compileBody(r); err != nil {
		return nil, strict.At("body", err)
	}
	if err := t.compileHeaders(r); err != nil {
		return nil, strict.At("header", err)
	}
	if err := t.compileMethod(r); err != nil {
		return nil, strict.At("method", err)
	}
	t.name = t.method + " " + t.name

	// Building the first request shows a fault in a template before the test begins.
	first, err := t.newBuilder().build(0, 0)
	if err != nil {
		return nil, err
	}
	if !t.varies() && first.Rest == nil { // workers cannot share a reader
		t.fixed = first
	}
	return t, nil
}

// varies reports whether any part of the request is a template.
func (t *requestTemplate) varies() bool {
	return t.target.varies() || t.body.varies() || slices.ContainsFunc(t.headers, func(h header) bool { return h.value.varies() })
}

func (t *requestTemplate) compileMethod(r *Request) error {
	switch {
	case r.Method != "":
		t.method = strings.ToUpper(r.Method)
	case r.Body != nil || r.BodySize > 0 || t.address.GRPC():
		t.method = http.MethodPost
	default:
		t.method = http.MethodGet
	}
	isToken := httpguts.ValidHeaderFieldName(t.method)
	if !isToken || t.address.GRPC() && t.method != http.MethodPost {
		return fmt.Errorf("%.40q is no method of %s", r.Method, t.address.Scheme)
	}
	return nil
}

func (t *requestTemplate) compileURL(r *Request) (err error) {
	parts := urlParts.FindStringSubmatch(r.URL)
	switch {
	case parts == nil:
		return errors.New("must begin with http://, https://, grpc:// or grpcs://")
	case strings.Contains(parts[1], "{{"):
		return errors.New("the host cannot be a template")
	case strings.Contains(parts[1], "@"):
		return errors.New("cannot hold a user or password; send an Authorization header")
	}
	if t.address, err = upstream.Parse(parts[1]); err != nil {
		return err
	}
	t.address.TLS = r.TLS
	if r.TLS != (upstream.TLS{}) && !t.address.Secure() {
		return errors.New("must begin with https:// or grpcs:// for the TLS settings to apply")
	}
	if _, err := r.TLS.Config(); err != nil {
		return err
	}
	target := "/" + strings.TrimPrefix(parts[2], "/")
	if t.address.GRPC() && strings.Count(target, "/") != 2 {
		return errors.New("a call needs its method, as in grpc://127.0.0.1:9000/package.Service/Method")
	}
	t.name, _, _ = strings.Cut(parts[1]+target, "?")
	_, host, _ := strings.Cut(parts[1], "//")
	t.headers = []header{{"Host", literal(host)}, {"User-Agent", literal("deviceflow-load")}}
	t.target, err = parseText("url", target)
	return err
}

func (t *requestTemplate) compileBody(r *Request) (err error) {
	switch {
	case r.Body != nil && r.BodySize > 0:
		return errors.New("give a body or a size for one, not both")
	case r.size() > MaxBody:
		return fmt.Errorf("is over the limit of %d bytes", MaxBody)
	case r.BodySize > 0:
		body := make([]byte, r.BodySize)
		var seed [32]byte
		binary.PutVarint(seed[:], t.seed)
		_, _ = rand.NewChaCha8(seed).Read(body) // never fails
		if t.address.GRPC() {
			body = protowire.AppendBytes(protowire.AppendTag(nil, protowire.MaxValidNumber, protowire.BytesType), body)
		}
		t.body = &text{literal: body}
	case r.Raw || !utf8.Valid(r.Body) || t.address.GRPC(): // a template would spoil a message's lengths
		t.body = &text{literal: r.Body}
	default:
		t.body, err = parseText("body", string(r.Body))
	}
	if t.address.GRPC() {
		// A gRPC message begins with a byte that says it is not compressed, and then its length.
		prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(t.body.literal)))
		t.body.literal = append(prefix, t.body.literal...)
	}
	return err
}

func (t *requestTemplate) compileHeaders(r *Request) error {
	if t.address.GRPC() {
		t.headers = append(t.headers, header{"Content-Type", literal("application/grpc")}, header{"TE", literal("trailers")})
	} else if r.size() > 0 {
		t.headers = append(t.headers, header{"Content-Type", literal(cmp.Or(r.ContentType, "application/octet-stream"))})
	}
	defaults := len(t.headers)
	for _, line := range r.Headers {
		name, value, found := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		switch {
		case !found || !httpguts.ValidHeaderFieldName(name):
			return fmt.Errorf("%.40q is not a header such as \"X-Device-Id: {{.Device}}\"", name)
		case strings.EqualFold(name, "Content-Length") || strings.EqualFold(name, "Transfer-Encoding"):
			return fmt.Errorf("%s follows from the body; leave it out", name)
		}
		template, err := parseText(name, strings.TrimSpace(value))
		if err != nil {
			return err
		}
		for i := range defaults {
			if strings.EqualFold(t.headers[i].name, name) {
				t.headers[i].name = ""
			}
		}
		t.headers = append(t.headers, header{name, template})
	}
	return nil
}

// A requestBuilder makes the requests of one worker. It reuses its memory, so a request is valid only until the next.
type requestBuilder struct {
	*requestTemplate
	request upstream.Request
	values  Values
	scratch bytes.Buffer
	reader  bytes.Reader
}

func (t *requestTemplate) newBuilder() *requestBuilder { return &requestBuilder{requestTemplate: t} }

// build returns the request for the message with this number. The round is counted from 0.
func (b *requestBuilder) build(number uint64, round int) (_ *upstream.Request, err error) {
	if b.fixed != nil {
		b.request = *b.fixed
		return &b.request, nil
	}
	b.values.reset(b.requestTemplate, number, round)
	lines, err := b.head(b.request.Lines[:0])
	if err != nil {
		return nil, err
	}
	body, err := b.body.render(&b.scratch, &b.values)
	if err != nil {
		return nil, strict.At("body", err)
	}
	b.request = upstream.Request{Lines: lines, Body: body, Size: int64(len(body)), Whole: true}
	if len(body) > maxCopied && !b.address.GRPC() {
		b.reader.Reset(body)
		b.request.Body, b.request.Rest = nil, &b.reader
	}
	return &b.request, nil
}

// head appends the request line and the headers to lines.
func (b *requestBuilder) head(lines wire.Lines) (wire.Lines, error) {
	// A device's name is escaped in the URL, and nowhere else.
	device := b.values.Device
	b.values.Device = escapeAll(device)
	target, err := b.target.render(&b.scratch, &b.values)
	b.values.Device = device
	if err != nil {
		return nil, strict.At("url", err)
	}
	lines = append(lines, b.method...)
	lines = append(lines, ' ')
	lines = appendTarget(lines, target)
	lines = append(lines, " HTTP/1.1\r\n"...)
	for _, h := range b.headers {
		if h.name == "" {
			continue
		}
		value, err := h.value.render(&b.scratch, &b.values)
		if err == nil && !httpguts.ValidHeaderFieldValue(string(value)) {
			err = fmt.Errorf("the value of %s has a line break or another control character", h.name)
		}
		if err != nil {
			return nil, strict.At("header", err)
		}
		lines = lines.Add(h.name, string(value))
	}
	return lines, nil
}
