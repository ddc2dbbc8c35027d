package sorter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
)

// A Field says where in a request a value is. It has one of these.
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

// A Locator is a checked Field. A nil one finds nothing.
type Locator struct {
	header string      // canonical
	paths  []fieldPath // in the payload
	digest bool
	text   string // equal for equal locators
}

// protoPaths finds the paths that + joins. A map's key may itself hold one.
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

// value returns nil if the request has no such value. It leaves any error in r.body.
func (r *request) value(l *Locator) []byte {
	switch {
	case l == nil:
		return nil
	case l.header != "":
		return r.lines.Get(l.header)
	case l.digest:
		return r.digest()
	}
	if l.paths[0].format == jsonFormat {
		return r.jsonValue(l.paths[0])
	}
	return r.joinedValue(l.paths)
}

// joinedValue joins the values at some paths with +. It returns nil only if all of them are absent.
func (r *request) joinedValue(paths []fieldPath) []byte {
	values, found := make([][]byte, len(paths)), false
	for i, path := range paths {
		values[i] = r.scan(path)
		found = found || values[i] != nil
	}
	switch {
	case !found:
		return nil
	case len(values) == 1:
		return values[0]
	}
	return bytes.Join(values, []byte("+"))
}

var taskIDPath = jsonPath("task_id")

func (r *request) taskID() string {
	if r.target.taskID == nil {
		query, _ := url.ParseQuery(string(r.target.query)) // it keeps the pairs that are well formed
		id := cmp.Or(string(r.lines.Get("X-Task-Id")), query.Get("task_id"))
		if id == "" && !r.grpc() {
			id = string(r.jsonValue(taskIDPath))
		}
		r.target.taskID = &id
	}
	return *r.target.taskID
}
