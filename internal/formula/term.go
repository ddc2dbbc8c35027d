package formula

import (
	"math"
	"strings"
)

// term is a compiled subexpression, which can be evaluated at a point or bounded over an interval.
type term struct {
	at   func(p point) float64
	over func(t Interval) Interval
	// varies is set if the term mentions a variable.
	varies bool
}

// point is where a term is evaluated: at t, or at the values of an Expression's names.
type point struct {
	t      float64
	values []float64
}

// builder makes a term out of its operands.
type builder func(operands []term) term

// A function is one that a formula may call.
type function struct {
	parameters string // as shown to the user; a final … stands for any number more
	build      builder
}

func (f function) takes(arguments int) bool {
	listed := strings.Count(f.parameters, ",") + 1
	if strings.HasSuffix(f.parameters, "…") {
		return arguments >= listed-1
	}
	return arguments == listed
}

var (
	variableT = term{at: func(p point) float64 { return p.t }, over: func(t Interval) Interval { return t }, varies: true}
	constants = map[string]float64{"pi": math.Pi, "e": math.E}
)

var functions = map[string]function{
	"sin":    {"x", unary(math.Sin, wave(math.Sin, math.Pi/2))},
	"cos":    {"x", unary(math.Cos, wave(math.Cos, 0))},
	"tan":    {"x", unary(math.Tan, tanOver)},
	"exp":    {"x", rising(math.Exp)},
	"log":    {"x", rising(math.Log)},
	"log2":   {"x", rising(math.Log2)},
	"log10":  {"x", rising(math.Log10)},
	"tanh":   {"x", rising(math.Tanh)},
	"sqrt":   {"x", rising(math.Sqrt)},
	"floor":  {"x", rising(math.Floor)},
	"ceil":   {"x", rising(math.Ceil)},
	"abs":    {"x", unary(math.Abs, absOver)},
	"pow":    {"x, y", power},
	"mod":    {"x, y", modulo},
	"min":    {"x, y, …", monotone(math.Min)},
	"max":    {"x, y, …", monotone(math.Max)},
	"normal": {"t, mean, sd", normal},
}

var prefixOperators = map[string]builder{
	"+":   func(x []term) term { return x[0] },
	"-":   negate,
	"!":   not,
	"not": not,
}

var infixOperators = map[string]builder{
	"+":   monotone(func(x, y float64) float64 { return x + y }),
	"-":   monotone(func(x, y float64) float64 { return x - y }),
	"*":   multiply,
	"/":   divide,
	"%":   modulo,
	"^":   power,
	"**":  power,
	"<":   comparison(func(x, y float64) bool { return x < y }),
	"<=":  comparison(func(x, y float64) bool { return x <= y }),
	">":   comparison(func(x, y float64) bool { return x > y }),
	">=":  comparison(func(x, y float64) bool { return x >= y }),
	"==":  equal,
	"!=":  func(x []term) term { return not([]term{equal(x)}) },
	"&&":  and,
	"and": and,
	"||":  or,
	"or":  or,
}

var (
	negate   = unary(func(x float64) float64 { return -x }, func(x Interval) Interval { return Interval{-x.Hi, -x.Lo} })
	multiply = monotone(func(x, y float64) float64 { return x * y })
	divide   = binary(quotient, quotientOver)
	modulo   = binary(mod, modOver)
	power    = binary(math.Pow, powOver)
	equal    = binary(func(x, y float64) float64 { return truth(x == y) }, equalOver)
)

func constant(x float64) term {
	bounds := hull(x, x)
	return term{at: func(point) float64 { return x }, over: func(Interval) Interval { return bounds }}
}

func unary(at func(float64) float64, over func(Interval) Interval) builder {
	return func(operands []term) term {
		x := operands[0]
		return term{
			at:   func(p point) float64 { return at(x.at(p)) },
			over: func(t Interval) Interval { return over(x.over(t)) },
		}
	}
}

// binary folds from the left when given more than two operands.
func binary(at func(x, y float64) float64, over func(x, y Interval) Interval) builder {
	return func(operands []term) term {
		folded := operands[0]
		for _, y := range operands[1:] {
			x := folded
			folded = term{
				at:   func(p point) float64 { return at(x.at(p), y.at(p)) },
				over: func(t Interval) Interval { return over(x.over(t), y.over(t)) },
			}
		}
		return folded
	}
}

// rising builds a function that never falls, and so is bounded by its values at the ends.
func rising(f func(float64) float64) builder {
	return unary(f, func(x Interval) Interval { return hull(f(x.Lo), f(x.Hi)) })
}

// monotone builds a function that, with either operand held still, runs one way in the other.
func monotone(f func(x, y float64) float64) builder {
	return binary(f, func(x, y Interval) Interval { return corners(f, x, y) })
}

func comparison(holds func(x, y float64) bool) builder {
	at := func(x, y float64) float64 { return truth(holds(x, y)) }
	return binary(at, func(x, y Interval) Interval {
		if !x.Known() || !y.Known() {
			return maybe
		}
		return corners(at, x, y)
	})
}

// conditional builds "condition ? then : otherwise".
func conditional(operands []term) term {
	condition := operands[0]
	then, otherwise := operands[1], operands[2]
	return term{
		at: func(p point) float64 {
			if condition.at(p) != 0 {
				return then.at(p)
			}
			return otherwise.at(p)
		},
		over: func(t Interval) Interval {
			switch c := condition.over(t); {
			case c.Lo > 0 || c.Hi < 0:
				return then.over(t)
			case c == Interval{}:
				return otherwise.over(t)
			}
			return then.over(t).union(otherwise.over(t))
		},
	}
}

func not(x []term) term { return conditional([]term{x[0], constant(0), constant(1)}) }
func and(x []term) term { return conditional([]term{x[0], holds(x[1]), constant(0)}) }
func or(x []term) term  { return conditional([]term{x[0], constant(1), holds(x[1])}) }
func holds(x term) term { return conditional([]term{x, constant(1), constant(0)}) }

// normal is the density of the normal distribution.
func normal(operands []term) term {
	x := operands[0]
	mean, sd := operands[1], operands[2]
	return term{
		at: func(p point) float64 {
			s := sd.at(p)
			return bellAt((x.at(p)-mean.at(p))/s) / s
		},
		over: func(t Interval) Interval {
			s := sd.over(t)
			xs, means := x.over(t), mean.over(t)
			z := absOver(quotientOver(Interval{xs.Lo - means.Hi, xs.Hi - means.Lo}, s))
			return quotientOver(hull(bellAt(z.Lo), bellAt(z.Hi)), s)
		},
	}
}

// bellAt is the density of the standard normal distribution.
func bellAt(z float64) float64 { return math.Exp(-z*z/2) / (math.Sqrt2 * math.SqrtPi) }

func quotient(x, y float64) float64 { return x / y }

// mod takes the sign of y, so that a repeating shape carries on through negative t.
// Rounding must not take it outside the range from 0 to y.
func mod(x, y float64) float64 { return min(max(x-y*math.Floor(x/y), min(y, 0)), max(y, 0)) }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
