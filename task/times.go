package task

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/distribution"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/strategy"
)

// Times say how long a grade's devices take.
type Times struct {
	Logical ComputeTime    `json:"logical,omitzero"`
	Phone   units.Duration `json:"phone,omitzero"`
	Startup units.Duration `json:"startup,omitzero"`
}

// A ComputeTime is a time, or a distribution that is written as a strategy's delay is. A file may give Fixed alone.
type ComputeTime struct {
	distribution.Spec[units.Duration]
	// Per is [strategy.PerDevice] for one draw that a device keeps. Otherwise each turn has its own.
	Per strategy.Per `json:"per,omitempty"`

	// malformed is the error in the text that Shorthand was given.
	malformed error
}

// Shorthand reads Fixed alone.
func (c *ComputeTime) Shorthand(text string) {
	*c = ComputeTime{Spec: distribution.Spec[units.Duration]{Fixed: new(units.Duration)}}
	c.malformed = c.Fixed.UnmarshalText([]byte(text))
}

// MarshalJSON writes Fixed alone if that is all there is.
func (c ComputeTime) MarshalJSON() ([]byte, error) {
	if c.Fixed != nil && c.Max == 0 {
		return json.Marshal(c.Fixed)
	}
	type withoutMethods ComputeTime
	return json.Marshal(withoutMethods(c))
}

// compile returns nil if no time is given.
func (c ComputeTime) compile() (*distribution.Distribution, error) {
	if c.malformed != nil {
		return nil, c.malformed
	}
	if c.Per != "" {
		if err := checkOneOf("per", toLower(c.Per), strategy.PerMessage, strategy.PerDevice, strategy.PerDeviceRound); err != nil {
			return nil, err
		}
	}
	compiled, err := c.Compile("time", units.Duration(time.Second))
	if compiled == nil && err == nil && c != (ComputeTime{}) {
		return nil, fmt.Errorf("give a time such as 5s, or one of %s", distribution.Names)
	}
	return compiled, err
}

// varies reports whether the time is drawn.
func (c ComputeTime) varies() bool { return c.Fixed == nil && c != ComputeTime{} }

// Median returns the time that half of the draws stay below, or zero if no time is given.
func (c ComputeTime) Median() time.Duration {
	compiled, _ := c.compile() // Check has compiled it before.
	if compiled == nil {
		return 0
	}
	return time.Duration(min(compiled.Median(), float64(fleet.Horizon)))
}

func (t Times) check() error {
	if min(t.Phone, t.Startup) < 0 || t.Logical.Fixed != nil && *t.Logical.Fixed < 0 {
		return strict.Errorf("times", "cannot be negative")
	}
	_, err := t.Logical.compile()
	return strict.At("times.logical", err)
}

// pace returns how fast an entry's logical devices compute, by what the task file says.
func (t *Task) pace(e Entry) fleet.Pace {
	logical := e.Times.Logical
	pace := fleet.Pace{Takes: logical.Median(), AtOnce: e.Slots(), PerDevice: toLower(logical.Per) == strategy.PerDevice}
	if logical.varies() {
		pace.Varies, _ = logical.compile() // Check has compiled it before.
	}
	if pace.Takes == 0 {
		for _, op := range t.Operators {
			pace.Takes += time.Duration(op.With.Compute)
		}
	}
	return pace
}

// WaitsOutTimes reports whether devices take their compute times on the real clock too. Otherwise those times only
// say how to split a grade between servers and phones.
func (t *Task) WaitsOutTimes() bool {
	return t.TracksDevices() || t.Profiles != "" || slices.ContainsFunc(t.Fleet, func(e Entry) bool { return e.Times.Logical.varies() })
}
