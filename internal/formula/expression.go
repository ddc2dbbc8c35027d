package formula

import (
	"slices"
	"strconv"

	"github.com/expr-lang/expr/ast"
)

// An Expression is a compiled formula in named values. It is immutable and safe for concurrent use.
type Expression struct {
	root term
	used []int
	// paths are those that the expression mentions.
	paths [][]string
}

// CompileWith checks and compiles source, which may be up to maxBytes long and may mention the names.
func CompileWith(source string, maxBytes int, names ...string) (*Expression, error) {
	return CompileWithPaths(source, maxBytes, names, nil)
}

// CompileWithPaths is CompileWith for an expression that may also mention each path that check accepts,
// such as steps.update.ok or statuses["503"].
func CompileWithPaths(source string, maxBytes int, names []string, check func(path []string) error) (*Expression, error) {
	var e Expression
	seen := make([]bool, len(names))
	c := compiler{source: source, names: names, variable: func(i int) term {
		if !seen[i] {
			seen[i] = true
			e.used = append(e.used, i)
		}
		return valueAt(i)
	}}
	if check != nil {
		c.member = func(path []string) (term, error) {
			i := slices.IndexFunc(e.paths, func(known []string) bool { return slices.Equal(known, path) })
			if i < 0 {
				i = len(e.paths)
				e.paths = append(e.paths, path)
			}
			return valueAt(len(names) + i), check(path)
		}
	}
	var err error
	if e.root, err = c.compile(maxBytes); err != nil {
		return nil, err
	}
	return &e, nil
}

func valueAt(i int) term {
	return term{at: func(p point) float64 { return p.values[i] }, varies: true}
}

// pathOf returns the keys of a path, beginning with its name. It returns nil if a key is not a constant.
func pathOf(node ast.Node) []string {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return []string{n.Value}
	case *ast.MemberNode:
		parent := pathOf(n.Node)
		if parent == nil {
			return nil
		}
		switch key := n.Property.(type) {
		case *ast.StringNode:
			return append(parent, key.Value)
		case *ast.IntegerNode:
			return append(parent, strconv.Itoa(key.Value))
		}
	}
	return nil
}

// Eval returns the expression's value, given one for each name and then for each of its Paths. It may be NaN or infinite.
func (e *Expression) Eval(values []float64) float64 { return e.root.at(point{values: values}) }

// Used returns the indexes of the names that the expression mentions. The caller must not change them.
func (e *Expression) Used() []int { return e.used }

// Paths returns the paths that the expression mentions. The caller must not change them.
func (e *Expression) Paths() [][]string { return e.paths }
