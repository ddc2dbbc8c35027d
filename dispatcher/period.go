package dispatcher

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/simdc/deviceflow/shelf"
	"github.com/simdc/deviceflow/strategy"
)

// A period is a run of rounds that share one strategy and one seed. Changing either begins a new period, and the
// rounds that have closed keep the old one. Periods are part of the stored state, so that this holds across a restart.
type period struct {
	// FirstRound is the Index of the period's first round.
	FirstRound int   `json:"since"`
	Seed       int64 `json:"seed"`
	// Spec is the strategy's [strategy.Spec], as JSON.
	Spec json.RawMessage `json:"strategy"`
	// Began is when the period's first round started, moved later by each pause since. It is zero until then.
	Began time.Time `json:"began,omitzero"`
	// Pace says when the next message may be released, if the strategy has a rate. The period's rounds share it.
	Pace strategy.Pace `json:"pace,omitempty"`

	// strategy is Spec, compiled.
	strategy *strategy.Strategy
}

// origin returns the time at which t is 0 in the strategy's formulas.
func (p *period) origin() time.Time { return p.strategy.Origin(p.Began) }

// restartPace keeps a strategy that has a rate from catching up on the time before now.
func (p *period) restartPace(now time.Time) {
	if p.strategy.Paced() && !p.Began.IsZero() {
		p.Pace = p.strategy.Open(p.Pace, p.origin(), now)
	}
}

// compile sets the strategy of a period that was read from the store. Mostly that is the flow's current strategy,
// which need not be compiled again. For any other, fill supplies the files that it names.
func (p *period) compile(current *strategy.Strategy, fill func(*strategy.File) error) error {
	if bytes.Equal(p.Spec, encodeSpec(current)) {
		p.strategy = current
		return nil
	}
	var spec strategy.Spec
	if err := json.Unmarshal(p.Spec, &spec); err != nil {
		return err
	}
	spec, err := spec.WithFiles(fill)
	if err != nil {
		return err
	}
	p.strategy, err = strategy.Compile(spec, math.MaxInt32)
	return err
}

// keepTraceReadings keeps the schedule of a period that was stored before traces had options.
func (p *period) keepTraceReadings() {
	var spec strategy.Spec
	if json.Unmarshal(p.Spec, &spec) == nil && spec.KeepTraceReadings() { // compile reports a spec that is damaged.
		p.Spec, _ = json.Marshal(spec) // It came from JSON.
	}
}

func encodeSpec(s *strategy.Strategy) json.RawMessage {
	data, _ := json.Marshal(s.Spec()) // A spec that compiled has no NaN, which is the only value that JSON refuses.
	return data
}

// periodIndex returns where s.Periods has the period of the round with the given Index.
func (s *state) periodIndex(round int) int {
	i := len(s.Periods) - 1
	for s.Periods[i].FirstRound > round {
		i--
	}
	return i
}

// StoredStrategies returns the strategies that a source's last commit still needs. A dispatcher that starts from that
// commit asks Options.Fill for their files. The error wraps [shelf.ErrDamaged] if the commit cannot be read.
func StoredStrategies(ctx context.Context, source Source) ([]strategy.Spec, error) {
	data, _, err := source.State(ctx)
	if err != nil || data == nil {
		return nil, err
	}
	var stored struct {
		Periods []period `json:"rules"`
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("%w: %w", shelf.ErrDamaged, err)
	}
	specs := make([]strategy.Spec, len(stored.Periods))
	for i, p := range stored.Periods {
		if err := json.Unmarshal(p.Spec, &specs[i]); err != nil {
			return nil, fmt.Errorf("%w: %w", shelf.ErrDamaged, err)
		}
	}
	return specs, nil
}
