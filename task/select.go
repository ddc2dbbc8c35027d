package task

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
)

// Select says how many devices work, out of those that are idle and online. It has one of its fields.
type Select struct {
	// Count is how many are selected at the start of each round.
	Count *int `json:"count,omitempty"`
	// Concurrency is how many are kept busy: whenever one ends its turn, another is selected.
	Concurrency *int `json:"concurrency,omitempty"`
}

// Devices returns the count or the concurrency, or zero if there is neither.
func (s Select) Devices() int {
	switch {
	case s.Count != nil:
		return *s.Count
	case s.Concurrency != nil:
		return *s.Concurrency
	default:
		return 0
	}
}

// Refills reports whether devices are selected during a round, and not only at its start.
func (s Select) Refills() bool { return s.Concurrency != nil }

// TracksDevices reports whether the server awaits each device that it has selected. It then waits for a lost device too,
// and the task ends with its last round. Otherwise the server sees only the flow, and the task ends once that is empty.
func (t *Task) TracksDevices() bool {
	rule := t.Cloud.Aggregate
	return t.Select.Devices() > 0 || rule.Updates > 0 || rule.Deadline > 0
}

// RoundsOverlap reports whether a round can end while some of its devices are still computing.
func (t *Task) RoundsOverlap() bool {
	rule := t.Cloud.Aggregate
	return t.TracksDevices() && (rule.Triggered() || rule.Deadline > 0 || t.Cloud.URL != "")
}

// Rule returns the rule of the built-in cloud. Under a concurrency, updates of any staleness count unless it says otherwise.
func (t *Task) Rule() aggregator.Rule {
	rule := t.Cloud.Aggregate
	if t.Select.Refills() && rule.MaxStaleness == nil {
		rule.MaxStaleness = new(math.MaxInt32)
	}
	return rule
}

// MostSelected returns how many of an entry's devices can be selected at one time.
func (t *Task) MostSelected(e Entry) int {
	if n := t.Select.Devices(); n > 0 {
		return min(n, e.Devices)
	}
	return fleet.Sampled(t.Sample, e.Devices)
}

// checkSelect checks the selection, and that rounds can close as the task says.
func (t *Task) checkSelect() error {
	if err := strict.At("select", t.checkSelectedDevices()); err != nil {
		return err
	}
	inRound := t.Devices() // A device is selected at most once in a round.
	if t.Select.Count != nil {
		inRound = *t.Select.Count
	} else if !t.Select.Refills() {
		inRound = 0
		for _, e := range t.Fleet {
			inRound += t.MostSelected(e)
		}
	}
	if updates := t.Cloud.Aggregate.Updates; updates > inRound {
		return strict.Errorf("cloud.aggregate.updates", "is %d, and a round selects at most %d devices", updates, inRound)
	}
	return nil
}

func (t *Task) checkSelectedDevices() error {
	s := t.Select
	switch {
	case s == Select{}:
		return nil
	case s.Count != nil && s.Concurrency != nil:
		return errors.New("give count or concurrency, not both")
	case t.Sample != 1:
		return errors.New("takes the place of sample; give one of the two")
	case s.Count != nil:
		return CheckRange("count", *s.Count, 1, t.Devices())
	}
	if err := CheckRange("concurrency", *s.Concurrency, 1, t.Devices()); err != nil {
		return err
	}
	_, compiled, _ := t.CompileFlow(time.Time{}) // checkFlow has compiled it before.
	switch {
	case !t.RoundsOverlap():
		return strict.Errorf("concurrency", "needs a rule that closes rounds, as in cloud: {aggregate: {updates: 10}}")
	case compiled.Scheduled():
		return strict.Errorf("concurrency", "leaves no moment at which all have reported, which points and curves wait for; "+
			"use `delay` or `rate` in the strategy")
	case compiled.LargestBatch() > *s.Concurrency:
		return strict.Errorf("concurrency", "is too low to fill the strategy's batches of %d", compiled.LargestBatch())
	case slices.ContainsFunc(t.Fleet, func(e Entry) bool { return e.usesPhones() }):
		return strict.Errorf("concurrency", "cannot be split between servers and phones; use count")
	}
	return nil
}
