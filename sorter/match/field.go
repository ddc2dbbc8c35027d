package match

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
)

// DeviceHeader names the device of a request, unless the settings give another field.
const DeviceHeader = "X-Device-Id"

// A Field says where in a request a value is. Exactly one of its fields is set.
type Field struct {
	Header string `json:"header,omitempty"`
	JSON   string `json:"json,omitempty"` // members of the body, as in meta.id
	// Proto is a path of field numbers in the body or a call's first message, as in 2.1.8. A step such as
	// 1[name] leads to the value of a map's entry. Paths joined by + give one value made of them all.
	Proto string `json:"proto,omitempty"`
	Body  bool   `json:"body,omitempty"` // a digest of the whole body
}

// Shorthand lets a file give the word body, or a header's name, alone.
func (f *Field) Shorthand(text string) {
	*f = Field{Header: text}
	if strings.EqualFold(text, "body") {
		*f = Field{Body: true}
	}
}

// A Locator is a checked Field. A nil Locator finds nothing.
type Locator struct {
	// One of header, paths and digest is set.
	header string      // the canonical name of a header field
	paths  []fieldPath // lead to values in the payload; there are several only if they are joined by +
	digest bool

	// text describes the locator to users. Equal locators have equal texts.
	text string
}

// String describes the locator to users.
func (l *Locator) String() string { return l.text }

// InBody reports whether finding the value takes a look at the body.
func (l *Locator) InBody() bool { return l != nil && l.header == "" }

// protoPaths finds the paths that + joins. A + inside a map's key joins nothing.
var protoPaths = regexp.MustCompile(`(?:\[[^\]]*\]|[^+])*`)

// Compile checks the field. It returns nil for the zero Field.
func (f Field) Compile() (*Locator, error) {
	switch f {
	case Field{}:
		return nil, nil
	case Field{Body: true}:
		return &Locator{digest: true, text: "the body"}, nil
	case Field{Header: f.Header}:
		if !httpguts.ValidHeaderFieldName(f.Header) {
			return nil, fmt.Errorf("%q is not a header's name", f.Header)
		}
		name := http.CanonicalHeaderKey(f.Header)
		return &Locator{header: name, text: name}, nil
	case Field{JSON: f.JSON}:
		if strings.Contains("."+f.JSON+".", "..") {
			return nil, strict.Errorf("json", "%q is not a path of members, such as meta.id", f.JSON)
		}
		path := jsonPath(f.JSON)
		return &Locator{paths: []fieldPath{path}, text: path.name}, nil
	case Field{Proto: f.Proto}:
		l := &Locator{text: "protobuf field " + f.Proto}
		for _, text := range protoPaths.FindAllString(f.Proto, -1) {
			path, err := parseProtoPath(strings.TrimSpace(text))
			if err != nil {
				return nil, strict.At("proto", err)
			}
			l.paths = append(l.paths, path)
		}
		return l, nil
	}
	return nil, errors.New("give one of header, json, proto and body")
}
