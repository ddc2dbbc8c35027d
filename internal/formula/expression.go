package formula

// An Expression is a compiled formula in named values. It is immutable and safe for concurrent use.
type Expression struct {
	root term
	used []int
}

// CompileWith checks and compiles source, which may be up to maxBytes long and may mention the names.
func CompileWith(source string, maxBytes int, names ...string) (*Expression, error) {
	var e Expression
	seen := make([]bool, len(names))
	c := compiler{source: source, names: names, variable: func(i int) term {
		if !seen[i] {
			seen[i] = true
			e.used = append(e.used, i)
		}
		return term{at: func(p point) float64 { return p.values[i] }, varies: true}
	}}
	var err error
	if e.root, err = c.compile(maxBytes); err != nil {
		return nil, err
	}
	return &e, nil
}

// Eval returns the expression's value, given one for each name, in order. It may be NaN or infinite.
func (e *Expression) Eval(values []float64) float64 { return e.root.at(point{values: values}) }

// Used returns the indexes of the names that the expression mentions. The caller must not change them.
func (e *Expression) Used() []int { return e.used }
