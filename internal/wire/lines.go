package wire

import (
	"bytes"
	"iter"
	"slices"
	"strconv"
)

var crlf = []byte("\r\n")

// Lines is a head as text: a first line and header fields, each ending in CRLF.
type Lines []byte

// equalFold reports whether name is want in any letter case.
func equalFold(name []byte, want string) bool {
	return len(name) == len(want) && bytes.EqualFold(name, []byte(want))
}

// Request returns the method and target of a request's first line.
func (l Lines) Request() (method, target []byte) {
	method, rest, _ := bytes.Cut(l, []byte(" "))
	target, _, _ = bytes.Cut(rest, []byte(" "))
	return method, target
}

// WithTarget returns a copy of a request's lines that has another target.
func (l Lines) WithTarget(target []byte) Lines {
	method, old := l.Request()
	start := len(method) + 1
	return slices.Concat(l[:start], target, l[start+len(old):])
}

// OriginForm returns a request's target without the scheme and host that its absolute form has.
func OriginForm(target []byte) []byte {
	if bytes.HasPrefix(target, []byte("/")) {
		return target
	}
	scheme, rest, absolute := bytes.Cut(target, []byte("://"))
	if !absolute || bytes.ContainsAny(scheme, "/?") {
		return target
	}
	switch end := bytes.IndexAny(rest, "/?"); {
	case end < 0:
		return []byte("/")
	case rest[end] == '?':
		return append([]byte("/"), rest[end:]...)
	default:
		return rest[end:]
	}
}

// Fields yields the name and value of each field.
func (l Lines) Fields() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(l[bytes.IndexByte(l, '\n')+1:]) {
			colon := bytes.IndexByte(line, ':')
			if !yield(line[:colon], bytes.TrimSpace(line[colon+1:])) {
				return
			}
		}
	}
}

// Get returns the value of the first field called name, in any letter case, or nil if there is none.
func (l Lines) Get(name string) []byte {
	for rest := l; len(rest) > 0; {
		rest = rest[bytes.IndexByte(rest, '\n')+1:]
		if rest.startsWith(name) {
			value := rest[len(name)+1 : bytes.IndexByte(rest, '\n')]
			if trimmed := bytes.TrimSpace(value); trimmed != nil {
				return trimmed
			}
			return value[:0] // an empty value is not nil
		}
	}
	return nil
}

// startsWith reports whether l begins with a field called name.
func (l Lines) startsWith(name string) bool {
	return len(l) > len(name) && l[len(name)] == ':' && equalFold(l[:len(name)], name)
}

// Without removes the fields called name. It changes the memory of l.
func (l Lines) Without(name string) Lines {
	if l.Get(name) == nil {
		return l
	}
	kept := l[:0]
	for line := range bytes.Lines(l) {
		if len(kept) == 0 || !Lines(line).startsWith(name) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// Add appends a field. The value must be free of line breaks.
func (l Lines) Add(name, value string) Lines {
	return append(append(append(append(l, name...), ": "...), value...), crlf...)
}

// AddLength appends Content-Length.
func (l Lines) AddLength(n int64) Lines {
	return append(strconv.AppendInt(append(l, "Content-Length: "...), n, 10), crlf...)
}

// AddUpgrade appends the fields that ask for, or agree to, another protocol.
func (l Lines) AddUpgrade(protocol []byte) Lines {
	return l.Add("Connection", "Upgrade").Add("Upgrade", string(protocol))
}

// End appends the empty line that ends a head.
func (l Lines) End() []byte { return append(l, crlf...) }
