package meter

import "github.com/simdc/deviceflow/phones/android"

const (
	// firstReadings is how many readings give a first convention. They may all be one stale figure, such as
	// the current of a cable that was just pulled, so later readings can outvote them.
	firstReadings = 5
	// enoughReadings is how many readings settle the convention for good.
	enoughReadings = 300
	// maxMilliamps is more than any phone's battery gives. Gauges answer with such numbers when they fail.
	maxMilliamps = 20_000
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
	c.readings = append(c.readings, s.Raw)
	if len(c.readings) >= firstReadings {
		c.convention = android.Calibrate(c.readings)
	}
}

// drawn returns a sample's current in mA, or a missing value if the reading cannot be right.
func (s Sample) drawn(c android.Convention) Value {
	milliamps := c.Drawn(s.Raw) / 1000
	tooLarge := max(milliamps, -milliamps) > maxMilliamps
	// A phone that runs on its battery always draws some current.
	noDischarge := s.Supply == android.OnBattery && milliamps <= 0
	if tooLarge || noDischarge {
		return android.Missing()
	}
	return milliamps
}
