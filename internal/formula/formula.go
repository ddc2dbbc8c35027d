// Package formula compiles a user's f(t), or an expression in other names: arithmetic, comparisons,
// conditionals and the usual functions, all in float64, and nothing that could loop, allocate or reach outside.
//
// A comparison is 1 when it holds and 0 when it does not; any value but 0 counts as true.
package formula

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/simdc/deviceflow/internal/units"
)

// MaxTerms limits the numbers, names, operators and calls in a formula, and so the cost of one evaluation.
const MaxTerms = 1000

// Formula is a compiled f(t). It is immutable and safe for concurrent use.
type Formula struct {
	root  term
	terms int
}

// Compile checks and compiles source, which may be up to maxBytes long.
func Compile(source string, maxBytes int) (*Formula, error) {
	c := compiler{source: source, names: []string{"t"}, variable: func(int) term { return variableT }}
	root, err := c.compile(maxBytes)
	if err != nil {
		return nil, err
	}
	return &Formula{root: root, terms: c.terms}, nil
}

// At returns f(t), which may be NaN or infinite.
func (f *Formula) At(t float64) float64 { return f.root.at(point{t: t}) }

// Over returns bounds that hold f(t) for every t in the interval, to within rounding. They may be
// wider than the truth, and tighten as the interval narrows.
func (f *Formula) Over(t Interval) Interval { return f.root.over(t) }

// UsesT reports whether the formula mentions t.
func (f *Formula) UsesT() bool { return f.root.varies }

// Terms returns the formula's size, to which the cost of At and Over is proportional.
func (f *Formula) Terms() int { return f.terms }

// compiler turns the parser's tree into terms. It refuses every kind of node that it does not know.
type compiler struct {
	source string
	names  []string
	// variable returns the term for one of the names.
	variable func(index int) term
	// member returns the term for a path such as a.b["c"]. It is nil if the expression may have none.
	member func(path []string) (term, error)
	// terms counts the terms so far.
	terms int
}

func (c *compiler) compile(maxBytes int) (term, error) {
	switch {
	case len(c.source) > maxBytes:
		return term{}, fmt.Errorf("the expression is %d bytes long, over the limit of %d", len(c.source), maxBytes)
	case strings.TrimSpace(c.source) == "":
		return term{}, errors.New("the expression is empty")
	}
	tree, err := parser.Parse(c.source)
	if err != nil {
		if hint := c.unitError(); hint != nil {
			return term{}, hint
		}
		return term{}, syntaxError(c.source, err)
	}
	return c.term(tree.Node)
}

func (c *compiler) term(node ast.Node) (term, error) {
	// Terms are counted here because the parser shares the middle of a < b < c, so a small tree can unfold into a vast one.
	c.terms++
	if c.terms > MaxTerms {
		return term{}, fmt.Errorf("the expression has more terms than the limit of %d", MaxTerms)
	}
	switch n := node.(type) {
	case *ast.IntegerNode:
		return constant(float64(n.Value)), nil
	case *ast.FloatNode:
		return constant(n.Value), nil
	case *ast.BoolNode:
		return constant(truth(n.Value)), nil
	case *ast.IdentifierNode:
		return c.name(n)
	case *ast.MemberNode:
		if path := pathOf(n); path != nil && c.member != nil {
			t, err := c.member(path)
			if err != nil {
				return term{}, c.errorAt(n, "%v", err)
			}
			return t, nil
		}
	case *ast.UnaryNode:
		return c.operator(n, prefixOperators, n.Operator, n.Node)
	case *ast.BinaryNode:
		return c.operator(n, infixOperators, n.Operator, n.Left, n.Right)
	case *ast.ConditionalNode:
		return c.apply(conditional, n.Cond, n.Exp1, n.Exp2)
	case *ast.BuiltinNode:
		return c.call(n, n.Name, n.Arguments)
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return c.call(callee, callee.Value, n.Arguments)
		}
		return term{}, c.errorAt(n.Callee, "call a function by its bare name, as in sin(t)")
	}
	return term{}, c.errorAt(node, "only numbers, %s, pi, e, operators and functions belong in an expression", strings.Join(c.names, ", "))
}

// name compiles a variable or a constant.
func (c *compiler) name(n *ast.IdentifierNode) (term, error) {
	if i := slices.Index(c.names, n.Value); i >= 0 {
		return c.variable(i), nil
	}
	if x, ok := constants[n.Value]; ok {
		return constant(x), nil
	}
	if unit := units.TimeUnit(n.Value); unit != 0 && dividesBy(c.source, n.Value) {
		return term{}, c.errorAt(n, "an expression has no units, and a rate is per second; %s", perSecondHint(n.Value, unit))
	}
	if f, ok := functions[n.Value]; ok {
		return term{}, c.errorAt(n, "%s is a function: write %[1]s(%s)", n.Value, f.parameters)
	}
	known := append(slices.Clip(c.names), "pi", "e")
	return term{}, c.errorAt(n, "unknown name %q%s (known: %s)", n.Value, didYouMean(n.Value, known), strings.Join(c.names, ", "))
}

// nameSpelledAsCall returns the name that a call may stand for, as k6's p(95) does for p95_ms. Without one, it returns "".
func (c *compiler) nameSpelledAsCall(function string, arguments []ast.Node) string {
	if len(arguments) != 1 {
		return ""
	}
	stem := function + strings.ReplaceAll(arguments[0].String(), ".", "")
	var related []string
	for _, name := range c.names {
		if name == stem || strings.HasPrefix(name, stem+"_") {
			return name
		}
		if rest, ok := strings.CutPrefix(name, function); ok && strings.IndexAny(rest, "0123456789") == 0 {
			related = append(related, name)
		}
	}
	return strings.Join(related, " or ")
}

func (c *compiler) operator(at ast.Node, known map[string]builder, symbol string, operands ...ast.Node) (term, error) {
	build, ok := known[symbol]
	if !ok {
		return term{}, c.errorAt(at, "the operator %q does not belong in an expression", symbol)
	}
	return c.apply(build, operands...)
}

func (c *compiler) call(at ast.Node, name string, arguments []ast.Node) (term, error) {
	if _, ok := constants[name]; ok || slices.Contains(c.names, name) {
		return term{}, c.errorAt(at, "%s is not a function; to multiply, write %[1]s*(…)", name)
	}
	f, ok := functions[name]
	if !ok {
		if meant := c.nameSpelledAsCall(name, arguments); meant != "" {
			return term{}, c.errorAt(at, "%s is not a function; write %s", name, meant)
		}
		known := slices.Sorted(maps.Keys(functions))
		return term{}, c.errorAt(at, "unknown function %q%s (known: %s)", name, didYouMean(name, known), strings.Join(known, ", "))
	}
	if !f.takes(len(arguments)) {
		return term{}, c.errorAt(at, "wrong number of arguments: write %s(%s)", name, f.parameters)
	}
	return c.apply(f.build, arguments...)
}

// apply compiles the operands and builds a term on them, folded to a constant when none of them varies.
func (c *compiler) apply(build builder, operands ...ast.Node) (term, error) {
	terms, varies := make([]term, len(operands)), false
	for i, operand := range operands {
		var err error
		if terms[i], err = c.term(operand); err != nil {
			return term{}, err
		}
		varies = varies || terms[i].varies
	}
	built := build(terms)
	if !varies {
		return constant(built.at(point{})), nil
	}
	built.varies = true
	return built, nil
}

func (c *compiler) errorAt(node ast.Node, format string, args ...any) error {
	return pointAt(c.source, node.Location().From, fmt.Sprintf(format, args...))
}
