package replay

import (
	"bytes"
	"encoding/binary"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/simdc/deviceflow/sim/load/template"
)

// deviceHeader names the device in a HAR file, as it does by default at the proxy.
const deviceHeader = "X-Device-Id"

// A renamer finds the places in a request where the recorded device gave its name, so that the replaying one can give its own.
// A place is a whole value: of a header, a part of the path, the query, a form, JSON or protobuf.
type renamer struct {
	// name is empty if nothing is to be replaced.
	name string
	// places counts those found so far.
	places int
	// literals belongs to the whole file.
	literals literals
}

// literals has texts that never change. Most values of headers come again and again, and so take memory only once.
type literals map[string]*template.Text

func (known literals) of(value string) *template.Text {
	text := known[value]
	if text == nil {
		text = template.Literal([]byte(value))
		if len(known) < maxShared {
			known[value] = text
		}
	}
	return text
}

// idKey fits the key of a value that says who is calling.
var idKey = regexp.MustCompile(`(?i)device|client|node|site|sender|worker|name|(^|[^a-z])c?id$`)

// isName reports whether a value under a key is the device's name. A short name, such as 7, may as well be a round or a count,
// so it needs a key that says so.
func (n *renamer) isName(key, value string) bool {
	const distinctive = 4 // characters
	return n.name != "" && value == n.name && (len(n.name) >= distinctive || idKey.MatchString(key))
}

func (n *renamer) header(key, value string) *template.Text {
	switch {
	case n.isName(key, value):
		n.places++
		return template.AroundDevice([][]byte{nil, nil}, template.Plain)
	case n.name != "" && strings.EqualFold(key, "Idempotency-Key"): // The service would take all copies for one request.
		return template.AroundDevice([][]byte{[]byte(value + "-"), nil}, template.Plain)
	default:
		return n.literals.of(value)
	}
}

func (n *renamer) target(target string) *template.Text {
	text := []byte(target)
	if n.name == "" {
		return template.Literal(text)
	}
	path, _, _ := strings.Cut(target, "?")
	var spans [][2]int
	key, start := "", 0 // Each part is the key of the next.
	for part := range strings.SplitSeq(path, "/") {
		if value, _ := url.PathUnescape(part); n.isName(key, value) {
			spans = append(spans, [2]int{start, start + len(part)})
		}
		key, start = part, start+len(part)+1
	}
	return n.around(text, append(spans, n.inForm(text, len(path))...), template.URL)
}

// inForm returns the places in the query or form that begins at start.
func (n *renamer) inForm(text []byte, start int) (spans [][2]int) {
	for field := range bytes.SplitSeq(text[start:], []byte("&")) {
		end := start + len(field)
		key, escaped, _ := bytes.Cut(field, []byte("="))
		key = key[bytes.LastIndexByte(key, '?')+1:]
		if value, _ := url.QueryUnescape(string(escaped)); n.isName(string(key), value) {
			spans = append(spans, [2]int{end - len(escaped), end})
		}
		start = end + 1
	}
	return spans
}

func (n *renamer) body(body []byte) *template.Text {
	if len(body) == 0 {
		return n.literals.of("")
	}
	if n.name == "" || !utf8.Valid(body) {
		return template.Literal(body)
	}
	if start := bytes.TrimSpace(body); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return n.around(body, n.inForm(body, 0), template.URL)
	}
	return n.around(body, n.inJSON(body), template.JSON)
}

