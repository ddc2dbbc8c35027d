package sorter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
)

// Match says which requests a flow takes. A request must fit all that is given.
type Match struct {
	Methods []string          `json:"methods,omitempty"` // default: POST, PUT and PATCH
	Path    string            `json:"path,omitempty"`    // exact, or a prefix if it ends in *
	Headers map[string]string `json:"headers,omitempty"` // values are exact, or prefixes likewise
	JSON    map[string]string `json:"json,omitempty"`    // by a path of members, as in meta.kind
	Proto   map[string]string `json:"proto,omitempty"`   // by a path of field numbers, as in 2.1.8
	TaskID  string            `json:"task_id,omitempty"`
}

// A candidate is what matching needs to know of a request.
type candidate interface {
	grpc() bool
	method() []byte
	path() []byte
	value(*Locator) []byte // nil if absent
	taskID() string
}

// A pattern is exact, or a prefix if it ends in *.
type pattern string

func (p pattern) fits(text []byte) bool {
	if prefix, open := strings.CutSuffix(string(p), "*"); open {
		return bytes.HasPrefix(text, []byte(prefix))
	}
	return string(text) == string(p)
}

func (p pattern) exact() bool { return !strings.HasSuffix(string(p), "*") }

// covers reports whether p fits all that q fits.
func (p pattern) covers(q pattern) bool { return p == q || !p.exact() && p.fits([]byte(q)) }

// A Matcher is a checked Match.
type Matcher struct {
	methods    []string
	path       pattern
	conditions []condition // headers first, because the others read the body
	taskID     string
	grpc       bool
}

type condition struct {
	*Locator
	value pattern
}

// Compile checks the match.
func (m Match) Compile() (*Matcher, error) {
	c := &Matcher{path: pattern(cmp.Or(m.Path, "*")), taskID: m.TaskID}
	for i, method := range m.Methods {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" {
			return nil, strict.Errorf(fmt.Sprintf("methods[%d]", i), "%q is not a method; list them as [POST, PUT]", method)
		}
		c.methods = append(c.methods, strings.ToUpper(method))
	}
	if len(c.methods) == 0 {
		c.methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch}
	}
	switch {
	case c.path != "*" && c.path[0] != '/':
		return nil, strict.Errorf("path", "must begin with /, as in /%s", m.Path)
	case strings.Contains(strings.TrimSuffix(m.Path, "*"), "*"):
		return nil, strict.Errorf("path", "can have * only at its end, where it makes the path a prefix")
	case strings.Contains(m.Path, "?"):
		return nil, strict.Errorf("path", "is compared without the query, so it cannot contain ?")
	}
	c.path = pattern(plainPath([]byte(c.path)))
	return c, cmp.Or(
		strict.At("headers", c.require(m.Headers, func(name string) Field { return Field{Header: name} })),
		c.require(m.JSON, func(path string) Field { return Field{JSON: path} }),
		c.require(m.Proto, func(path string) Field { return Field{Proto: path} }),
	)
}

func (m *Matcher) require(values map[string]string, field func(string) Field) error {
	for _, where := range slices.Sorted(maps.Keys(values)) {
		l, err := field(where).Compile()
		if l == nil {
			return cmp.Or(err, errors.New("a name or path is empty"))
		}
		m.conditions = append(m.conditions, condition{l, pattern(values[where])})
	}
	return nil
}

// ForGRPC makes m fit gRPC calls, and no longer other requests.
func (m *Matcher) ForGRPC() { m.grpc = true }

// namesNoCall is true of a gRPC match that sets no condition. Every call is a POST, and holding them
// all, heartbeats and all, would stall a service.
func (m *Matcher) namesNoCall() bool {
	return m.grpc && m.path == "*" && len(m.conditions) == 0 && m.taskID == ""
}

func (m *Matcher) fits(r candidate) bool {
	method := r.method()
	if m.grpc != r.grpc() || m.namesNoCall() || !m.path.fits(r.path()) ||
		!slices.ContainsFunc(m.methods, func(m string) bool { return m == string(method) }) {
		return false
	}
	for _, c := range m.conditions {
		if value := r.value(c.Locator); value == nil || !c.value.fits(value) {
			return false
		}
	}
	return m.taskID == "" || m.taskID == r.taskID()
}

// Hides reports whether m fits every request that other fits.
func (m *Matcher) Hides(other *Matcher) bool {
	if m.taskID != "" && m.taskID != other.taskID || !m.path.covers(other.path) || m.grpc != other.grpc || m.namesNoCall() {
		return false
	}
	for _, c := range m.conditions {
		if !slices.ContainsFunc(other.conditions, func(o condition) bool { return o.text == c.text && c.value.covers(o.value) }) {
			return false
		}
	}
	return !slices.ContainsFunc(other.methods, func(method string) bool { return !slices.Contains(m.methods, method) })
}

// String says in a phrase which requests fit.
func (m *Matcher) String() string {
	text := strings.Join(m.methods, ", ") + " " + string(m.path)
	switch {
	case m.namesNoCall():
		return "no call until `match` or --path names one"
	case m.grpc && m.path == "*":
		text = "every call"
	case m.grpc:
		text = "calls to " + string(m.path)
	case m.path == "*":
		text = "every " + strings.Join(m.methods, ", ")
	}
	for _, c := range m.conditions {
		text += fmt.Sprintf(" with %s: %s", c.text, c.value)
	}
	if m.taskID != "" {
		text += " of task " + m.taskID
	}
	return text
}

// plainPath undoes percent-encoding, unless that is not well formed, and the spare leading slash of
// clients that join a base and a path.
func plainPath(path []byte) []byte {
	for bytes.HasPrefix(path, []byte("//")) {
		path = path[1:]
	}
	if bytes.IndexByte(path, '%') >= 0 {
		if decoded, err := url.PathUnescape(string(path)); err == nil {
			return []byte(decoded)
		}
	}
	return path
}

// FirstHidden returns the index of the first matcher that an earlier one hides, or -1.
func FirstHidden(matchers []*Matcher) int {
	var open []*Matcher
	byPath := map[pattern][]*Matcher{} // an exact path hides no other, which spares most comparisons
	for i, m := range matchers {
		hides := func(earlier *Matcher) bool { return earlier.Hides(m) }
		if slices.ContainsFunc(open, hides) || slices.ContainsFunc(byPath[m.path], hides) {
			return i
		}
		if m.path.exact() {
			byPath[m.path] = append(byPath[m.path], m)
		} else {
			open = append(open, m)
		}
	}
	return -1
}
