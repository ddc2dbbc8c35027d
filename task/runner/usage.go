package runner

import (
	"slices"
	"time"

	"github.com/simdc/deviceflow/sim/fleet"
)

// maxParticipants is about how many devices a result lists.
const maxParticipants = 1000

// A Fate is how a device's turn ended.
type Fate string

// The fates.
const (
	Delivered  Fate = "delivered"  // The cloud took the update.
	Stale      Fate = "stale"      // The update came too late, and the built-in cloud left it out.
	Dropped    Fate = "dropped"    // The strategy lost the update.
	Failed     Fate = "failed"     // The device made no update.
	Unfinished Fate = "unfinished" // The task stopped first.
)

// A JournalEntry describes one turn. Its times are seconds on the task's clock.
type JournalEntry struct {
	Round int `json:"round"`
	// Device is the device's id, or the name that its profile gives it. In that case ID has the id.
	Device   string  `json:"device"`
	ID       string  `json:"id,omitempty"`
	Selected float64 `json:"selected"`
	// Ended is nil if the task stopped first.
	Ended *float64 `json:"ended"`
	Fate  Fate     `json:"fate"`
	// Staleness is how many versions the update's model was behind when it arrived. It is nil if it never did.
	Staleness *int  `json:"staleness"`
	Bytes     int64 `json:"bytes"`
}

func (l *ledger) entry(t *turn, fate Fate, at time.Duration, staleness int) JournalEntry {
	id := t.ID(l.grades)
	entry := JournalEntry{Round: int(t.round), Device: l.profiles.Of(id).Name, Selected: t.selected.Seconds(), Fate: fate, Bytes: t.bytes}
	if entry.Device != id {
		entry.ID = id
	}
	if fate != Unfinished {
		entry.Ended = new(at.Seconds())
	}
	if staleness != neverArrived {
		entry.Staleness = new(staleness)
	}
	return entry
}

// Usage says what a run asked of its devices.
type Usage struct {
	Work Work `json:"work,omitzero"`
	// Participation lists all devices, or about a thousand at even steps through a larger fleet.
	Participation []Participant `json:"participation,omitempty"`
}

// Work sums up turns by their fates. All but those in Used were wasted.
type Work struct {
	Used       Effort `json:"used"`
	Stale      Effort `json:"stale"`
	Dropped    Effort `json:"dropped"`
	Failed     Effort `json:"failed"`
	Unfinished Effort `json:"unfinished"`
}

func (w *Work) of(fate Fate) *Effort {
	switch fate {
	case Delivered:
		return &w.Used
	case Stale:
		return &w.Stale
	case Dropped:
		return &w.Dropped
	case Failed:
		return &w.Failed
	default:
		return &w.Unfinished
	}
}

// Total sums up all turns.
func (w Work) Total() (total Effort) {
	for _, e := range []Effort{w.Used, w.Stale, w.Dropped, w.Failed, w.Unfinished} {
		total.Turns += e.Turns
		total.Seconds += e.Seconds
		total.Bytes += e.Bytes
	}
	return total
}

// An Effort is some turns, how long their devices were busy, and the size of the updates that they sent.
type Effort struct {
	Turns   int     `json:"turns"`
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"bytes"`
}

func (e *Effort) add(t *turn, ended time.Duration) {
	e.Turns++
	e.Seconds += (ended - t.selected).Seconds()
	e.Bytes += t.bytes
}

// A Participant is a device, with how often it was selected, and how often the cloud took its update.
type Participant struct {
	Device   string `json:"device"`
	Selected int    `json:"selected"`
	Used     int    `json:"used"`
}

// A usageCounter keeps a [Usage] up to date.
type usageCounter struct {
	Usage
	// step is the distance between a grade's devices in Participation, and starts has the index there of each grade's first.
	step   int
	starts []int
}

// newUsageCounter goes on from the usage of the runs that this one resumes.
func newUsageCounter(grades []*fleet.Grade, devices int, earlier Usage) *usageCounter {
	c := &usageCounter{Usage: Usage{Work: earlier.Work}, step: (devices + maxParticipants - 1) / maxParticipants}
	for _, grade := range grades {
		c.starts = append(c.starts, len(c.Participation))
		for device := 0; device < grade.Devices; device += c.step {
			c.Participation = append(c.Participation, Participant{Device: grade.DeviceID(grade.First + device)})
		}
	}
	copy(c.Participation, earlier.Participation)
	return c
}

// participant returns nil if the device is not listed.
func (c *usageCounter) participant(device fleet.Selection) *Participant {
	if int(device.Device)%c.step != 0 {
		return nil
	}
	return &c.Participation[c.starts[device.Grade]+int(device.Device)/c.step]
}

func (c *usageCounter) countSelection(device fleet.Selection) {
	if p := c.participant(device); p != nil {
		p.Selected++
	}
}

func (c *usageCounter) countEnd(t *turn, fate Fate, at time.Duration) {
	c.Work.of(fate).add(t, at)
	if p := c.participant(t.Selection); p != nil && fate == Delivered {
		p.Used++
	}
}

func (c *usageCounter) clone() Usage {
	return Usage{Work: c.Work, Participation: slices.Clone(c.Participation)}
}
