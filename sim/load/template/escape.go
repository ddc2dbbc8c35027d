package template

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	gotemplate "text/template"
	"text/template/parse"
)

// A Context is where a text stands. Names, cells and kept values are escaped to suit it, so that they stay text.
type Context int

const (
	// Plain escapes nothing.
	Plain Context = iota
	// URL is a path, a query or a form.
	URL
	// JSON escapes a value between quotes. Without quotes it may be a number or an object, and any other text becomes a string.
	JSON
	// XML is the text of an element, or an attribute's value between quotes.
	XML
)

// escape escapes a value that stands, in JSON, between quotes.
func (c Context) escape(text string) string {
	switch c {
	case URL:
		return escapeURL(text)
	case JSON:
		return escapeJSON(text)
	case XML:
		return html.EscapeString(text)
	default:
		return text
	}
}

// The names of the filters that Parse adds to a template.
const (
	escapeURLFilter  = "_url"
	escapeJSONFilter = "_json"
	escapeXMLFilter  = "_xml"
	jsonValueFilter  = "_value"
)

// filters are the functions that make text of one value.
var filters = map[string]func(any) string{
	"json":           encodeJSON,
	"base64":         func(value any) string { return base64.StdEncoding.EncodeToString([]byte(asText(value))) },
	"raw":            asText,
	escapeURLFilter:  func(value any) string { return escapeURL(asText(value)) },
	escapeJSONFilter: func(value any) string { return escapeJSON(asText(value)) },
	escapeXMLFilter:  func(value any) string { return XML.escape(asText(value)) },
	jsonValueFilter:  func(value any) string { return jsonValue(asText(value)) },
}

var functions = func() gotemplate.FuncMap {
	all := gotemplate.FuncMap{}
	for name, filter := range filters {
		all[name] = filter
	}
	return all
}()

func asText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return fmt.Sprint(value)
}

func encodeJSON(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		return "null" // The value is a number that JSON cannot spell.
	}
	return string(encoded)
}

// escapeURL makes text safe both in a path and in a query.
func escapeURL(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// escapeJSON makes text safe between the quotes of a JSON string.
func escapeJSON(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return text
	}
	quoted := encodeJSON(text)
	return quoted[1 : len(quoted)-1]
}

// jsonValue makes one JSON value of text that stands without quotes.
func jsonValue(text string) string {
	if json.Valid([]byte(text)) {
		return text
	}
	return encodeJSON(text)
}

// An escaper adds a filter to each action that may write text from outside the template.
type escaper struct {
	context Context
	// inString says that the text so far has left a JSON string open.
	inString bool
	// valueBegun says that the text so far does not end where a JSON value would begin.
	valueBegun bool
	// unquoted names the columns whose cells are written as whole JSON values.
	unquoted []string
}

// outsideText fits an action that uses a name, a cell or a kept value, or a variable or a dot that may stand for one.
var outsideText = regexp.MustCompile(`\.(Device|Data|Kept)\b|\$|[{( ]\.[}) ]`)

func (e *escaper) list(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			e.text(n.Text)
		case *parse.ActionNode:
			e.action(n)
		case *parse.IfNode:
			e.branch(&n.BranchNode)
		case *parse.RangeNode:
			e.branch(&n.BranchNode)
		case *parse.WithNode:
			e.branch(&n.BranchNode)
		}
	}
}

func (e *escaper) branch(b *parse.BranchNode) {
	other := escaper{context: e.context, inString: e.inString, valueBegun: e.valueBegun}
	e.list(b.List)
	other.list(b.ElseList)
}

func (e *escaper) text(text []byte) {
	if trimmed := bytes.TrimSpace(text); len(trimmed) > 0 {
		e.valueBegun = !bytes.ContainsAny(trimmed[len(trimmed)-1:], ":,[")
	}
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			e.inString = !e.inString
		}
	}
}

func (e *escaper) action(n *parse.ActionNode) {
	last := n.Pipe.Cmds[len(n.Pipe.Cmds)-1].Args[0].String()
	if len(n.Pipe.Decl) > 0 || last == "raw" || last == "urlquery" || !outsideText.MatchString(n.String()) {
		return
	}
	var filter string
	switch {
	case e.context == URL:
		filter = escapeURLFilter
	case e.context == XML:
		filter = escapeXMLFilter
	case e.context == JSON && e.inString:
		filter = escapeJSONFilter
	case e.context == JSON && !e.valueBegun && last != "json":
		filter = jsonValueFilter
		if column, isCell := strings.CutPrefix(n.Pipe.String(), ".Data."); isCell && !strings.Contains(column, " ") {
			e.unquoted = append(e.unquoted, column)
		}
	default:
		return
	}
	n.Pipe.Cmds = append(n.Pipe.Cmds, &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(filter)}})
}
