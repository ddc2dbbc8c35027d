package match

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"
)

// A topicFilter is an MQTT topic filter, split into its levels. The level + fits any one level, and a last level # fits
// any number of them. A nil filter sets no condition.
type topicFilter []string

func compileTopic(text string) (topicFilter, error) {
	if text == "" {
		return nil, nil
	}
	if text != strings.TrimSpace(text) {
		return nil, errors.New("begins or ends with a space; remove it or, if the topic really has one, write + for that level")
	}
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return nil, errors.New("must be UTF-8 text without a null character")
	}
	if strings.HasPrefix(text, "$share/") {
		return nil, errors.New("is compared with the topics that devices publish to; leave out $share and the group's name")
	}
	levels := strings.Split(text, "/")
	for i, level := range levels {
		switch {
		case level == "*":
			return nil, errors.New("has no wildcard *; write + for one level, or # for all the rest, as in fleet/+/update")
		case level == "#" && i < len(levels)-1:
			return nil, errors.New("can have # only as its last level, as in fleet/#")
		case len(level) > 1 && strings.ContainsAny(level, "+#"):
			return nil, errors.New("can have + and # only as whole levels, as in fleet/+/update")
		}
	}
	return levels, nil
}

func isWildcard(level string) bool { return level == "+" || level == "#" }

// fits compares as a broker does, so a wildcard in the first level does not fit a topic that begins with $.
func (f topicFilter) fits(topic []byte) bool {
	if f == nil {
		return true
	}
	if len(topic) == 0 || topic[0] == '$' && isWildcard(f[0]) {
		return false
	}
	more := true
	for _, wanted := range f {
		if wanted == "#" {
			return true
		}
		if !more {
			return false
		}
		var level []byte
		level, topic, more = bytes.Cut(topic, []byte("/"))
		if wanted != "+" && wanted != string(level) {
			return false
		}
	}
	return !more
}

// covers reports whether f fits all that other fits.
func (f topicFilter) covers(other topicFilter) bool {
	if f == nil || other == nil {
		return f == nil
	}
	if isWildcard(f[0]) && strings.HasPrefix(other[0], "$") {
		return false
	}
	for i, level := range f {
		switch {
		case level == "#":
			return true
		case i == len(other) || other[i] == "#":
			return false
		case level != "+" && level != other[i]:
			return false
		}
	}
	return len(f) == len(other)
}

func (f topicFilter) String() string { return strings.Join(f, "/") }
