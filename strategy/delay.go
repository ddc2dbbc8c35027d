package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// A Delay makes each message wait a draw from one distribution, plus its size over a bandwidth.
// A file may give Fixed alone.
type Delay struct {
	Fixed       *Duration    `json:"fixed,omitempty"`
	Uniform     *Uniform     `json:"uniform,omitempty"`
	Normal      *Normal      `json:"normal,omitempty"`
	Lognormal   *Lognormal   `json:"lognormal,omitempty"`
	Exponential *Exponential `json:"exponential,omitempty"`
	Pareto      *Pareto      `json:"pareto,omitempty"`

	Max       Duration `json:"max,omitzero"`        // caps the draw; zero for ten years
	Bandwidth string   `json:"bandwidth,omitempty"` // such as "1MB/s" or "10Mbit/s"
	Per       Per      `json:"per,omitempty"`

	// malformed is the error in the text that Shorthand was given. Compile reports it.
	malformed error
}

type (
	// Uniform is any time from Min to Max.
	Uniform struct {
		Min Duration `json:"min"`
		Max Duration `json:"max"`
	}
	// Normal is the bell curve. A draw below zero is no delay.
	Normal struct {
		Mean Duration `json:"mean"`
		SD   Duration `json:"sd"`
	}
	// Lognormal is Median times e to the power of a normal draw whose deviation is Sigma.
	Lognormal struct {
		Median Duration `json:"median"`
		Sigma  float64  `json:"sigma"`
	}
	// Exponential is the wait for an event that is as likely at any moment.
	Exponential struct {
		Mean Duration `json:"mean"`
	}
	// Pareto is at least Min, and more than x times that with the chance x to the power of -Alpha.
	Pareto struct {
		Min   Duration `json:"min"`
		Alpha float64  `json:"alpha"`
	}
)

// Shorthand reads Fixed alone.
func (d *Delay) Shorthand(text string) {
	*d = Delay{Fixed: new(Duration)}
	d.malformed = d.Fixed.UnmarshalText([]byte(text))
}

func (d *Delay) clone() *Delay {
	if d == nil {
		return nil
	}
	c := *d
	c.Fixed = copyOf(d.Fixed)
	c.Uniform = copyOf(d.Uniform)
	c.Normal = copyOf(d.Normal)
	c.Lognormal = copyOf(d.Lognormal)
	c.Exponential = copyOf(d.Exponential)
	c.Pareto = copyOf(d.Pareto)
	return &c
}

// A distribution is one of a Delay's, with what is needed to check, describe and draw from it.
type distribution struct {
	key, phrase string
	valid       bool
	rule        string                  // what makes it valid
	quantile    func(p float64) float64 // in nanoseconds, for p in (0, 1)
}

// distributions returns the distributions that d gives. A valid Delay has at most one.
func (d *Delay) distributions() (given []distribution) {
	gauss := func(p float64) float64 { return math.Sqrt2 * math.Erfinv(2*p-1) }
	if x := d.Fixed; x != nil {
		given = append(given, distribution{
			key:      "fixed",
			phrase:   x.String(),
			valid:    *x >= 0,
			rule:     "cannot be negative",
			quantile: func(float64) float64 { return float64(*x) },
		})
	}
	if x := d.Uniform; x != nil {
		given = append(given, distribution{
			key:      "uniform",
			phrase:   fmt.Sprintf("%v to %v", x.Min, x.Max),
			valid:    0 <= x.Min && x.Min < x.Max,
			rule:     "needs a max above its min, as in {min: 1s, max: 3s}",
			quantile: func(p float64) float64 { return float64(x.Min) + p*float64(x.Max-x.Min) },
		})
	}
	if x := d.Normal; x != nil {
		given = append(given, distribution{
			key:      "normal",
			phrase:   fmt.Sprintf("a normal delay of %v ± %v", x.Mean, x.SD),
			valid:    x.Mean >= 0 && x.SD > 0,
			rule:     "needs a mean and a positive sd, as in {mean: 2s, sd: 500ms}",
			quantile: func(p float64) float64 { return float64(x.Mean) + float64(x.SD)*gauss(p) },
		})
	}
	if x := d.Lognormal; x != nil {
		given = append(given, distribution{
			key:      "lognormal",
			phrase:   fmt.Sprintf("a log-normal delay with a median of %v", x.Median),
			valid:    x.Median > 0 && x.Sigma > 0 && x.Sigma <= 100,
			rule:     "needs a positive median and sigma, as in {median: 2s, sigma: 1}",
			quantile: func(p float64) float64 { return float64(x.Median) * math.Exp(x.Sigma*gauss(p)) },
		})
	}
	if x := d.Exponential; x != nil {
		given = append(given, distribution{
			key:      "exponential",
			phrase:   fmt.Sprintf("an exponential delay with a mean of %v", x.Mean),
			valid:    x.Mean > 0,
			rule:     "needs a positive mean, as in {mean: 2s}",
			quantile: func(p float64) float64 { return -float64(x.Mean) * math.Log1p(-p) },
		})
	}
	if x := d.Pareto; x != nil {
		given = append(given, distribution{
			key:      "pareto",
			phrase:   fmt.Sprintf("a Pareto delay of at least %v", x.Min),
			valid:    x.Min > 0 && x.Alpha > 0 && x.Alpha <= 100,
			rule:     "needs a positive min and alpha, as in {min: 1s, alpha: 2}",
			quantile: func(p float64) float64 { return float64(x.Min) * math.Pow(1-p, -1/x.Alpha) },
		})
	}
	return given
}

