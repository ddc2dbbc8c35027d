package match

import (
	"bytes"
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

// jsonValue returns the value at a path in the payload, or nil.
func (c *Candidate) jsonValue(path fieldPath) []byte {
	if value, known := c.values[path.name]; known {
		return value
	}
	// Only an object has members, so any other payload is not worth loading.
	start := trimJSON(c.Source.Prefix(1 << 10))
	if len(start) > 0 && start[0] != '{' {
		return nil
	}
	document, ok := c.Source.Whole()
	if !ok {
		return c.scan(path)
	}
	value := lookUp(document, path)
	c.remember(path.name, value)
	return value
}

// lookUp returns the value at a path in a document that is in memory. It is faster than a pass.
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

// scalarText returns a copy of a string, a number or a boolean as text, and nil for any other value.
func scalarText(value gjson.Result) []byte {
	if value.Type == gjson.Null || value.Type == gjson.JSON {
		return nil
	}
	return append([]byte{}, value.String()...)
}

// jsonDocument reads a whole payload as JSON.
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
			continue
		case '"':
			name = p.jsonString(name[:0], longValue)
			child := parent.children[step{key: gjson.ParseBytes(name).Str}]
			if p.nextByte() != ':' || !p.jsonMember(child) {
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
	keep := 0 // how many bytes of the value to keep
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
		text = p.jsonLiteral(b, keep)
	}
	if keep > 0 {
		p.record(n, scalarText(gjson.ParseBytes(text)))
	}
	return true
}

// jsonLiteral reads a number, true, false or null, whose first byte has been read. It returns up to keep bytes of it.
func (p *pass) jsonLiteral(first byte, keep int) (text []byte) {
	b := first
	for b > ' ' && b != ',' && b != '}' {
		if len(text) < keep {
			text = append(text, b)
		}
		b, _ = p.in.ReadByte() // zero at the end of the payload
	}
	_ = p.in.UnreadByte() // this fails only at the end of the payload
	return text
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

// readUpTo reads the buffered bytes that come before the first byte that is in stops. The result is valid until the next read.
func (p *pass) readUpTo(stops string) []byte {
	ahead, _ := p.in.Peek(p.in.Buffered())
	if i := bytes.IndexAny(ahead, stops); i >= 0 {
		ahead = ahead[:i]
	}
	_, _ = p.in.Discard(len(ahead))
	return ahead
}
