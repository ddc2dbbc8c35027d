package sorter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simdc/deviceflow/internal/strict"
)

// Match says which requests a flow takes. A request must fit all that is given.
type Match struct {
	Methods []string          `json:"methods,omitempty"` // default: POST, PUT and PATCH
	Path    string            `json:"path,omitempty"`    // exact, or a prefix if it ends in *
	Paths   []string          `json:"paths,omitempty"`   // several such, in place of Path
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

// A Matcher is a checked Match.
type Matcher struct {
	methods    []string
	paths      Paths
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
	c := &Matcher{taskID: m.TaskID}
	for i, method := range m.Methods {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" {
			return nil, strict.Errorf(fmt.Sprintf("methods[%d]", i), "%q is not a method; list them as [POST, PUT]", method)
		}
		c.methods = append(c.methods, strings.ToUpper(method))
	}
	if len(c.methods) == 0 {
		c.methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch}
	}
	var err error
	if c.paths, err = m.compilePaths(); err != nil {
		return nil, err
	}
	return c, cmp.Or(
		strict.At("headers", c.require(m.Headers, func(name string) Field { return Field{Header: name} })),
		c.require(m.JSON, func(path string) Field { return Field{JSON: path} }),
		c.require(m.Proto, func(path string) Field { return Field{Proto: path} }),
	)
}

func (m Match) compilePaths() (Paths, error) {
	switch {
	case len(m.Paths) == 0:
		path, err := compilePath(cmp.Or(m.Path, "*"))
		return Paths{path}, strict.At("path", err)
	case m.Path != "":
		return nil, strict.Errorf("paths", "give path or paths, not both")
	}
	paths, err := CompilePaths(m.Paths)
	return paths, strict.At("paths", err)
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
	return m.grpc && m.paths.all() && len(m.conditions) == 0 && m.taskID == ""
}

func (m *Matcher) fits(r candidate) bool {
	method := r.method()
	if m.grpc != r.grpc() || m.namesNoCall() || !m.paths.Fit(r.path()) ||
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

// hidesPart reports whether m fits every request that other fits with one of its methods and paths.
func (m *Matcher) hidesPart(other *Matcher, method string, path pattern) bool {
	if !m.paths.cover(path) || !slices.Contains(m.methods, method) || m.grpc != other.grpc || m.namesNoCall() {
		return false
	}
	for _, c := range m.conditions {
		if !slices.ContainsFunc(other.conditions, func(o condition) bool { return o.text == c.text && c.value.covers(o.value) }) {
			return false
		}
	}
	return m.taskID == "" || m.taskID == other.taskID
}

// HiddenBy returns the index of the last of the earlier matchers that are needed to take every request of
// m's, or -1 if they leave it some. Those that are nil take nothing.
func HiddenBy(earlier []*Matcher, m *Matcher) int {
	last := -1
	for _, path := range m.paths {
		for _, method := range m.methods {
			i := slices.IndexFunc(earlier, func(e *Matcher) bool { return e != nil && e.hidesPart(m, method, path) })
			if i < 0 {
				return -1
			}
			last = max(last, i)
		}
	}
	return last
}

// Hides reports whether m fits every request that other fits.
func (m *Matcher) Hides(other *Matcher) bool { return HiddenBy([]*Matcher{m}, other) >= 0 }

// HidesSome reports whether m hides at least one of the methods and paths of other.
func (m *Matcher) HidesSome(other *Matcher) bool {
	return slices.ContainsFunc(other.paths, func(path pattern) bool {
		return slices.ContainsFunc(other.methods, func(method string) bool { return m.hidesPart(other, method, path) })
	})
}

// String says in a phrase which requests fit.
func (m *Matcher) String() string {
	text := strings.Join(m.methods, ", ") + " " + m.paths.String()
	switch {
	case m.namesNoCall():
		return "no call until `match` or --path names one"
	case m.grpc && m.paths.all():
		text = "every call"
	case m.grpc:
		text = "calls to " + m.paths.String()
	case m.paths.all():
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

// FirstHidden returns the index of the first matcher that the earlier ones hide, or -1. It passes over
// those that are nil.
func FirstHidden(matchers []*Matcher) int {
	var open []*Matcher
	byPath := map[pattern][]*Matcher{} // an exact path hides no other, which spares most comparisons
	for i, m := range matchers {
		if m == nil {
			continue
		}
		earlier := open
		for _, path := range m.paths {
			earlier = append(earlier, byPath[path]...) // beyond open's length, so open is as it was
		}
		if HiddenBy(earlier, m) >= 0 {
			return i
		}
		if !m.paths.exact() {
			open = append(open, m)
			continue
		}
		for _, path := range m.paths {
			byPath[path] = append(byPath[path], m)
		}
	}
	return -1
}