// delay is a compiled Delay.
type delay struct {
	quantile func(p float64) float64
	maxDraw  float64 // nanoseconds
	perByte  float64 // nanoseconds
	per      Per     // canonical
	phrases  []string
}

func (d *Delay) compile() (_ *delay, err error) {
	if d == nil {
		return nil, nil
	}
	out := &delay{maxDraw: float64(cmp.Or(time.Duration(d.Max), maxOffset)), quantile: func(float64) float64 { return 0 }}
	given := d.distributions()
	switch {
	case d.malformed != nil:
		return nil, d.malformed
	case d.Max < 0:
		return nil, strict.Errorf("max", "cannot be negative")
	case len(given) == 0 && d.Bandwidth == "":
		return nil, errors.New("give a time such as 2s, " +
			"or one of fixed, uniform, normal, lognormal, exponential and pareto, or a bandwidth")
	case len(given) > 1:
		return nil, strict.Errorf(given[1].key, "a delay has one distribution, and this one already has %s", given[0].key)
	case len(given) == 1 && !given[0].valid:
		return nil, strict.Errorf(given[0].key, "%s", given[0].rule)
	case len(given) == 1:
		out.quantile = given[0].quantile
		out.phrases = []string{given[0].phrase}
	}
	if d.Bandwidth != "" {
		perSecond, err := parseBandwidth(d.Bandwidth)
		if err != nil {
			return nil, strict.At("bandwidth", err)
		}
		out.perByte = 1e9 / perSecond
		out.phrases = append(out.phrases, "its upload at "+d.Bandwidth)
	}
	out.per, err = d.Per.canonical()
	return out, err
}

// parseBandwidth returns bytes a second. It drops any fraction of the written unit, as a size does.
func parseBandwidth(text string) (float64, error) {
	bandwidth, ok := units.ParseBandwidth(text)
	perSecond := bandwidth.Truncate().BytesPerSecond()
	if !ok || perSecond == 0 {
		return 0, fmt.Errorf("%q is not a bandwidth such as 1MB/s (bytes) or 10Mbit/s (bits)", shorten(text))
	}
	return perSecond, nil
}

func (d *delay) String() string {
	phrase := "after " + strings.Join(d.phrases, " and ")
	switch d.per {
	case PerDevice:
		phrase += " (drawn once for each device)"
	case PerDeviceRound:
		phrase += " (drawn for each device in each round)"
	}
	return phrase
}

// of returns how long a message waits. A nil delay is none.
func (d *delay) of(m *Message, dice Dice) time.Duration {
	if d == nil {
		return 0
	}
	p := max(splitmix.Uniform(splitmix.At(dice.hash(m, d.per), forDelay)), 0x1p-53) // some quantiles are infinite at 0
	wait := min(max(d.quantile(p), 0), d.maxDraw) + float64(m.Size)*d.perByte
	return time.Duration(min(wait, float64(maxOffset)))
}
