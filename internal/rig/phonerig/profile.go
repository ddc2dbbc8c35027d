package phonerig

import "time"

// A Profile says what kind of phone to simulate. The vendors are invented, but real vendors have these quirks.
type Profile struct {
	Model     string
	SDK       int
	Release   string
	MemoryGB  float64
	Cores     int
	Gigahertz float64

	// Gauge is the one place that gives the current: a folder under /sys/class/power_supply, "cmd",
	// "batteryproperties" or "dumpsys". With none, every source is denied.
	Gauge string
	// PerMilliamp is what the gauge shows for each mA that leaves the battery.
	PerMilliamp float64
	// Load is the mA that the phone uses, by the seconds that it has been on. The default is 412.
	Load func(seconds float64) float64
	// Plugged phones get 650 mA through a cable.
	Plugged bool
	// SlowLaunch is how long `am start -W` waits, while the app already runs.
	SlowLaunch time.Duration
	// HiddenStat denies /proc/PID/stat.
	HiddenStat bool

	// Unauthorized phones never accept the computer's key.
	Unauthorized bool
	// FullDisk fails every push.
	FullDisk bool
}

// The profiles. The first two are of the default grade high, and the others low.
var (
	Stock = Profile{
		Model: "Simulated Stock", SDK: 34, Release: "14", MemoryGB: 11.2, Cores: 8, Gigahertz: 2.85,
		Gauge: "battery", PerMilliamp: -1000,
	}
	Guarded = Profile{
		Model: "Simulated Guarded", SDK: 36, Release: "16", MemoryGB: 15.1, Cores: 8, Gigahertz: 3.3,
		Gauge: "cmd", PerMilliamp: 1,
	}
	Milli = Profile{
		Model: "Simulated Milli", SDK: 30, Release: "11", MemoryGB: 7.3, Cores: 8, Gigahertz: 2.3,
		Gauge: "dumpsys", PerMilliamp: -1,
	}
	Inverse = Profile{
		Model: "Simulated Inverse", SDK: 28, Release: "9", MemoryGB: 3.6, Cores: 8, Gigahertz: 2,
		Gauge: "Battery", PerMilliamp: 1000,
	}
	Sealed = Profile{
		Model: "Simulated Sealed", SDK: 29, Release: "10", MemoryGB: 5.5, Cores: 8, Gigahertz: 2.2,
		HiddenStat: true,
	}
	Old = Profile{
		Model: "Simulated Old", SDK: 23, Release: "6.0.1", MemoryGB: 1.8, Cores: 4, Gigahertz: 1.2,
		Gauge: "batteryproperties", PerMilliamp: -1000, HiddenStat: true,
	}
)

// old reports whether the phone lacks the shell protocol. Its shell is then a terminal, and gives no exit status.
func (p Profile) old() bool { return p.SDK < 24 }

const (
	cableMilliamps = 650
	millivolts     = 3871
)

// gauge returns what the battery's gauge shows.
func (p Profile) gauge(seconds float64) int {
	drawn := 412.0
	if p.Load != nil {
		drawn = p.Load(seconds)
	}
	if p.Plugged {
		drawn -= cableMilliamps
	}
	return int(drawn * p.PerMilliamp)
}