// inJSON returns the places in a JSON text. It looks only around each occurrence of the name, since the text may be a whole model.
func (n *renamer) inJSON(text []byte) (spans [][2]int) {
	if strings.ContainsAny(n.name, `"\`) { // JSON would spell the name otherwise.
		return nil
	}
	name, mayBeNumber := []byte(n.name), isNumber(n.name)
	for start := 0; ; start++ {
		distance := bytes.Index(text[start:], name)
		if distance < 0 {
			return spans
		}
		start += distance
		before, after := text[:start], text[start+len(name):]
		before, opens := bytes.CutSuffix(before, quote)
		isString := opens && bytes.HasPrefix(after, quote)
		if !isString && (opens || !mayBeNumber || !endsMember(after)) {
			continue
		}
		if key, ok := lastKey(before); ok && n.isName(string(key), n.name) {
			spans = append(spans, [2]int{start, start + len(name)})
			start += len(name)
		}
	}
}

const (
	digits    = "0123456789"
	jsonSpace = " \t\r\n"
)

var quote = []byte(`"`)

func isNumber(text string) bool { return text != "" && strings.Trim(text, digits) == "" }

// endsMember reports whether JSON text begins with what follows the value of a member.
func endsMember(text []byte) bool {
	text = bytes.TrimLeft(text, jsonSpace)
	return len(text) > 0 && (text[0] == ',' || text[0] == '}')
}

// lastKey returns the key with which JSON text ends, if a colon follows that, and it has no escape.
func lastKey(text []byte) (key []byte, ok bool) {
	text, hasColon := bytes.CutSuffix(bytes.TrimRight(text, jsonSpace), []byte(":"))
	text, isQuoted := bytes.CutSuffix(bytes.TrimRight(text, jsonSpace), quote)
	if !hasColon || !isQuoted {
		return nil, false
	}
	opening := bytes.LastIndexAny(text, `"\`)
	return text[opening+1:], opening >= 0 && text[opening] == '"'
}

// around returns a text that has the replaying device's name in each of some spans, which are in order.
func (n *renamer) around(text []byte, spans [][2]int, in template.Context) *template.Text {
	var pieces [][]byte
	end := 0
	for _, span := range spans {
		pieces, end = append(pieces, text[end:span[0]]), span[1]
	}
	n.places += len(spans)
	return template.AroundDevice(append(pieces, text[end:]), in)
}

// frames returns the function that renames the device in a gRPC call's messages, or nil if they do not have its name.
func (n *renamer) frames(body []byte) func(dst, body []byte, device string) []byte {
	name := n.name
	if name == "" || bytes.Equal(body, renameInFrames(nil, body, name, name+"2")) {
		return nil
	}
	n.places++
	return func(dst, body []byte, device string) []byte { return renameInFrames(dst, body, name, device) }
}

// renameInFrames leaves a compressed or incomplete message as it is.
func renameInFrames(dst, frames []byte, old, name string) []byte {
	const prefix = 5 // a flag for compression, and the length
	for len(frames) >= prefix && frames[0] == 0 {
		end := prefix + int64(binary.BigEndian.Uint32(frames[1:]))
		if end > int64(len(frames)) {
			break
		}
		start := len(dst) + prefix
		dst = renameInMessage(append(dst, frames[:prefix]...), frames[prefix:end], old, name, maxProtoDepth)
		binary.BigEndian.PutUint32(dst[start-prefix+1:], uint32(len(dst)-start))
		frames = frames[end:]
	}
	return append(dst, frames...)
}

// maxProtoDepth is how many messages deep a name is looked for.
const maxProtoDepth = 4

// renameInMessage appends a message in which each string that is old has become name. Bytes that are no message stay as they are.
func renameInMessage(dst, message []byte, old, name string, depth int) []byte {
	start := len(dst)
	for rest := message; len(rest) > 0; {
		_, kind, size := protowire.ConsumeField(rest)
		if size < 0 {
			return append(dst[:start], message...)
		}
		field := rest[:size]
		rest = rest[size:]
		_, _, tagSize := protowire.ConsumeTag(field)
		value, _ := protowire.ConsumeBytes(field[tagSize:])
		switch {
		case kind == protowire.BytesType && string(value) == old:
			dst = protowire.AppendString(append(dst, field[:tagSize]...), name)
		case kind == protowire.BytesType && depth > 1 && bytes.Contains(value, []byte(old)):
			dst = protowire.AppendBytes(append(dst, field[:tagSize]...), renameInMessage(nil, value, old, name, depth-1))
		default:
			dst = append(dst, field...)
		}
	}
	return dst
}
