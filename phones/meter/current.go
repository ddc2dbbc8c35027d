package meter

import "github.com/simdc/deviceflow/phones/android"

const (
	// The first readings give a convention at once. They may all be one stale figure, such as that of
	// the cable that was just pulled, so later ones can outvote them.
	firstReadings, enoughReadings = 5, 300
	// mostMilliamps is more than any phone's battery gives. Gauges answer with such numbers when they fail.
	mostMilliamps = 20_000
)

// A calibration learns a gauge's convention from readings on battery, whenever those come.
type calibration struct {
	readings   []Value
	convention android.Convention
}

func (c *calibration) learn(s Sample) {
	if s.Supply != android.OnBattery || s.Raw.Or(0) == 0 || len(c.readings) == enoughReadings {
		return
	}
	if c.readings = append(c.readings, s.Raw); len(c.readings) >= firstReadings {
		c.convention = android.Calibrate(c.readings)
	}
}

// drawn returns a sample's current in mA. A phone that answers from its battery draws some, so a
// gauge that then shows none, or a charge, has not been read.
func (s Sample) drawn(c android.Convention) Value {
	milliamps := c.Drawn(s.Raw) / 1000
	if max(milliamps, -milliamps) > mostMilliamps || s.Supply == android.OnBattery && milliamps <= 0 {
		return android.Missing()
	}
	return milliamps
}
