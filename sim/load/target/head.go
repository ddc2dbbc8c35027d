package target

import (
	"encoding/base64"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/wire"
	"github.com/simdc/deviceflow/sim/load/template"
)

const userAgent = "User-Agent: deviceflow-load"

// A head is the first line and the headers of a request in HTTP, gRPC or WebSocket.
type head struct {
	method string
	// prefix is put before the path of target.
	prefix  string
	target  *template.Text
	user    *template.Text // nil if the URL has none
	headers []Header
	// chunked says that the user has asked for a body without a length.
	chunked bool
	// fixed is the finished head if it is the same for all visits, and otherwise nil.
	fixed wire.Lines
	// fixedPassword is the URL's, if the head is fixed.
	fixedPassword string
}

// A Header is one line of a head.
type Header struct {
	Name  string
	Value *template.Text
}

// head compiles a head. Each of defaults is a header that applies unless the user has given one of its name.
func (c *compilation) head(method string, defaults ...string) (_ *head, err error) {
	templates := len(c.target.Templates)
	h := &head{method: method}
	if h.target, err = c.parse("url", "url", c.url.target, template.URL); err != nil {
		return nil, err
	}
	if h.user, err = c.user(); err != nil {
		return nil, err
	}
	if h.user != nil && c.header("Authorization") != "" {
		return nil, strict.Errorf("header", "give Authorization or a user in the URL, not both")
	}

	for _, line := range append([]string{"Host: " + c.url.host}, defaults...) {
		name, value, _ := strings.Cut(line, ": ")
		if !slices.ContainsFunc(c.Headers, func(given string) bool { return HasName(given, name) }) {
			h.add(c.url.protocol, name, template.Literal([]byte(value)))
		}
	}
	for _, line := range c.Headers {
		if err := c.addHeader(h, line); err != nil {
			return nil, err
		}
	}

	if len(c.target.Templates) == templates {
		var a Attempt
		err = h.build(&a)
		h.fixed, h.fixedPassword = a.lines, a.password
	}
	return h, err
}

// HasName reports whether a header, written as "Name: value", has this name.
func HasName(header, name string) bool {
	given, _, _ := strings.Cut(header, ":")
	return strings.EqualFold(strings.TrimSpace(given), name)
}

func (c *compilation) addHeader(h *head, line string) error {
	name, value, found := strings.Cut(line, ":")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	switch isCoding := strings.EqualFold(name, "Transfer-Encoding"); {
	case !found || !httpguts.ValidHeaderFieldName(name):
		return strict.Errorf("header", "%.40q is not a header such as \"X-Device-Id: {{.Device}}\"", name)
	case isCoding && strings.EqualFold(value, "chunked") && c.url.protocol == HTTP:
		h.chunked = true
		return nil
	case isCoding || strings.EqualFold(name, "Content-Length"):
		return strict.Errorf("header", "%s follows from the body; leave it out", name)
	}
	text, err := c.parse("header", name, value, template.Plain)
	h.add(c.url.protocol, name, text)
	return err
}

func (h *head) add(p Protocol, name string, value *template.Text) {
	if p == GRPC {
		name = strings.ToLower(name) // HTTP/2 would otherwise convert it for each call.
	}
	h.headers = append(h.headers, Header{name, value})
}

// build puts the head into the attempt.
func (h *head) build(a *Attempt) error {
	if h.fixed != nil {
		a.lines, a.password = append(a.lines[:0], h.fixed...), h.fixedPassword
		return nil
	}
	target, err := h.target.Render(&a.scratch, &a.Values)
	if err != nil {
		return strict.At("url", err)
	}
	a.lines = append(append(append(a.lines[:0], h.method...), ' '), h.prefix...)
	a.lines = append(appendTarget(a.lines, target), " HTTP/1.1\r\n"...)
	return h.appendHeaders(a)
}

func (h *head) appendHeaders(a *Attempt) error {
	for _, field := range h.headers {
		value, err := field.Value.Render(&a.scratch, &a.Values)
		if err != nil {
			return strict.At("header", err)
		}
		if !httpguts.ValidHeaderFieldValue(string(value)) {
			return strict.Errorf("header", "the value of %s has a line break or another control character", field.Name)
		}
		a.lines = a.lines.Add(field.Name, string(value))
	}
	if h.user == nil {
		return nil
	}
	name, password, err := a.credentials(h.user)
	a.lines = a.lines.Add("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(name+":"+password)))
	return err
}
