package sorter

import (
	"bytes"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

const byteOrderMark = "\uFEFF"

// jsonPath returns the path through some members, as in meta.id.
func jsonPath(members string) fieldPath {
	path := fieldPath{format: jsonFormat, name: "JSON " + members}
	for member := range strings.SplitSeq(members, ".") {
		path.steps = append(path.steps, step{key: member})
	}
	return path
}

// jsonValue returns the value at a path in the body, or nil.
func (r *request) jsonValue(path fieldPath) []byte {
	if value, known := r.search.values[path.name]; known {
		return value
	}
	if r.grpc() || r.encoding() != "" {
		return r.scan(path)
	}
	if r.body.load(max(r.body.loaded, 1<<10)) != nil {
		return nil
	}
	// Only an object is worth loading.
	start, _ := io.ReadAll(io.LimitReader(r.body.peek(), 1<<10))
	if start = trimJSON(start); len(start) > 0 && start[0] != '{' || r.body.loadInline() != nil {
		return nil
	}
	if !r.body.inlined() {
		return r.scan(path)
	}
	value := lookUp(r.body.inline, path)
	r.search.set(path.name, value)
	return value
}

// lookUp is faster than a pass, for a document that is in memory.
func lookUp(document []byte, path fieldPath) []byte {
	found := gjson.ParseBytes(trimJSON(document))
	for _, s := range path.steps {
		if !found.IsObject() {
			return nil
		}
		found = found.Get(gjson.Escape(s.key))
	}
	return scalarText(found)
}

func trimJSON(text []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(text, []byte(byteOrderMark)), " \t\r\n")
}

func scalarText(value gjson.Result) []byte {
	if value.Type == gjson.Null || value.Type == gjson.JSON {
		return nil
	}
	return append([]byte{}, value.String()...)
}

func (p *pass) jsonDocument() {
	if start, _ := p.in.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = p.in.Discard(len(start))
	}
	if p.nextByte() == '{' {
		p.jsonObject(&p.fields.root)
	}
}

// nextByte returns the next byte that is not white space, or zero at the end.
func (p *pass) nextByte() byte {
	for {
		if b, err := p.in.ReadByte(); err != nil || b > ' ' {
			return b
		}
	}
}

// jsonObject reads what follows an opening brace, and reports whether the pass should go on.
func (p *pass) jsonObject(parent *fieldNode) bool {
	var name []byte
	for !p.done() {
		switch p.nextByte() {
		case '}':
			return true
		case ',':
		case '"':
			name = p.jsonString(name[:0], longValue)
			if p.nextByte() != ':' || !p.jsonMember(parent.children[step{key: gjson.ParseBytes(name).Str}]) {
				return false
			}
		default:
			return false
		}
	}
	return false
}

// jsonMember reads the value of a member, and reports whether the pass should go on. The node is nil
// if no path leads there.
func (p *pass) jsonMember(n *fieldNode) bool {
	var text []byte
	keep := 0
	if p.wants(n) {
		keep = longValue
	}
	switch b := p.nextByte(); {
	case b == '{' && n != nil && n.children != nil:
		if !p.jsonObject(n) {
			return false
		}
	case b == '{' || b == '[':
		p.skipJSONContainer()
	case b == '"':
		text = p.jsonString(nil, keep)
	default:
		for ; b > ' ' && b != ',' && b != '}'; b, _ = p.in.ReadByte() {
			if len(text) < keep {
				text = append(text, b)
			}
		}
		_ = p.in.UnreadByte() // it fails only at the end
	}
	if keep > 0 {
		p.note(n, scalarText(gjson.ParseBytes(text)))
	}
	return true
}

// jsonString reads what follows an opening quote. Unless keep is zero, it appends the string to text,
// quoted, and cut between two escapes after about that many bytes.
func (p *pass) jsonString(text []byte, keep int) []byte {
	add := func(b ...byte) {
		if len(text) < keep {
			text = append(text, b...)
		}
	}
	add('"')
	for {
		plain := p.readUpTo(`"\`)
		add(plain[:min(len(plain), keep)]...)
		switch b, err := p.in.ReadByte(); {
		case err != nil:
			return nil
		case b == '"' && keep == 0:
			return nil
		case b == '"':
			return append(text, '"')
		case b == '\\':
			escaped, _ := p.in.ReadByte()
			add(b, escaped)
		default:
			add(b)
		}
	}
}

// skipJSONContainer reads what follows an opening brace or bracket.
func (p *pass) skipJSONContainer() {
	for depth := 1; depth > 0; {
		p.readUpTo(`"{}[]`)
		switch b, err := p.in.ReadByte(); {
		case err != nil:
			return
		case b == '"':
			p.jsonString(nil, 0)
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
	}
}

// readUpTo reads the buffered bytes that come before any of some others. They are valid until the next read.
func (p *pass) readUpTo(stops string) []byte {
	ahead, _ := p.in.Peek(p.in.Buffered())
	if i := bytes.IndexAny(ahead, stops); i >= 0 {
		ahead = ahead[:i]
	}
	_, _ = p.in.Discard(len(ahead))
	return ahead
}
