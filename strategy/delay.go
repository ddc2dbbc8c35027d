package strategy

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/distribution"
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
	Uniform = distribution.Uniform[Duration]
	// Normal is the bell curve, with a Mean and an SD. A draw below zero is no delay.
	Normal = distribution.Normal[Duration]
	// Lognormal is Median times e to the power of a normal draw whose deviation is Sigma.
	Lognormal = distribution.Lognormal[Duration]
	// Exponential is the wait for an event that is as likely at any moment, with a Mean.
	Exponential = distribution.Exponential[Duration]
	// Pareto is at least Min, and more than x times that with the chance x to the power of -Alpha.
	Pareto = distribution.Pareto[Duration]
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

// delay is a compiled Delay.
type delay struct {
	draws     *distribution.Distribution // in nanoseconds; may be nil
	bandwidth float64                    // bytes a second; zero for none
	per       Per                        // canonical
	phrases   []string
}

func (d *Delay) compile() (_ *delay, err error) {
	if d == nil {
		return nil, nil
	}
	if d.malformed != nil {
		return nil, d.malformed
	}

	out := new(delay)
	spec := distribution.Spec[Duration]{
		Fixed: d.Fixed, Uniform: d.Uniform, Normal: d.Normal, Lognormal: d.Lognormal, Exponential: d.Exponential, Pareto: d.Pareto,
		Max: d.Max,
	}
	out.draws, err = spec.Compile("delay", Duration(time.Second))
	switch {
	case err != nil:
		return nil, err
	case out.draws != nil:
		out.phrases = []string{out.draws.String()}
	case d.Bandwidth == "":
		return nil, errors.New("give a time such as 2s, or one of " + distribution.Names + ", or a bandwidth")
	}

	if d.Bandwidth != "" {
		if out.bandwidth, err = parseBandwidth(d.Bandwidth); err != nil {
			return nil, strict.At("bandwidth", err)
		}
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
	wait := d.draws.Draw(splitmix.At(dice.hash(m, d.per), forDelay))
	if d.bandwidth > 0 {
		wait += float64(m.Size) * (float64(time.Second) / d.bandwidth)
	}
	return time.Duration(min(wait, float64(maxOffset)))
}
