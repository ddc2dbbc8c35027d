// Package meter samples a phone's current, voltage, CPU, memory and traffic, and sums them up by stage.
//
// It serves the deviceflow command, and its names may change in any release.
package meter

import (
	"time"

	"github.com/simdc/deviceflow/phones/android"
)

// Value is a number that may be missing.
type Value = android.Value

// A Stage is a part of a measurement.
type Stage string

// The stages. A task goes through Training and After once in each round.
const (
	Idle     Stage = "idle"     // nothing has been started
	Launch   Stage = "launch"   // the program has been started, and has no work
	Training Stage = "training" // the program works
	After    Stage = "after"    // the program has finished its work, and still runs
	Closed   Stage = "closed"   // the program has been stopped
)

// Stages lists the stages in order.
var Stages = []Stage{Idle, Launch, Training, After, Closed}

// A Sample is one reading of a phone. Its stage, CPU and traffic are those of the time since the
// sample before, so the sample at a change of stage belongs to the stage that ends.
type Sample struct {
	Seconds float64 `json:"seconds"` // since the first sample, by the phone's clock
	Stage   Stage   `json:"stage"`
	Round   int     `json:"round,omitempty"`

	Supply     android.Supply `json:"supply"`
	Raw        Value          `json:"raw_current"`
	Milliamps  Value          `json:"current_ma"` // out of the battery; negative while it charges
	Millivolts Value          `json:"voltage_mv"`
	Counter    Value          `json:"counter_uah"` // charge left, by the gauge's own count
	Celsius    Value          `json:"battery_celsius"`

	CPU Value `json:"cpu_percent"` // of one core
	PSS Value `json:"pss_kib"`

	WiFiReceived Value `json:"wifi_received"` // bytes, of the whole phone
	WiFiSent     Value `json:"wifi_sent"`
	ADB          Value `json:"adb_bytes"` // bytes of the model, data and results, both ways

	// These are slow to read, so only the end of a stage has them. The app's bytes are the whole stage's.
	AppReceived Value `json:"app_received"`
	AppSent     Value `json:"app_sent"`
	Thermal     Value `json:"thermal_status"` // from 0, not throttled, to 6
	Skin        Value `json:"skin_celsius"`
}

// Sources say where a phone's figures came from. A field is empty if no source was found.
type Sources struct {
	Current    string             `json:"current"`
	Convention android.Convention `json:"convention"`
	Voltage    string             `json:"voltage"`
	AppTraffic string             `json:"app_traffic"`
}

// Subject says what was measured.
type Subject struct {
	Phone     string `json:"phone"`
	Model     string `json:"model"`
	Grade     string `json:"grade"`
	Simulated bool   `json:"simulated"`
	// Kind is "app" or "shell". Android schedules and restricts the two differently, so they are never averaged.
	Kind string `json:"kind"`
}

// Format is the version of a stored [Recording].
const Format = 1

// A Recording is all that was sampled on one phone.
type Recording struct {
	Format int `json:"format"`
	Subject
	Started time.Time `json:"started"`
	Sources Sources   `json:"sources"`
	Samples []Sample  `json:"samples"`
	// Error says why the samples end early, if they do.
	Error string `json:"error,omitempty"`
}
