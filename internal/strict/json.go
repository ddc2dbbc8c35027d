package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	opensCollection = regexp.MustCompile(`^\s*[{[]`)
	opensJSONObject = regexp.MustCompile(`^\s*\{\s*"`)
)

// meantAsJSON reports whether a document's author took it for JSON, to judge by its name or else by its first key.
func meantAsJSON(name string, data []byte, validYAML bool) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json":
		return !validYAML || opensCollection.Match(data)
	case ".yaml", ".yml":
		return false
	default:
		return opensJSONObject.Match(data)
	}
}

// CheckJSON returns an *Error with the line of the first fault in JSON's syntax, or nil if data has none.
func CheckJSON(data []byte) error {
	fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage)))
	if !ok {
		return nil
	}
	before := data[:max(fault.Offset-1, 0)] // The offset counts the byte at fault, which may be a line feed.
	return errorOnLine(1+bytes.Count(before, []byte("\n")), "not valid JSON: %v", fault)
}

// jsonReader builds nodes from valid JSON. The YAML parser would do for most of it, but JSON has its
// own rules for tabs and escapes, and what encoding/json wrote must come back unchanged.
type jsonReader struct {
	decoder *json.Decoder
	data    []byte
	offset  int64 // the end of the last token
	line    int   // the line at offset
	values  int   // read so far, with the keys
	limit   int   // on values
}

func parseJSON(data []byte, limit int) (*node, error) {
	r := &jsonReader{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1, limit: limit}
	r.decoder.UseNumber()
	return r.value(0)
}

// token reads the next token, and keeps count of the lines.
func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	end := r.decoder.InputOffset()
	r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
	r.offset = end
	return token, err
}

func (r *jsonReader) value(depth int) (*node, error) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	r.values++
	if r.values > r.limit {
		return nil, errorOnLine(r.line, "more keys and values than the limit of %d", r.limit)
	}
	switch token {
	case nil:
		return &node{kind: null, line: r.line}, nil
	case json.Delim('['):
		return r.collection(list, depth+1)
	case json.Delim('{'):
		return r.collection(mapping, depth+1)
	}
	return &node{kind: scalar, line: r.line, text: fmt.Sprint(token)}, nil
}

// collection reads a list or a mapping, whose opening bracket has been read.
func (r *jsonReader) collection(k kind, depth int) (*node, error) {
	if depth > maxDepth {
		return nil, &Error{Line: r.line, Err: errTooDeep}
	}
	n := &node{kind: k, line: r.line}
	for r.decoder.More() {
		first, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		if k == list {
			n.items = append(n.items, first)
			continue
		}
		switch {
		case len(n.entries) == maxKeys:
			return nil, &Error{Line: first.line, Err: errTooManyKeys}
		case len(first.text) > maxPath:
			return nil, &Error{Line: first.line, Err: errLongKey}
		}
		value, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		n.entries = append(n.entries, entry{key: first.text, line: first.line, value: value})
	}
	_, err := r.token() // the closing bracket
	return n, err
}
