package runner

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
)

// A scorer scores the run's models, unless it cannot know what their weights mean.
//
// A task without a model's program has a list of weights. They are scored as logistic regression on the datasets' features
// for as long as the devices' updates look like that.
type scorer struct {
	runner *Runner
	// learned and foreign are set once any message has had the field of that name.
	learned, foreign atomic.Bool
}

// observe must see each message that a device sends. Any goroutine may call it.
func (s *scorer) observe(m *fleet.Message) {
	if m.Learned && !s.learned.Load() {
		s.learned.Store(true)
	}
	if m.Foreign {
		s.foreign.Store(true)
	}
}

// whyNot says in a sentence why there is no score, or returns "" if models are scored.
func (s *scorer) whyNot() string {
	const remedy = "To score a model of your own, give its program, as in model: {run: [python3, model.py]}."
	switch t := s.runner.task; {
	case t.Model.Dense(), t.Model.Use != "":
		return ""
	case s.foreign.Load():
		return "The model is not scored: its operators use weights that are not their rows' features, so it is not known to be " +
			"logistic regression. If it is, say model: {use: logistic-regression}. " + remedy
	case s.learned.Load() || t.TrainsBuiltIn():
		return ""
	case t.HasPrograms():
		return "The model is not scored, since no operator has changed a weight. " + remedy
	default:
		return "The model is not scored, since no operator trains it."
	}
}

// whyNoMetrics says in a sentence that the model's program gave no metric in any of the rounds, or returns "".
func (s *scorer) whyNoMetrics(rounds []Round) string {
	r := s.runner
	if !r.task.Model.Dense() || r.model == nil || slices.ContainsFunc(rounds, func(round Round) bool { return len(round.Metrics) > 0 }) {
		return ""
	}
	if len(r.task.Datasets) > 0 && len(r.data.HeldOut()) == 0 {
		return "The model's program gave no finite metric, and no rows are held out for it. Give a table of labels `test: 0.2`."
	}
	return "The model's program gave no finite metric."
}

// score returns a model's score on the held-out rows, and on some of the fleet's own. Both are empty if it cannot be scored.
func (s *scorer) score(ctx context.Context, round int, model *operator.Model) (test, train aggregator.Score, err error) {
	if model == nil || s.whyNot() != "" {
		return test, train, nil
	}
	r := s.runner
	if !model.Dense() {
		train = aggregator.Evaluate(model, r.data.Train...)
	}
	test, err = r.definition.Score(ctx, round, model, r.data)
	return test, train, err
}

// baseline returns the accuracy of always predicting the commoner label, or nil unless the built-in model is scored.
func (s *scorer) baseline() *float64 {
	if s.runner.task.Model.Dense() || s.whyNot() != "" {
		return nil
	}
	return aggregator.Baseline(s.runner.data.Test...)
}
