package profile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/internal/distribution"
	"github.com/simdc/deviceflow/internal/link"
	"github.com/simdc/deviceflow/internal/splitmix"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// A Network describes every device's link. A value that it leaves out slows nothing.
type Network struct {
	Up   *Rates `json:"up,omitempty"`
	Down *Rates `json:"down,omitempty"`
	// Latency is the time of a round trip.
	Latency *Latencies `json:"latency,omitempty"`
	// Seed decides the draws.
	Seed *int64 `json:"seed,omitempty"`
}

// Rates are a rate, or a distribution from which each device draws one. A file may give Fixed alone.
type Rates struct {
	distribution.Spec[Rate]
	draw
}

// Latencies are a latency, or a distribution from which each device draws one. A file may give Fixed alone.
type Latencies struct {
	distribution.Spec[units.Duration]
	draw
}

// A draw is what Rates and Latencies have besides their distributions.
type draw struct {
	// Per can only be "device". It is accepted so that a distribution can be copied from a delay.
	Per string `json:"per,omitempty"`

	// malformed is the error in the text that Shorthand was given.
	malformed error
}

// Shorthand reads Fixed alone.
func (r *Rates) Shorthand(text string) {
	r.Spec = distribution.Spec[Rate]{Fixed: new(Rate)}
	r.malformed = r.Fixed.UnmarshalText([]byte(text))
}

// Shorthand reads Fixed alone.
func (l *Latencies) Shorthand(text string) {
	l.Spec = distribution.Spec[units.Duration]{Fixed: new(units.Duration)}
	l.malformed = l.Fixed.UnmarshalText([]byte(text))
}

func (r *Rates) compile() (*distribution.Distribution, error) {
	if r == nil {
		return nil, nil
	}
	rates, err := compile(r.Spec, r.draw, "rate", 1e6)
	if err == nil && rates.Median() < 1 {
		return nil, errors.New("a rate must be at least 1B/s; to have no limit, leave it out")
	}
	return rates, err
}

func (l *Latencies) compile() (*distribution.Distribution, error) {
	if l == nil {
		return nil, nil
	}
	return compile(l.Spec, l.draw, "latency", units.Duration(50*time.Millisecond))
}

func compile[T distribution.Quantity](spec distribution.Spec[T], d draw, noun string, unit T) (*distribution.Distribution, error) {
	if d.malformed != nil {
		return nil, d.malformed
	}
	if d.Per != "" && !strings.EqualFold(d.Per, "device") {
		return nil, strict.Errorf("per", "a link's %s is drawn once for each device, so this can only be device", noun)
	}
	compiled, err := spec.Compile(noun, unit)
	if compiled == nil && err == nil {
		return nil, fmt.Errorf("give a %s such as %v, or one of %s", noun, unit, distribution.Names)
	}
	return compiled, err
}

// A network is a compiled Network. Any of its distributions may be nil.
type network struct {
	up, down, latency *distribution.Distribution
	seed              uint64
}

func (n Network) compile() (out network, err error) {
	if n.Seed != nil {
		out.seed = uint64(*n.Seed)
	}
	if out.up, err = n.Up.compile(); err != nil {
		return out, strict.At("up", err)
	}
	if out.down, err = n.Down.compile(); err != nil {
		return out, strict.At("down", err)
	}
	out.latency, err = n.Latency.compile()
	return out, strict.At("latency", err)
}

// Each value has its own stream of draws. Changing these numbers changes every user's links.
const (
	forUp = iota + 1
	forDown
	forLatency
)

// maxLatency caps the long tail of a distribution.
const maxLatency = 24 * time.Hour

// linkOf draws the link of the sender whose name has this hash.
func (n *network) linkOf(sender uint64) link.Settings {
	bits := splitmix.At(splitmix.At(0, n.seed), sender)
	return link.Settings{
		Up:      drawRate(n.up, splitmix.At(bits, forUp)),
		Down:    drawRate(n.down, splitmix.At(bits, forDown)),
		Latency: time.Duration(min(n.latency.Draw(splitmix.At(bits, forLatency)), float64(maxLatency))),
	}
}

// drawRate returns at least a hundredth of the median, since a normal draw could otherwise stop a device for good.
func drawRate(rates *distribution.Distribution, bits uint64) float64 {
	if rates == nil {
		return 0
	}
	return max(rates.Draw(bits), rates.Median()/100)
}

// describe returns a phrase for each value that is given.
func (n *network) describe() (phrases []string) {
	add := func(what string, d *distribution.Distribution) {
		if d != nil {
			phrases = append(phrases, what+" "+d.String())
		}
	}
	add("uploads at", n.up)
	add("downloads at", n.down)
	add("round trips of", n.latency)
	return phrases
}

// A Rate is in bytes a second. It reads and writes as text, such as 1MB/s or 40Mbit/s.
type Rate float64

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) error {
	bandwidth, ok := units.ParseBandwidth(string(text))
	if !ok || bandwidth.BytesPerSecond() < 1 {
		return fmt.Errorf("%.40q is not a rate such as 1MB/s (bytes) or 10Mbit/s (bits), of at least 1B/s", text)
	}
	*r = Rate(bandwidth.BytesPerSecond())
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

func (r Rate) String() string {
	prefixes := []string{"", "k", "M", "G"}
	for r >= 1000 && len(prefixes) > 1 {
		r /= 1000
		prefixes = prefixes[1:]
	}
	return strconv.FormatFloat(float64(r), 'g', 12, 64) + prefixes[0] + "B/s"
}
