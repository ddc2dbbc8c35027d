// Package strict reads YAML and JSON into structs, refuses whatever it would have to guess at, and
// says where in the file a fault lies.
//
// Structs carry only json tags, so the same types serve files, the control API and storage.
package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Document remembers where each value of a decoded file stood.
type Document struct {
	name string
	root *node
}

// node is a value as it was typed: what a scalar means is up to the field that receives it.
type node struct {
	kind    kind
	line    int
	text    string  // of a scalar
	items   []*node // of a list
	entries []entry // of a mapping, in the file's order
}

// An entry is one key of a mapping, with its value.
type entry struct {
	key   string
	line  int
	value *node
}

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

// Decode reads data, which is YAML or JSON, into the value that into points at. Fields that data does
// not mention keep their values. Errors are of type *Error and begin with name.
func Decode(name string, data []byte, into any) (*Document, error) {
	return decode(name, data, into, maxItems)
}

// DecodeLarge is Decode with a higher limit, for a local file that may list thousands of flows or nodes.
// It is not for what comes over the network.
func DecodeLarge(name string, data []byte, into any) (*Document, error) {
	return decode(name, data, into, max(maxLargeItems, len(data)/bytesPerItem))
}

func decode(name string, data []byte, into any, limit int) (*Document, error) {
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return nil, fmt.Errorf("strict: Decode needs a pointer, not %T", into)
	}
	doc := &Document{name: name}
	data, err := normalise(data)
	if err == nil {
		err = doc.read(data, target.Elem(), limit)
	}
	if err != nil {
		return nil, doc.Locate(err)
	}
	return doc, nil
}

// read parses a document of at most limit items, and assigns it to target.
func (d *Document) read(data []byte, target reflect.Value, limit int) (err error) {
	isJSON := json.Valid(data)
	if isJSON {
		d.root, err = parseJSON(data, limit)
	} else {
		d.root, err = parseYAML(string(data), limit)
	}
	parsed := err == nil
	if parsed {
		err = assign(d.root, target)
	}
	// YAML forgives some slips in JSON, such as a trailing comma. What it makes of the others would only confuse.
	if err != nil && !isJSON && meantAsJSON(d.name, data, parsed) {
		return CheckJSON(data)
	}
	return err
}

// normalise returns text as UTF-8 with plain line feeds.
func normalise(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, errorOnLine(number, "this is not UTF-8 text")
		}
	}
	return data, nil
}

// Locate adds the file's name and a line to an error made with At. The line is that of the nearest
// enclosing place that the file mentions. Locate returns nil for a nil error, and a nil Document
// returns err as it is.
func (d *Document) Locate(err error) error {
	if err == nil || d == nil {
		return err
	}
	e := asError(err)
	e.File = d.name
	if inner, ok := errors.AsType[*Error](err); ok && e.Line == 0 && d.root != nil {
		e.Line = d.root.lineOf(inner.Path, d.root.line)
	}
	return e
}

// lineOf follows path down from n, which starts on the given line, as far as it leads.
func (n *node) lineOf(path string, line int) int {
	if rest, ok := strings.CutPrefix(path, "["); ok {
		digits, rest, _ := strings.Cut(rest, "]")
		i, err := strconv.Atoi(digits)
		switch {
		case err == nil && i >= 0 && i < len(n.items):
			return n.items[i].lineOf(rest, n.items[i].line)
		case digits == "0": // a lone value stands for a list of one
			return n.lineOf(rest, line)
		}
		return line
	}
	path = strings.TrimPrefix(path, ".")
	for _, e := range n.entries {
		if len(path) < len(e.key) || !strings.EqualFold(path[:len(e.key)], e.key) {
			continue
		}
		if rest := path[len(e.key):]; rest == "" || rest[0] == '.' || rest[0] == '[' {
			return e.value.lineOf(rest, e.line)
		}
	}
	return line
}

// String names the value in a message.
func (n *node) String() string {
	switch n.kind {
	case null:
		return "an empty value"
	case scalar:
		return strconv.Quote(clip(n.text))
	case list:
		return "a list"
	default:
		return "keys and values"
	}
}
