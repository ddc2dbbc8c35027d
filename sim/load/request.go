package load

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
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
	// maxCopied is the largest body that is copied behind its head, to leave in one write.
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
	Body        []byte
	Raw         bool
	BodySize    int64  // in place of Body: this many random bytes; for gRPC, in a field that no message has
	ContentType string // unless Headers gives one
}

func (r *Request) size() int64 { return cmp.Or(r.BodySize, int64(len(r.Body))) }

// A maker makes the requests of one test.
type maker struct {
	name    string // the method and URL, without the query, which may hold a secret
	address upstream.Address
	seed    int64
	backlog *backlog

	method  string
	target  *text
	headers []header
	body    *text
	fixed   *upstream.Request // if nothing varies
}

type header struct {
	name  string
	value *text
}

// urlParts leaves out the fragment. A # in a template does not begin one.
var urlParts = regexp.MustCompile(`^([^/?#]*//[^/?#]*)((?:\{\{.*?\}\}|[^#])*)`)

func (r *Request) compile(seed int64, b *backlog) (m *maker, err error) {
	m = &maker{seed: seed, backlog: b}
	if err := strict.At("url", m.compileURL(r)); err != nil {
		return nil, err
	}
	if err := cmp.Or(strict.At("body", m.compileBody(r)), strict.At("header", m.compileHeaders(r))); err != nil {
		return nil, err
	}
	if m.method = http.MethodGet; r.Body != nil || r.BodySize > 0 || m.address.GRPC() {
		m.method = http.MethodPost
	}
	m.method = cmp.Or(strings.ToUpper(r.Method), m.method)
	if !httpguts.ValidHeaderFieldName(m.method) || m.address.GRPC() && m.method != http.MethodPost {
		return nil, strict.Errorf("method", "%.40q is no method of %s", r.Method, m.address.Scheme)
	}
	m.name = m.method + " " + m.name

	first, err := m.draft().make(0, 0) // shows a fault in a template before the test begins
	varies := m.target.varies() || m.body.varies()
	for _, h := range m.headers {
		varies = varies || h.value.varies()
	}
	if err == nil && !varies && first.Rest == nil {
		m.fixed = first
	}
	return m, err
}

func (m *maker) compileURL(r *Request) (err error) {
	parts := urlParts.FindStringSubmatch(r.URL)
	switch {
	case parts == nil:
		return errors.New("must begin with http://, https://, grpc:// or grpcs://")
	case strings.Contains(parts[1], "{{"):
		return errors.New("the host cannot be a template")
	case strings.Contains(parts[1], "@"):
		return errors.New("cannot hold a user or password; send an Authorization header")
	}
	if m.address, err = upstream.Parse(parts[1]); err != nil {
		return err
	}
	if m.address.TLS = r.TLS; r.TLS != (upstream.TLS{}) && !m.address.Secure() {
		return errors.New("must begin with https:// or grpcs:// for the TLS settings to apply")
	}
	if _, err := r.TLS.Config(); err != nil {
		return err
	}
	target := "/" + strings.TrimPrefix(parts[2], "/")
	if m.address.GRPC() && strings.Count(target, "/") != 2 {
		return errors.New("a call needs its method, as in grpc://127.0.0.1:9000/package.Service/Method")
	}
	m.name, _, _ = strings.Cut(parts[1]+target, "?")
	_, host, _ := strings.Cut(parts[1], "//")
	m.headers = []header{{"Host", literal(host)}, {"User-Agent", literal("deviceflow-load")}}
	m.target, err = parseText("url", target)
	return err
}

func (m *maker) compileBody(r *Request) (err error) {
	switch {
	case r.Body != nil && r.BodySize > 0:
		return errors.New("give a body or a size for one, not both")
	case r.size() > MaxBody:
		return fmt.Errorf("is over the limit of %d bytes", MaxBody)
	case r.BodySize > 0:
		body := make([]byte, r.BodySize)
		var seed [32]byte
		binary.PutVarint(seed[:], m.seed)
		_, _ = rand.NewChaCha8(seed).Read(body) // never fails
		if m.address.GRPC() {
			body = protowire.AppendBytes(protowire.AppendTag(nil, protowire.MaxValidNumber, protowire.BytesType), body)
		}
		m.body = &text{literal: body}
	case r.Raw || !utf8.Valid(r.Body) || m.address.GRPC(): // a template would spoil a message's lengths
		m.body = &text{literal: r.Body}
	default:
		m.body, err = parseText("body", string(r.Body))
	}
	if m.address.GRPC() { // not compressed, and then its length
		m.body.literal = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(m.body.literal))), m.body.literal...)
	}
	return err
}

func (m *maker) compileHeaders(r *Request) error {
	if m.address.GRPC() {
		m.headers = append(m.headers, header{"Content-Type", literal("application/grpc")}, header{"TE", literal("trailers")})
	} else if r.size() > 0 {
		m.headers = append(m.headers, header{"Content-Type", literal(cmp.Or(r.ContentType, "application/octet-stream"))})
	}
	defaults := len(m.headers)
	for _, line := range r.Headers {
		name, value, found := strings.Cut(line, ":")
		switch name = strings.TrimSpace(name); {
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
			if strings.EqualFold(m.headers[i].name, name) {
				m.headers[i].name = ""
			}
		}
		m.headers = append(m.headers, header{name, template})
	}
	return nil
}

// A draft makes requests for one worker, each in the memory of the last.
type draft struct {
	*maker
	request upstream.Request
	values  Values
	scratch bytes.Buffer
	reader  bytes.Reader
}

func (m *maker) draft() *draft { return &draft{maker: m} }

func (d *draft) make(number uint64, round int) (_ *upstream.Request, err error) {
	if d.fixed != nil {
		d.request = *d.fixed
		return &d.request, nil
	}
	d.values.reset(d.maker, number, round)
	lines, err := d.head(d.request.Lines[:0])
	if err != nil {
		return nil, err
	}
	body, err := d.body.render(&d.scratch, &d.values)
	if err != nil {
		return nil, strict.At("body", err)
	}
	d.request = upstream.Request{Lines: lines, Body: body, Size: int64(len(body)), Whole: true}
	if len(body) > maxCopied && !d.address.GRPC() {
		d.reader.Reset(body)
		d.request.Body, d.request.Rest = nil, &d.reader
	}
	return &d.request, nil
}

func (d *draft) head(lines wire.Lines) (wire.Lines, error) {
	device := d.values.Device
	d.values.Device = escapeAll(device)
	target, err := d.target.render(&d.scratch, &d.values)
	if d.values.Device = device; err != nil {
		return nil, strict.At("url", err)
	}
	lines = append(appendTarget(append(append(lines, d.method...), ' '), target), " HTTP/1.1\r\n"...)
	for _, h := range d.headers {
		if h.name == "" {
			continue
		}
		value, err := h.value.render(&d.scratch, &d.values)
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
