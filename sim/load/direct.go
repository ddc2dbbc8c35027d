package load

import (
	"bytes"
	"fmt"
	"strconv"
	"text/template/parse"
)

// Executing a template by reflection can cost as much as the request that it makes. Most are only text and
// calls with constant arguments, perhaps inside printf, and those are made directly.

// A part writes a piece of what a template would.
type part func(*bytes.Buffer, *Values)

// A call gives the value of a template's expression. Nil stands for one that only the template can evaluate.
type call func(*Values) any

// directParts returns nil unless it can stand in for the whole template. That must have been executed
// once without an error, which shows the arguments to be right.
func directParts(root *parse.ListNode) (parts []part) {
	for _, node := range root.Nodes {
		p := counters[node.String()]
		if fixed, ok := node.(*parse.TextNode); ok {
			p = func(b *bytes.Buffer, _ *Values) { b.Write(fixed.Text) }
		} else if action, ok := node.(*parse.ActionNode); ok && p == nil {
			if value := direct(action.Pipe); value != nil {
				p = func(b *bytes.Buffer, v *Values) { fmt.Fprint(b, value(v)) }
			}
		}
		if p == nil {
			return nil
		}
		parts = append(parts, p)
	}
	return parts
}

// counters are so common that they are spared even fmt.
var counters = map[string]part{
	"{{.Seq}}":    func(b *bytes.Buffer, v *Values) { b.Write(strconv.AppendUint(b.AvailableBuffer(), v.Seq, 10)) },
	"{{.Device}}": func(b *bytes.Buffer, v *Values) { b.WriteString(v.Device) },
}

var bare = map[string]call{
	".Seq":            func(v *Values) any { return v.Seq },
	".Round":          func(v *Values) any { return v.Round },
	".Device":         func(v *Values) any { return v.Device },
	".Float":          func(v *Values) any { return v.Float() },
	".UUID":           func(v *Values) any { return v.UUID() },
	".Time.UnixMilli": func(v *Values) any { return v.Time().UnixMilli() },
}

func direct(node parse.Node) call {
	switch n := node.(type) {
	case *parse.StringNode:
		return func(*Values) any { return n.Text }
	case *parse.PipeNode:
		if len(n.Decl) > 0 || len(n.Cmds) != 1 {
			return nil
		} else if words := n.Cmds[0].Args; len(words) > 1 {
			return directCall(words[0].String(), words[1:])
		}
		return direct(n.Cmds[0].Args[0])
	}
	return bare[node.String()]
}

func directCall(name string, arguments []parse.Node) call {
	var numbers []*parse.NumberNode
	var others []call
	for _, node := range arguments {
		if n, ok := node.(*parse.NumberNode); ok {
			numbers = append(numbers, n)
		} else if value := direct(node); value != nil {
			others = append(others, value)
		} else {
			return nil
		}
	}
	each := func(v *Values) []any {
		values := make([]any, len(others))
		for i, value := range others {
			values[i] = value(v)
		}
		return values
	}
	switch {
	case name == ".Int" && len(numbers) == 2:
		return func(v *Values) any { n, _ := v.Int(numbers[0].Int64, numbers[1].Int64); return n }
	case name == ".Hex" && len(numbers) == 1:
		return func(v *Values) any { digits, _ := v.Hex(int(numbers[0].Int64)); return digits }
	case name == ".Normal" && len(numbers) == 2:
		return func(v *Values) any { return v.Normal(numbers[0].Float64, numbers[1].Float64) }
	case name == ".Pick" && len(numbers) == 0:
		return func(v *Values) any { all := each(v); return v.Pick(all[0], all[1:]...) }
	case name == "printf" && len(numbers) == 0 && arguments[0].Type() == parse.NodeString:
		return func(v *Values) any { all := each(v); return fmt.Sprintf(all[0].(string), all[1:]...) }
	}
	return nil
}
