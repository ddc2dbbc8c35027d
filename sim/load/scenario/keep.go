package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A keepSpec says where in an answer a value is. It gives one place.
type keepSpec struct {
	JSON   string `json:"json"`
	Header string `json:"header"`
	Cookie string `json:"cookie"`
	Regex  string `json:"regex"`
}

// A keeper takes one value from an answer.
type keeper struct {
	// index is the value's place among the kept ones.
	index int
	// missing is the error if the answer lacks the value.
	missing error
	find    func(*reading) (value string, found bool, _ error)
}

var keptName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

func (c *compiler) compileKeeps(specs map[string]keepSpec, step *Step) error {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		k, err := specs[name].compile(step.Target)
		if !keptName.MatchString(name) {
			err = errors.New("a name may have only letters, digits and underscores, so that a template can spell it")
		}
		if err != nil {
			return strict.At("keep", strict.At(name, err))
		}
		if !slices.Contains(c.Kept, name) {
			c.Kept = append(c.Kept, name)
		}
		k.index = slices.Index(c.Kept, name)
		step.keepers = append(step.keepers, k)
	}
	return nil
}

func (s keepSpec) compile(t *target.Target) (k keeper, _ error) {
	var place string
	hasHead := t.Protocol == target.HTTP || t.Protocol == target.GRPC
	switch {
	case len(slices.DeleteFunc([]string{s.JSON, s.Header, s.Cookie, s.Regex}, func(given string) bool { return given == "" })) != 1:
		return k, errors.New("give one of json, header, cookie and regex, as in {json: version}")
	case t.Protocol == target.MQTT:
		return k, errors.New("a broker's acknowledgement has nothing to keep")
	case !hasHead && (s.Header != "" || s.Cookie != ""):
		return k, fmt.Errorf("a message in %s has no headers", t.Protocol)
	case s.Header != "":
		place, k.find = "header "+s.Header, findHeader(s.Header)
	case s.Cookie != "":
		place, k.find = "cookie "+s.Cookie, findCookie(s.Cookie)
	case s.Regex != "":
		pattern, err := regexp.Compile(s.Regex)
		if err != nil {
			return k, strict.At("regex", err)
		}
		place, k.find = "match of "+s.Regex, findMatch(pattern)
	default:
		path, err := jsonPath(s.JSON, t)
		if err != nil {
			return k, strict.At("json", err)
		}
		place, k.find = "JSON field "+s.JSON, findJSON(path)
	}
	k.missing = fmt.Errorf("the answer has no %s to keep", place)
	return k, nil
}

// brackets turn the indexes of a path such as items[0].id into gjson's.
var brackets = strings.NewReplacer("[", ".", "]", "")

func jsonPath(written string, t *target.Target) (string, error) {
	path := strings.TrimPrefix(brackets.Replace(strings.TrimPrefix(written, "$")), ".")
	if t.Protocol == target.GRPC {
		return t.Method.AnswerPath(path)
	}
	return path, nil
}

func findJSON(path string) func(*reading) (string, bool, error) {
	return func(r *reading) (string, bool, error) {
		body, err := r.body()
		value := gjson.GetBytes(body, path)
		if value.Type == gjson.String {
			return value.Str, true, err
		}
		return value.Raw, value.Type != gjson.Null, err
	}
}

func findHeader(name string) func(*reading) (string, bool, error) {
	return func(r *reading) (string, bool, error) {
		value := r.answer.Head.Get(name)
		return string(value), value != nil, nil
	}
}

func findCookie(name string) func(*reading) (string, bool, error) {
	return func(r *reading) (string, bool, error) {
		for header, value := range r.answer.Head.Fields() {
			if !bytes.EqualFold(header, []byte("Set-Cookie")) {
				continue
			}
			if cookie, err := http.ParseSetCookie(string(value)); err == nil && cookie.Name == name {
				return cookie.Value, true, nil
			}
		}
		return "", false, nil
	}
}

// findMatch takes the pattern's first group or, if it has none, the whole match.
func findMatch(pattern *regexp.Regexp) func(*reading) (string, bool, error) {
	return func(r *reading) (string, bool, error) {
		body, err := r.body()
		match := pattern.FindSubmatch(body)
		if match == nil {
			return "", false, err
		}
		return string(match[min(1, len(match)-1)]), true, err
	}
}

func (s *Step) keep(r *reading, v *template.Visit) error {
	for _, k := range s.keepers {
		value, found, err := k.find(r)
		if err != nil {
			return err
		}
		if !found {
			return k.missing
		}
		v.Kept[k.index] = value
	}
	return nil
}
