package template

import (
	"fmt"
	"slices"
	"strconv"
	"text/template/parse"
)

// Executing a template by reflection can cost as much as the request that it makes. Most templates have only text
// and calls with constant arguments, perhaps inside printf or a filter. This file evaluates those directly.

// A part appends one piece of a template's output.
type part func([]byte, *dot) []byte

// An evaluator returns the value of one expression of a template.
type evaluator func(*dot) any

// directParts returns parts that write what a template would, or nil if some piece needs text/template.
// The template must have been executed once without an error, which shows its arguments to be right.
func (s Scope) directParts(root *parse.ListNode) []part {
	var parts []part
	for _, node := range root.Nodes {
		p := s.directPart(node)
		if p == nil {
			return nil
		}
		parts = append(parts, p)
	}
	return parts
}

func (s Scope) directPart(node parse.Node) part {
	switch n := node.(type) {
	case *parse.TextNode:
		return func(dst []byte, _ *dot) []byte { return append(dst, n.Text...) }
	case *parse.ActionNode:
		// The two most common actions allocate nothing.
		switch n.String() {
		case "{{.Seq}}":
			return func(dst []byte, d *dot) []byte { return strconv.AppendUint(dst, d.Seq, 10) }
		case "{{.Device}}":
			return func(dst []byte, d *dot) []byte { return append(dst, d.Device...) }
		}
		if evaluate := s.directEvaluator(n.Pipe); evaluate != nil {
			return func(dst []byte, d *dot) []byte { return append(dst, asText(evaluate(d))...) }
		}
	}
	return nil
}

// fieldEvaluators evaluate the built-in expressions that take no arguments.
var fieldEvaluators = map[string]evaluator{
	".Seq":            func(d *dot) any { return d.Seq },
	".Round":          func(d *dot) any { return d.Round },
	".Device":         func(d *dot) any { return d.Device },
	".Float":          func(d *dot) any { return d.Float() },
	".UUID":           func(d *dot) any { return d.UUID() },
	".Time.UnixMilli": func(d *dot) any { return d.Time().UnixMilli() },
}

// directEvaluator returns nil for an expression that only text/template can evaluate.
func (s Scope) directEvaluator(node parse.Node) evaluator {
	switch n := node.(type) {
	case *parse.StringNode:
		return func(*dot) any { return n.Text }
	case *parse.PipeNode:
		return s.pipeEvaluator(n)
	case *parse.FieldNode:
		if i := slices.Index(s.Columns, n.Ident[len(n.Ident)-1]); i >= 0 && n.Ident[0] == "Data" {
			return func(d *dot) any { return d.row[i] }
		}
		if i := slices.Index(s.Kept, n.Ident[len(n.Ident)-1]); i >= 0 && n.Ident[0] == "Kept" {
			return func(d *dot) any { return d.kept[i] }
		}
	}
	return fieldEvaluators[node.String()]
}

// pipeEvaluator is directEvaluator for a command, and the filters that its value is piped through.
func (s Scope) pipeEvaluator(pipe *parse.PipeNode) (evaluate evaluator) {
	if len(pipe.Decl) > 0 {
		return nil
	}
	if words := pipe.Cmds[0].Args; len(words) > 1 {
		evaluate = s.callEvaluator(words[0].String(), words[1:])
	} else {
		evaluate = s.directEvaluator(words[0])
	}
	for _, command := range pipe.Cmds[1:] {
		evaluate = filtered(command.String(), evaluate)
	}
	return evaluate
}

// filtered returns nil if evaluate is nil, or if there is no such filter.
func filtered(name string, evaluate evaluator) evaluator {
	filter := filters[name]
	if filter == nil || evaluate == nil {
		return nil
	}
	return func(d *dot) any { return filter(evaluate(d)) }
}

// callEvaluator is directEvaluator for a call with arguments.
func (s Scope) callEvaluator(name string, arguments []parse.Node) evaluator {
	var numbers []*parse.NumberNode
	var others []evaluator
	for _, node := range arguments {
		if n, ok := node.(*parse.NumberNode); ok {
			numbers = append(numbers, n)
			continue
		}
		evaluate := s.directEvaluator(node)
		if evaluate == nil {
			return nil
		}
		others = append(others, evaluate)
	}
	evaluateOthers := func(d *dot) []any {
		values := make([]any, len(others))
		for i, evaluate := range others {
			values[i] = evaluate(d)
		}
		return values
	}
	// The errors of Int and Hex depend only on their constant arguments, which have been tried.
	switch {
	case filters[name] != nil && len(others) == 1:
		return filtered(name, others[0])
	case name == ".Int" && len(numbers) == 2:
		return func(d *dot) any {
			n, _ := d.Int(numbers[0].Int64, numbers[1].Int64)
			return n
		}
	case name == ".Hex" && len(numbers) == 1:
		return func(d *dot) any {
			digits, _ := d.Hex(int(numbers[0].Int64))
			return digits
		}
	case name == ".Normal" && len(numbers) == 2:
		return func(d *dot) any { return d.Normal(numbers[0].Float64, numbers[1].Float64) }
	case name == ".Pick" && len(numbers) == 0:
		return func(d *dot) any {
			values := evaluateOthers(d)
			return d.Pick(values[0], values[1:]...)
		}
	case name == "printf" && len(numbers) == 0 && arguments[0].Type() == parse.NodeString:
		return func(d *dot) any {
			values := evaluateOthers(d)
			return fmt.Sprintf(values[0].(string), values[1:]...)
		}
	}
	return nil
}
