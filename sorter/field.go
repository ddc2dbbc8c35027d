package sorter

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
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
	header  string // canonical
	members []string
	protos  [][]protoStep
	digest  bool
	text    string // equal for equal locators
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
		return &Locator{members: strings.Split(f.JSON, "."), text: "JSON " + f.JSON}, nil
	case Field{Proto: f.Proto}:
		l := &Locator{text: "protobuf field " + f.Proto}
		for _, text := range protoPaths.FindAllString(f.Proto, -1) {
			path, err := parseProtoPath(strings.TrimSpace(text))
			if err != nil {
				return nil, strict.At("proto", err)
			}
			l.protos = append(l.protos, path)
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
	found, known := r.search.values[l.text]
	if known {
		return found
	}
	if l.members != nil {
		found = r.jsonValue(l.members)
	} else {
		found = r.protoValue(l.protos)
	}
	if r.search.values == nil {
		r.search.values = map[string][]byte{}
	}
	r.search.values[l.text] = found
	return found
}

// protoValue joins the values at some paths with +. It returns nil only if all of them are absent.
func (r *request) protoValue(paths [][]protoStep) []byte {
	values, found := make([][]byte, len(paths)), false
	for i, path := range paths {
		if in := r.payload(); in != nil {
			values[i] = findProto(bufio.NewReader(in), math.MaxInt64, path)
		}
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

var taskIDMember = []string{"task_id"}

func (r *request) taskID() string {
	if r.target.taskID == nil {
		query, _ := url.ParseQuery(string(r.target.query)) // it keeps the pairs that are well formed
		id := cmp.Or(string(r.lines.Get("X-Task-Id")), query.Get("task_id"))
		if id == "" && !r.grpc() {
			id = string(r.jsonValue(taskIDMember))
		}
		r.target.taskID = &id
	}
	return *r.target.taskID
}

func (r *request) jsonValue(members []string) []byte {
	var text []byte
	if plain := !r.grpc() && r.encoding() == ""; plain {
		if r.body.load(max(r.body.loaded, 1<<10)) != nil {
			return nil
		}
		// Only an object is worth loading.
		start, _ := io.ReadAll(io.LimitReader(r.body.peek(), 1<<10))
		if start = trimJSON(start); len(start) > 0 && start[0] != '{' || r.body.loadInline() != nil {
			return nil
		}
		if r.body.inlined() {
			text = r.body.inline
		}
	}
	if text == nil {
		in := r.payload()
		if in == nil {
			return nil
		}
		text = skeleton(in, members)
	}

	found := gjson.ParseBytes(trimJSON(text))
	for _, member := range members {
		if !found.IsObject() {
			return nil
		}
		found = found.Get(gjson.Escape(member))
	}
	if found.Type == gjson.Null || found.Type == gjson.JSON {
		return nil
	}
	return append([]byte{}, found.String()...)
}

func trimJSON(text []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(text, []byte("\uFEFF")), " \t\r\n")
}
