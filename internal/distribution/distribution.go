// Package distribution describes random quantities as users write them, such as delays and rates, and draws from them.
package distribution

import (
	"fmt"
	"math"

	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/strict"
)

// A Quantity is a number that has a unit.
type Quantity interface {
	~int64 | ~float64
	fmt.Stringer
}

// A Spec gives at most one distribution.
type Spec[T Quantity] struct {
	Fixed       *T              `json:"fixed,omitempty"`
	Uniform     *Uniform[T]     `json:"uniform,omitempty"`
	Normal      *Normal[T]      `json:"normal,omitempty"`
	Lognormal   *Lognormal[T]   `json:"lognormal,omitempty"`
	Exponential *Exponential[T] `json:"exponential,omitempty"`
	Pareto      *Pareto[T]      `json:"pareto,omitempty"`

	Max T `json:"max,omitzero"` // caps the draw, unless it is zero
}

type (
	// Uniform is any value from Min to Max.
	Uniform[T Quantity] struct {
		Min T `json:"min"`
		Max T `json:"max"`
	}
	// Normal is the bell curve. A draw below zero counts as zero.
	Normal[T Quantity] struct {
		Mean T `json:"mean"`
		SD   T `json:"sd"`
	}
	// Lognormal is Median times e to the power of a normal draw whose deviation is Sigma.
	Lognormal[T Quantity] struct {
		Median T       `json:"median"`
		Sigma  float64 `json:"sigma"`
	}
	// Exponential is the wait for an event that is as likely at any moment.
	Exponential[T Quantity] struct {
		Mean T `json:"mean"`
	}
	// Pareto is at least Min, and more than x times that with the chance x to the power of -Alpha.
	Pareto[T Quantity] struct {
		Min   T       `json:"min"`
		Alpha float64 `json:"alpha"`
	}
)

// Names lists the keys of the distributions, for errors.
const Names = "fixed, uniform, normal, lognormal, exponential and pareto"

// A Distribution is a checked Spec.
type Distribution struct {
	phrase   string
	quantile func(p float64) float64 // for p in (0, 1)
	max      float64
}

// A choice is one of a Spec's distributions, with what is needed to check it.
type choice struct {
	Distribution
	key   string
	valid bool
	rule  string // what makes it valid
}

// Compile checks the spec, and returns nil if it gives no distribution. Phrases and errors call the quantity noun, and
// their examples are multiples of unit.
func (s Spec[T]) Compile(noun string, unit T) (*Distribution, error) {
	given := s.choices(noun, unit)
	switch {
	case s.Max < 0:
		return nil, strict.Errorf("max", "cannot be negative")
	case len(given) == 0:
		return nil, nil
	case len(given) > 1:
		return nil, strict.Errorf(given[1].key, "a %s has one distribution, and this one already has %s", noun, given[0].key)
	case !given[0].valid:
		return nil, strict.Errorf(given[0].key, "%s", given[0].rule)
	}

	d := given[0].Distribution
	d.max = math.Inf(1)
	if s.Max > 0 {
		d.max = float64(s.Max)
		d.phrase += fmt.Sprintf(" (at most %v)", s.Max)
	}
	return &d, nil
}

func (s Spec[T]) choices(noun string, unit T) (given []choice) {
	add := func(key string, valid bool, rule, phrase string, quantile func(p float64) float64) {
		given = append(given, choice{Distribution{phrase: phrase, quantile: quantile}, key, valid, rule})
	}
	gauss := func(p float64) float64 { return math.Sqrt2 * math.Erfinv(2*p-1) }

	if x := s.Fixed; x != nil {
		add("fixed", *x >= 0, "cannot be negative", (*x).String(), func(float64) float64 { return float64(*x) })
	}
	if x := s.Uniform; x != nil {
		add("uniform", 0 <= x.Min && x.Min < x.Max,
			fmt.Sprintf("needs a max above its min, as in {min: %v, max: %v}", unit, 3*unit),
			fmt.Sprintf("%v to %v", x.Min, x.Max),
			func(p float64) float64 { return float64(x.Min) + p*float64(x.Max-x.Min) })
	}
	if x := s.Normal; x != nil {
		add("normal", x.Mean >= 0 && x.SD > 0,
			fmt.Sprintf("needs a mean and a positive sd, as in {mean: %v, sd: %v}", 2*unit, unit/2),
			fmt.Sprintf("a normal %s of %v ± %v", noun, x.Mean, x.SD),
			func(p float64) float64 { return float64(x.Mean) + float64(x.SD)*gauss(p) })
	}
	if x := s.Lognormal; x != nil {
		add("lognormal", x.Median > 0 && x.Sigma > 0 && x.Sigma <= 100,
			fmt.Sprintf("needs a positive median and sigma, as in {median: %v, sigma: 1}", 2*unit),
			fmt.Sprintf("a log-normal %s with a median of %v", noun, x.Median),
			func(p float64) float64 { return float64(x.Median) * math.Exp(x.Sigma*gauss(p)) })
	}
	if x := s.Exponential; x != nil {
		add("exponential", x.Mean > 0,
			fmt.Sprintf("needs a positive mean, as in {mean: %v}", 2*unit),
			fmt.Sprintf("an exponential %s with a mean of %v", noun, x.Mean),
			func(p float64) float64 { return -float64(x.Mean) * math.Log1p(-p) })
	}
	if x := s.Pareto; x != nil {
		add("pareto", x.Min > 0 && x.Alpha > 0 && x.Alpha <= 100,
			fmt.Sprintf("needs a positive min and alpha, as in {min: %v, alpha: 2}", unit),
			fmt.Sprintf("a Pareto %s of at least %v", noun, x.Min),
			func(p float64) float64 { return float64(x.Min) * math.Pow(1-p, -1/x.Alpha) })
	}
	return given
}

// Draw turns random bits into a value that is never negative. A nil Distribution gives zero.
func (d *Distribution) Draw(bits uint64) float64 {
	if d == nil {
		return 0
	}
	return d.at(max(splitmix.Uniform(bits), 0x1p-53)) // some quantiles are infinite at 0
}

// Median returns the value that half of the draws stay below.
func (d *Distribution) Median() float64 { return d.at(0.5) }

func (d *Distribution) at(p float64) float64 { return min(max(d.quantile(p), 0), d.max) }

// String describes the distribution in a phrase.
func (d *Distribution) String() string { return d.phrase }
