package visit

import (
	"bytes"
	"fmt"
	"strconv"
	"text/template/parse"
)

// Executing a template by reflection can cost as much as the request that it makes. Most templates have only text
// and calls with constant arguments, perhaps inside printf. This file evaluates those directly.

// A part writes one piece of a template's output.
type part func(*bytes.Buffer, *Values)

// An evaluator returns the value of one expression of a template.
type evaluator func(*Values) any

// directParts returns parts that write what a template would, or nil if some piece needs text/template.
// The template must have been executed once without an error, which shows its arguments to be right.
func directParts(root *parse.ListNode) []part {
	var parts []part
	for _, node := range root.Nodes {
		p := directPart(node)
		if p == nil {
			return nil
		}
		parts = append(parts, p)
	}
	return parts
}

func directPart(node parse.Node) part {
	switch n := node.(type) {
	case *parse.TextNode:
		return func(b *bytes.Buffer, _ *Values) { b.Write(n.Text) }
	case *parse.ActionNode:
		// The two most common actions do without fmt as well.
		switch n.String() {
		case "{{.Seq}}":
			return func(b *bytes.Buffer, v *Values) { b.Write(strconv.AppendUint(b.AvailableBuffer(), v.Seq, 10)) }
		case "{{.Device}}":
			return func(b *bytes.Buffer, v *Values) { b.WriteString(v.Device) }
		}
		if evaluate := directEvaluator(n.Pipe); evaluate != nil {
			return func(b *bytes.Buffer, v *Values) { fmt.Fprint(b, evaluate(v)) }
		}
	}
	return nil
}

// fieldEvaluators evaluate the expressions that take no arguments.
var fieldEvaluators = map[string]evaluator{
	".Seq":            func(v *Values) any { return v.Seq },
	".Round":          func(v *Values) any { return v.Round },
	".Device":         func(v *Values) any { return v.Device },
	".Float":          func(v *Values) any { return v.Float() },
	".UUID":           func(v *Values) any { return v.UUID() },
	".Time.UnixMilli": func(v *Values) any { return v.Time().UnixMilli() },
}

// directEvaluator returns nil for an expression that only text/template can evaluate.
func directEvaluator(node parse.Node) evaluator {
	switch n := node.(type) {
	case *parse.StringNode:
		return func(*Values) any { return n.Text }
	case *parse.PipeNode:
		if len(n.Decl) > 0 || len(n.Cmds) != 1 {
			return nil
		}
		words := n.Cmds[0].Args
		if len(words) > 1 {
			return callEvaluator(words[0].String(), words[1:])
		}
		return directEvaluator(words[0])
	}
	return fieldEvaluators[node.String()]
}

// callEvaluator is directEvaluator for a call with arguments.
func callEvaluator(name string, arguments []parse.Node) evaluator {
	var numbers []*parse.NumberNode
	var others []evaluator
	for _, node := range arguments {
		if n, ok := node.(*parse.NumberNode); ok {
			numbers = append(numbers, n)
			continue
		}
		evaluate := directEvaluator(node)
		if evaluate == nil {
			return nil
		}
		others = append(others, evaluate)
	}
	evaluateOthers := func(v *Values) []any {
		values := make([]any, len(others))
		for i, evaluate := range others {
			values[i] = evaluate(v)
		}
		return values
	}
	// The errors of Int and Hex depend only on their constant arguments, which have been tried.
	switch {
	case name == ".Int" && len(numbers) == 2:
		return func(v *Values) any {
			n, _ := v.Int(numbers[0].Int64, numbers[1].Int64)
			return n
		}
	case name == ".Hex" && len(numbers) == 1:
		return func(v *Values) any {
			digits, _ := v.Hex(int(numbers[0].Int64))
			return digits
		}
	case name == ".Normal" && len(numbers) == 2:
		return func(v *Values) any { return v.Normal(numbers[0].Float64, numbers[1].Float64) }
	case name == ".Pick" && len(numbers) == 0:
		return func(v *Values) any {
			values := evaluateOthers(v)
			return v.Pick(values[0], values[1:]...)
		}
	case name == "printf" && len(numbers) == 0 && arguments[0].Type() == parse.NodeString:
		return func(v *Values) any {
			values := evaluateOthers(v)
			return fmt.Sprintf(values[0].(string), values[1:]...)
		}
	}
	return nil
}
