// Package profile says what each device is like: its name, its link, how long it computes, and how often it drops out.
//
// A [Network] gives all devices their links, and a [Table] has a [Profile] for some or all of them. A [Fleet] joins the
// two, and deals the table's rows to devices. The package knows nothing of the proxy, so that simulators can use it too.
package profile

import (
	"time"

	"github.com/simdc/deviceflow/internal/link"
)

// A Profile is a row of a table. A cell that is empty leaves its field zero, or nil.
type Profile struct {
	// Device is the id of the device that the row belongs to. A row without one is dealt.
	Device string
	// Name stands for the device in journals, draws and availability tables.
	Name string

	// Up, Down and Latency replace those of the Network.
	Up, Down Rate
	Latency  *time.Duration

	// Compute is how long the device works on each result.
	Compute time.Duration
	// Dropout is the chance that a result is lost. It replaces that of a strategy.
	Dropout *float64
}

// applyTo returns a link with the values that the profile gives.
func (p *Profile) applyTo(s link.Settings) link.Settings {
	if p.Up > 0 {
		s.Up = float64(p.Up)
	}
	if p.Down > 0 {
		s.Down = float64(p.Down)
	}
	if p.Latency != nil {
		s.Latency = *p.Latency
	}
	return s
}

// Slows reports whether the profile slows the device's link.
func (p *Profile) Slows() bool { return p.applyTo(link.Settings{}) != link.Settings{} }

// Drops reports whether the profile can lose a result.
func (p *Profile) Drops() bool { return p.Dropout != nil && *p.Dropout > 0 }

// NeedsDevice reports whether any of the profile is lost on a sender that names no device.
func (p *Profile) NeedsDevice() bool {
	return p.Device != "" || p.Name != "" || p.Compute > 0 || p.Dropout != nil
}
