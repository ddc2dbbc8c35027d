package strict

import (
	"fmt"
	"strings"

	"github.com/goccy/go-yaml/token"
)

// prepareTokens readies tokens for the YAML parser, whose time grows with the square of the depth, of a
// mapping's keys, of their length and of the values left empty. It limits the first three, and spells
// out each empty value as null.
func prepareTokens(tokens token.Tokens) (token.Tokens, error) {
	tokens, err := onlyDocument(tokens)
	if err != nil {
		return nil, err
	}
	var n nesting
	kept := make(token.Tokens, 0, len(tokens))
	for i := 0; i < len(tokens); i++ {
		tk := tokens[i]
		if n.top().opener == token.SequenceStartType && splitAtColon(tokens[i:]) {
			text := tk.Value + ":" + tokens[i+2].Value
			tk = token.String(text, text, tk.Position)
			i += 2
		}
		if len(kept) > 0 && n.leavesEmpty(kept, tk) {
			at := *kept[len(kept)-1].Position
			at.Column += 2
			kept = append(kept, token.New("null", " null", &at))
		}
		if err := n.step(kept, tk); err != nil {
			return nil, &Error{Line: tk.Position.Line, Err: err}
		}
		kept = append(kept, tk)
	}
	return kept, nil
}

// onlyDocument returns the tokens of a file's one document, without comments, directives or markers.
func onlyDocument(tokens token.Tokens) (token.Tokens, error) {
	var (
		body          = tokens[:0]
		ended         bool // a marker has ended the document
		directiveLine int
	)
	for _, tk := range tokens {
		line := tk.Position.Line
		isVersionDirective := tk.Type == token.DirectiveType && tk.NextType() == token.StringType && tk.Next.Value == "YAML"
		if isVersionDirective && len(body) == 0 {
			directiveLine = line
		}
		if tk.Type == token.CommentType || line == directiveLine {
			continue
		}
		switch {
		case tk.Type == token.DocumentHeaderType, tk.Type == token.DocumentEndType:
			ended = len(body) > 0
		case ended:
			return nil, errorOnLine(line, "a second YAML document starts here; a file holds one")
		default:
			body = append(body, tk)
		}
	}
	return body, nil
}

// splitAtColon reports whether tokens begin with one value that the lexer cut in three, as it does with
// the time in {at: [09:30]}. In YAML, a colon ends a key only when a space follows.
func splitAtColon(tokens token.Tokens) bool {
	return len(tokens) > 2 && tokens[1].Type == token.MappingValueType &&
		tokens[0].Indicator == token.NotIndicator && tokens[2].Indicator == token.NotIndicator &&
		strings.HasPrefix(tokens[2].Origin, tokens[2].Value)
}

// nesting is the stack of collections that are open at a token.
type nesting []level

// A level is one open collection.
type level struct {
	opener token.Type // [ or { in flow style; - or : in block style
	column int        // of a block's dashes or keys
	keys   int
	commas int
	path   int // bytes in the latest key and the keys above it
}

// inFlowStyle reports whether the collection is written in brackets or braces.
func (l level) inFlowStyle() bool {
	return l.opener == token.SequenceStartType || l.opener == token.MappingStartType
}

// top returns the innermost level, or a throwaway outside any.
func (n nesting) top() *level {
	if len(n) == 0 {
		return &level{}
	}
	return &n[len(n)-1]
}

// leavesEmpty reports whether next ends a key or a dash that has had no value.
func (n nesting) leavesEmpty(before token.Tokens, next *token.Token) bool {
	last := len(before) - 1
	if last >= 2 && before[last-1].Type == token.AnchorType {
		last -= 2
	}
	opener, top := before[last], n.top()
	switch {
	case opener.Type != token.MappingValueType && opener.Type != token.SequenceEntryType:
		return false
	case top.inFlowStyle():
		return next.Type == token.CollectEntryType || next.Type == token.MappingEndType || next.Type == token.SequenceEndType
	case opener.Type == token.MappingValueType && next.Type == token.SequenceEntryType:
		return next.Position.Column < top.column // a key's list may stand level with it
	}
	return next.Position.Line > opener.Position.Line && next.Position.Column <= top.column
}

// step follows the nesting through one more token, and checks the limits. before has the tokens so far.
func (n *nesting) step(before token.Tokens, tk *token.Token) error {
	last, top := tk, n.top()
	if len(before) > 0 {
		last = before[len(before)-1]
	}
	switch tk.Type {
	case token.TagType, token.MappingKeyType, token.DirectiveType:
		return fmt.Errorf("YAML's %q has no use here; %s", clip(tk.Value), quoteHint)
	case token.SequenceStartType, token.MappingStartType:
		*n = append(*n, level{opener: tk.Type, path: top.path})
	case token.SequenceEntryType:
		n.enterBlock(tk.Type, tk.Position.Column)
	case token.MappingValueType:
		if !top.inFlowStyle() {
			n.enterBlock(tk.Type, last.Position.Column)
		}
		if err := n.addKey(last.Value); err != nil {
			return err
		}
	case token.CollectEntryType, token.SequenceEndType, token.MappingEndType:
		top.commas++
		endsAnItem := last.Type != token.CollectEntryType && last.Type != token.MappingStartType
		if top.opener == token.MappingStartType && endsAnItem && top.keys < top.commas {
			return fmt.Errorf("%q is not a `key: value` pair; %s", clip(last.Value), quoteHint)
		}
		if tk.Type != token.CollectEntryType && top.inFlowStyle() {
			*n = (*n)[:len(*n)-1]
		}
	}
	if len(*n) > maxDepth {
		return errTooDeep
	}
	return nil
}

// enterBlock closes the blocks that a dash or key in this column ends, and opens its own if need be.
func (n *nesting) enterBlock(opener token.Type, column int) {
	for len(*n) > 0 {
		top := n.top()
		if top.column == column && top.opener == opener {
			return
		}
		if top.column < column || top.column == column && opener == token.SequenceEntryType {
			break
		}
		*n = (*n)[:len(*n)-1]
	}
	*n = append(*n, level{opener: opener, column: column, path: n.top().path})
}

// addKey counts a key of the innermost mapping, and checks the limits on keys.
func (n nesting) addKey(key string) error {
	top := n.top()
	top.keys++
	top.path = n[:len(n)-1].top().path + len(key)
	switch {
	case top.keys > maxKeys:
		return errTooManyKeys
	case top.path > maxPath:
		return errLongKey
	}
	return nil
}
