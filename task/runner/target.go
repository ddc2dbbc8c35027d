package runner

import (
	"maps"
	"slices"

	"github.com/simdc/deviceflow/task"
)

// A Target is a value that the task wants a metric to reach, and when it first did.
type Target struct {
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`
	// AtMost says that the metric was to fall to the value, and not to rise to it.
	AtMost  bool `json:"at_most,omitempty"`
	Reached bool `json:"reached"`
	// Round is the first whose model reached the value, and Seconds is its end. Both are nil if none did.
	Round   *int     `json:"round,omitempty"`
	Seconds *float64 `json:"seconds,omitempty"`
}

// reachedTargets holds a task's targets against its rounds, in the order of their metrics' names.
func reachedTargets(t *task.Task, rounds []Round) (targets []Target) {
	for _, metric := range slices.Sorted(maps.Keys(t.Target)) {
		target := Target{Metric: metric}
		target.Value, target.AtMost = t.Target[metric].Bound(metric)
		if i := slices.IndexFunc(rounds, target.isReachedIn); i >= 0 {
			target.Reached, target.Round, target.Seconds = true, new(rounds[i].Round), new(rounds[i].At)
		}
		targets = append(targets, target)
	}
	return targets
}

func (t Target) isReachedIn(round Round) bool {
	value, scored := round.Get(t.Metric)
	if t.AtMost {
		return scored && value <= t.Value
	}
	return scored && value >= t.Value
}
