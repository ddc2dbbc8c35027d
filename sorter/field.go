package sorter

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simdc/deviceflow/internal/strict"
)

// A Field says where in a request a value is. It has one of these.
type Field struct {
	Header string `json:"header,omitempty"`
	JSON   string `json:"json,omitempty"`  // members of the body, as in meta.id
	Proto  string `json:"proto,omitempty"` // field numbers in the body or a call's first message, as in 2.1.8
}

// Shorthand lets a file give a header's name alone.
func (f *Field) Shorthand(header string) { *f = Field{Header: header} }

// A Locator is a checked Field. A nil one finds nothing.
type Locator struct {
	header  string // canonical
	members []string
	numbers []protowire.Number
	text    string // equal for equal locators
}

// Compile checks the field. It returns nil for the zero Field.
func (f Field) Compile() (*Locator, error) {
	switch f {
	case Field{}:
		return nil, nil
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
		for part := range strings.SplitSeq(f.Proto, ".") {
			n, err := strconv.ParseInt(part, 10, 32)
			if err != nil || !protowire.Number(n).IsValid() {
				return nil, strict.Errorf("proto", "%q is not a path of field numbers, such as 2.1.8", f.Proto)
			}
			l.numbers = append(l.numbers, protowire.Number(n))
		}
		return l, nil
	}
	return nil, errors.New("give one of header, json and proto")
}

// value returns nil if the request has no such value. It leaves any error in r.body.
func (r *request) value(l *Locator) []byte {
	switch {
	case l == nil:
		return nil
	case l.header != "":
		return r.lines.Get(l.header)
	case l.members != nil:
		return r.jsonValue(l.members)
	}
	if in := r.payload(); in != nil {
		return findProto(bufio.NewReader(in), r.sorter.MaxBody, l.numbers)
	}
	return nil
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
	if plain := !r.grpc() && !r.gzipped("Content-Encoding"); plain {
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

func (r *request) gzipped(header string) bool {
	return bytes.EqualFold(r.lines.Get(header), []byte("gzip"))
}

// payload loads the body, or a call's first message, and returns it unpacked, or nil.
func (r *request) payload() io.Reader {
	var in io.Reader
	packed := r.gzipped("Content-Encoding")
	if r.grpc() {
		var prefix [5]byte // a flag for compression, and the length
		if r.body.load(int64(len(prefix))) != nil {
			return nil
		}
		if _, err := io.ReadFull(r.body.peek(), prefix[:]); err != nil {
			return nil
		}
		length := int64(binary.BigEndian.Uint32(prefix[1:]))
		if r.body.load(int64(len(prefix))+length) != nil {
			return nil
		}
		in, packed = io.NewSectionReader(r.body.peek(), int64(len(prefix)), length), prefix[0] == 1
	} else {
		if r.body.loadAll() != nil {
			return nil
		}
		in = r.body.peek()
	}
	if !packed {
		return in
	}
	unpacked, err := gzip.NewReader(in)
	if err != nil {
		return nil
	}
	return io.LimitReader(unpacked, r.sorter.MaxBody)
}
