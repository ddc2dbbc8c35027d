package aggregator

import (
	"math"
	"reflect"
	"strings"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/units"
)

// A Rule says when to aggregate, which is at the first of the triggers that are set, and how.
type Rule struct {
	// Updates triggers when so many updates are waiting.
	Updates int `json:"updates,omitempty"`
	// Samples triggers when the waiting updates have this many samples together.
	Samples int `json:"samples,omitempty"`
	// Every triggers at this interval, if an update is waiting.
	Every units.Duration `json:"every,omitzero"`
	// Deadline triggers so long after a round's start. Only a task knows when that is, so it calls [Aggregator.CloseRound].
	Deadline units.Duration `json:"deadline,omitzero"`
	// MaxStaleness is how many versions behind an update's model may be. An update that is s behind
	// moves the model 1/√(1+s) as far. Updates that are further behind are counted and left out. Nil means zero.
	MaxStaleness *int `json:"max_staleness,omitempty"`

	Weighting Weighting `json:"weighting,omitempty"`
	Optimizer Optimizer `json:"optimizer,omitempty"`
	// Run is a program that makes each model in the optimizer's place, and Timeout is how long it may take for one.
	Run     []string       `json:"run,omitempty"`
	Timeout units.Duration `json:"timeout,omitzero"`
}

// A Weighting says how much each update counts in the mean.
type Weighting string

// The weightings.
const (
	BySamples Weighting = "samples" // This is the default, as in FedAvg.
	Equal     Weighting = "equal"   // This is as in FedBuff.
)

// IsZero reports whether nothing is set.
func (r Rule) IsZero() bool { return reflect.DeepEqual(r, Rule{}) }

// Check says what is wrong with r.
func (r Rule) Check() error {
	switch {
	case r.Updates < 0:
		return strict.Errorf("updates", "must be 1 or more, not %d", r.Updates)
	case r.Samples < 0:
		return strict.Errorf("samples", "must be 1 or more, not %d", r.Samples)
	case r.Every != 0 && r.Every < 1e6:
		return strict.Errorf("every", "must be 1ms or more, not %v", r.Every)
	case r.Deadline != 0 && r.Deadline < 1e6:
		return strict.Errorf("deadline", "must be 1ms or more, not %v", r.Deadline)
	case r.maxStaleness() < 0:
		return strict.Errorf("max_staleness", "must be 0 or more, not %d", *r.MaxStaleness)
	case r.Run != nil && len(r.Run) == 0:
		return strict.Errorf("run", "must be a program and its arguments, as in [python3, server.py]")
	case r.Run != nil && len(r.Optimizer) > 0:
		return strict.Errorf("run", "takes the optimizer's place; give one or the other")
	case r.Timeout < 0 || r.Timeout != 0 && r.Run == nil:
		return strict.Errorf("timeout", "must be positive, and is only for run")
	}
	if r.Weighting != "" {
		if _, err := strict.Choose("weighting", r.Weighting, BySamples, Equal); err != nil {
			return err
		}
	}
	return strict.At("optimizer", r.Optimizer.check())
}

// Triggered reports whether the aggregator ever aggregates by itself.
func (r Rule) Triggered() bool { return r.Updates > 0 || r.Samples > 0 || r.Every > 0 }

func (r *Rule) maxStaleness() int {
	if r.MaxStaleness == nil {
		return 0
	}
	return *r.MaxStaleness
}

// weigh returns what an update adds to the divisor of the mean, and the factor of its deltas.
func (r *Rule) weigh(samples, staleness int) (mass, weight float64) {
	mass = float64(samples)
	if strings.EqualFold(string(r.Weighting), string(Equal)) {
		mass = 1
	}
	return mass, mass / math.Sqrt(float64(1+staleness))
}
