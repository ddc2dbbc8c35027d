package sorter

import (
	"bytes"
	"cmp"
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
	TaskID  string            `json:"task_id,omitempty"`
}

// A request is what matching needs to know, whatever the protocol.
type request interface {
	method() []byte
	path() []byte              // decoded
	header(name string) []byte // nil if absent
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
	methods []string
	path    pattern
	headers []headerPattern
	taskID  string
}

type headerPattern struct {
	name  string // canonical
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
	c.path = pattern(decodePath([]byte(c.path)))
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		if err := CheckHeaderName(name); err != nil {
			return nil, strict.At("headers", err)
		}
		c.headers = append(c.headers, headerPattern{http.CanonicalHeaderKey(name), pattern(m.Headers[name])})
	}
	return c, nil
}

// CheckHeaderName reports whether a header can have this name.
func CheckHeaderName(name string) error {
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%q is not a header's name", name)
	}
	return nil
}

func (m *Matcher) fits(r request) bool {
	if method := r.method(); !slices.ContainsFunc(m.methods, func(m string) bool { return m == string(method) }) || !m.path.fits(r.path()) {
		return false
	}
	for _, h := range m.headers {
		if value := r.header(h.name); value == nil || !h.value.fits(value) {
			return false
		}
	}
	return m.taskID == "" || m.taskID == r.taskID() // last, because it may read the body
}

// Hides reports whether m fits every request that other fits.
func (m *Matcher) Hides(other *Matcher) bool {
	if m.taskID != "" && m.taskID != other.taskID || !m.path.covers(other.path) {
		return false
	}
	for _, h := range m.headers {
		if !slices.ContainsFunc(other.headers, func(o headerPattern) bool { return o.name == h.name && h.value.covers(o.value) }) {
			return false
		}
	}
	return !slices.ContainsFunc(other.methods, func(method string) bool { return !slices.Contains(m.methods, method) })
}

// String says in a phrase which requests fit.
func (m *Matcher) String() string {
	text := strings.Join(m.methods, ", ") + " " + string(m.path)
	if m.path == "*" {
		text = "every " + strings.Join(m.methods, ", ")
	}
	for _, h := range m.headers {
		text += fmt.Sprintf(" with %s: %s", h.name, h.value)
	}
	if m.taskID != "" {
		text += " of task " + m.taskID
	}
	return text
}

// decodePath undoes percent-encoding. A path that is not well encoded stays as it is.
func decodePath(path []byte) []byte {
	if bytes.IndexByte(path, '%') >= 0 {
		if decoded, err := url.PathUnescape(string(path)); err == nil {
			return []byte(decoded)
		}
	}
	return path
}
