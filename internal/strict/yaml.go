package strict

import (
	"errors"
	"strings"
	"sync"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
)

const quoteHint = `put quotes round text that holds any of , : ? # * [ ] { }`

// parsing lets one document at a time have the memory of the YAML library's tokens and trees.
var parsing sync.Mutex

func parseYAML(text string, limit int) (root *node, err error) {
	if err := checkBeforeLexing(text, limit); err != nil {
		return nil, err
	}
	parsing.Lock()
	defer parsing.Unlock()
	defer func() {
		if recover() != nil { // the parser follows nil tokens on some malformed input
			root, err = nil, errors.New("this is not valid YAML")
		}
	}()
	tokens, err := prepareTokens(lexer.Tokenize(spaceForTabs(text)))
	if err != nil || len(tokens) == 0 {
		return &node{kind: null}, err
	}
	// Duplicates are left to assign, which also knows that "id" and "ID" are one key.
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		return nil, errorOnLine(syntax.GetToken().Position.Line,
			"not valid YAML: %s (check the indentation, and %s)", syntax.GetMessage(), quoteHint)
	}
	if err != nil {
		return nil, err
	}
	r := yamlReader{anchors: map[string]anchor{}, maxAliased: limit * aliasBytesPerItem}
	return r.value(file.Docs[0].Body)
}

// spaceForTabs replaces the tabs that do not indent, since the lexer would read 1<tab>0 as 10.
func spaceForTabs(text string) string {
	var spaced strings.Builder
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t")
		if content != "\n" {
			spaced.WriteString(line[:len(line)-len(content)])
		}
		spaced.WriteString(strings.ReplaceAll(content, "\t", " "))
	}
	return spaced.String()
}

// yamlReader builds nodes from the parser's tree. An alias shares its anchor's node.
type yamlReader struct {
	anchors map[string]anchor
	size    int // roughly the bytes read so far, with every alias written out
	aliased int // the part of size that aliases added

	maxAliased int
}

// An anchor is a node that aliases may refer to, with the size that each alias adds.
type anchor struct {
	node *node
	size int
}

func (r *yamlReader) value(from ast.Node) (*node, error) {
	const bytesPerValue = 16
	r.size += bytesPerValue
	n := &node{kind: scalar, line: lineOf(from)}
	switch from := from.(type) {
	case *ast.AnchorNode:
		return r.anchor(from)
	case *ast.AliasNode:
		return r.alias(from)
	case *ast.MappingNode:
		return r.mapping(from)
	case *ast.SequenceNode:
		n.kind = list
		for _, value := range from.Values {
			item, err := r.value(value)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
	case *ast.NullNode:
		n.kind = null
	case *ast.LiteralNode:
		n.text = from.Value.Value
	case ast.ScalarNode:
		n.text = from.GetToken().Value
	default:
		return nil, errorOnLine(n.line, "not valid YAML: unexpected %s", from.Type().YAMLName())
	}
	r.size += len(n.text)
	return n, nil
}

func (r *yamlReader) anchor(from *ast.AnchorNode) (*node, error) {
	before := r.size
	n, err := r.value(from.Value)
	r.anchors[from.Name.GetToken().Value] = anchor{node: n, size: r.size - before}
	return n, err
}

func (r *yamlReader) alias(from *ast.AliasNode) (*node, error) {
	name := from.Value.GetToken().Value
	a, ok := r.anchors[name]
	if !ok {
		return nil, errorOnLine(lineOf(from), "*%s names no anchor above it (%s)", clip(name), quoteHint)
	}
	r.size += a.size
	r.aliased += a.size
	if r.aliased > r.maxAliased {
		return nil, errorOnLine(lineOf(from), "aliases expand to more than the limit of %d bytes", r.maxAliased)
	}
	return a.node, nil
}

func (r *yamlReader) mapping(from *ast.MappingNode) (*node, error) {
	n := &node{kind: mapping, line: lineOf(from)}
	var merged []*node
	for _, pair := range from.Values {
		key, err := r.value(pair.Key)
		if err != nil {
			return nil, err
		}
		value, err := r.value(pair.Value)
		switch {
		case err != nil:
			return nil, err
		case pair.Key.IsMergeKey():
			merged = append(merged, value.asList()...)
		case key.kind != scalar:
			return nil, errorOnLine(key.line, "a key must be text, not %v", key)
		default:
			n.entries = append(n.entries, entry{key: key.text, line: key.line, value: value})
		}
	}
	return n, n.merge(merged)
}

// merge does what YAML's << key asks: n gains those entries of the others that it lacks.
func (n *node) merge(others []*node) error {
	if len(others) == 0 {
		return nil
	}
	have := map[string]bool{}
	for _, e := range n.entries {
		have[strings.ToLower(e.key)] = true
	}
	for _, other := range others {
		if other.kind != mapping {
			return At("<<", mismatch(other, "keys and values"))
		}
		for _, e := range other.entries {
			if key := strings.ToLower(e.key); !have[key] {
				have[key] = true
				n.entries = append(n.entries, e)
			}
		}
		if len(n.entries) > maxKeys {
			return &Error{Line: n.line, Err: errTooManyKeys}
		}
	}
	return nil
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }
