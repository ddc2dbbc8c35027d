package fleet

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/simdc/deviceflow/internal/distribution"
	"github.com/simdc/deviceflow/internal/splitmix"
)

// Horizon is the latest time on a task's clock. Later times are cut to it, so that no sum of two overflows.
const Horizon = 100 * 365 * 24 * time.Hour

// A Pace is how fast a grade's devices compute, unless their profiles say.
type Pace struct {
	// Takes is the time for one device.
	Takes time.Duration
	// Varies, if set, gives that time in place of Takes. It is drawn for each turn, or with PerDevice once for each device.
	Varies    *distribution.Distribution
	PerDevice bool
	// AtOnce is how many devices compute at the same time, or zero for all.
	AtOnce int
}

// readyAt returns when a device that is selected now will have fetched the model and computed its update.
func (s *Selector) readyAt(device Selection, now time.Duration, modelBytes int64) time.Duration {
	pace := s.options.Grades[device.Grade].Pace
	begins, takes := now, pace.Takes
	if pace.Varies != nil {
		takes = s.drawTime(pace, device)
	}
	if profiles := s.options.Profiles; profiles != nil {
		own := profiles.Of(device.ID(s.options.Grades))
		begins = min(begins+own.Download(modelBytes), Horizon)
		if own.Row != nil && own.Row.Compute > 0 {
			takes = own.Row.Compute
		}
	}
	takes = min(takes, Horizon)
	if pace.AtOnce == 0 {
		return min(begins+takes, Horizon)
	}

	slots := &s.slots[device.Grade]
	if slots.Len() == pace.AtOnce {
		free, _ := slots.Take()
		begins = max(begins, free)
	}
	ready := min(begins+takes, Horizon)
	slots.Add(ready, struct{}{})
	return ready
}

// drawTime does not depend on who else is selected, so that variants of a task meet the same stragglers.
func (s *Selector) drawTime(pace Pace, device Selection) time.Duration {
	round := s.round
	if pace.PerDevice {
		round = 0
	}
	bits := splitmix.At(stream(s.options.Seed, round, forPace).Uint64(), xxhash.Sum64String(device.ID(s.options.Grades)))
	return time.Duration(min(pace.Varies.Draw(bits), float64(Horizon)))
}
