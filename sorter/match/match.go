// Package match decides which flow a message belongs to, and finds values in it: in its header fields, or in
// a JSON or protobuf payload. It knows no connection and no protocol's framing, which stay behind a [Source].
//
// It serves the deviceflow command, and its names may change in any release.
package match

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
	Topic   string            `json:"topic,omitempty"`   // an MQTT topic filter, as in fleet/+/update
	JSON    map[string]string `json:"json,omitempty"`    // by a path of members, as in meta.kind
	Proto   map[string]string `json:"proto,omitempty"`   // by a path of field numbers, as in 2.1.8
	TaskID  string            `json:"task_id,omitempty"`
}

// A Matcher is a checked Match.
type Matcher struct {
	methods    []string
	paths      Paths
	conditions []condition // headers first, because the others read the body
	taskID     string
	grpc       bool // the matcher fits gRPC calls, and nothing else

	// carrier is zero unless the matcher fits the messages inside streams. Only then may it have a topic.
	carrier Carrier
	topic   topicFilter

	// form names the matcher's family. It is made once, because every change to one flow builds a table of them all.
	form string
}

// A condition requires that a message has a value which fits a pattern.
type condition struct {
	*Locator
	value pattern
}

func (required condition) holds(c *Candidate) bool {
	value := c.Value(required.Locator)
	return value != nil && required.value.fits(value)
}

// Compile checks the match.
func (m Match) Compile() (*Matcher, error) {
	matcher := &Matcher{taskID: m.TaskID}
	for i, method := range m.Methods {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" {
			return nil, strict.Errorf(fmt.Sprintf("methods[%d]", i), "%q is not a method; list them as [POST, PUT]", method)
		}
		matcher.methods = append(matcher.methods, strings.ToUpper(method))
	}
	if len(matcher.methods) == 0 {
		matcher.methods = []string{http.MethodPost, http.MethodPut, http.MethodPatch}
	}
	var err error
	if matcher.paths, err = m.compilePaths(); err != nil {
		return nil, err
	}
	if matcher.topic, err = compileTopic(m.Topic); err != nil {
		return nil, strict.At("topic", err)
	}
	if err := matcher.require(m.Headers, func(name string) Field { return Field{Header: name} }); err != nil {
		return nil, strict.At("headers", err)
	}
	if err := matcher.require(m.JSON, func(path string) Field { return Field{JSON: path} }); err != nil {
		return nil, err
	}
	if err := matcher.require(m.Proto, func(path string) Field { return Field{Proto: path} }); err != nil {
		return nil, err
	}
	matcher.form = matcher.describeForm()
	return matcher, nil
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

// require adds a condition for each entry of values. The function field turns an entry's key into a Field.
func (m *Matcher) require(values map[string]string, field func(string) Field) error {
	for _, where := range slices.Sorted(maps.Keys(values)) {
		locator, err := field(where).Compile()
		if err != nil {
			return err
		}
		if locator == nil {
			return errors.New("a name or path is empty")
		}
		m.conditions = append(m.conditions, condition{locator, pattern(values[where])})
	}
	return nil
}

// ForGRPC makes m fit gRPC calls, and no longer other requests.
func (m *Matcher) ForGRPC() { m.grpc = true }

// Paths returns the paths that m fits.
func (m *Matcher) Paths() Paths { return m.paths }

// GRPC reports whether m fits gRPC calls, and not other requests.
func (m *Matcher) GRPC() bool { return m.grpc }

// namesNoCall reports whether m is a gRPC match that sets no condition. Such a match fits nothing, because
// every call is a POST, and holding every call, even heartbeats, would stall a service.
func (m *Matcher) namesNoCall() bool {
	return m.grpc && m.paths.all() && len(m.conditions) == 0 && m.taskID == ""
}

// fitsHead reports whether the protocol, the path and the method of a request fit m. If m is for messages, it reports
// whether m may take some of the messages inside the request.
func (m *Matcher) fitsHead(c *Candidate) bool {
	if m.Messages() {
		return m.picksStream(c)
	}
	return m.grpc == c.GRPC && !m.namesNoCall() && m.paths.Fit(c.Path) && m.hasMethod(c.Method)
}

func (m *Matcher) hasMethod(method []byte) bool {
	return slices.ContainsFunc(m.methods, func(name string) bool { return name == string(method) })
}

// String says in a phrase which requests fit.
func (m *Matcher) String() string {
	text := strings.Join(m.methods, ", ") + " " + m.paths.String()
	switch {
	case m.namesNoCall():
		return "no call until `match` or --path names one"
	case m.Messages():
		text = m.describeMessages()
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
