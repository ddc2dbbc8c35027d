package report

import (
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// A measure is a number that each round has. It is NaN in a round that lacks it.
type measure struct {
	// key is the measure's name for `--plot`.
	key   string
	label string
	// axis is the label of a chart's y axis.
	axis string
	of   func(*runner.Round) float64
	// isScore says that the measure scores the model, and is not a count or a time.
	isScore bool
}

const accuracy = "accuracy"

// These score the built-in model.
var (
	aucMeasure = measure{"auc", "AUC on held-out devices", "AUC",
		func(r *runner.Round) float64 { return text.OrNaN(r.AUC) }, true}
	lossMeasure = measure{"loss", "loss on held-out devices", "loss",
		func(r *runner.Round) float64 { return text.OrNaN(r.Loss) }, true}
	accuracyMeasure = measure{accuracy, "accuracy on held-out devices", accuracy,
		func(r *runner.Round) float64 { return text.OrNaN(r.Accuracy) }, true}
	trainLossMeasure = measure{"train_loss", "training loss", "loss",
		func(r *runner.Round) float64 { return text.OrNaN(r.Train.Loss) }, true}
	trainAccuracyMeasure = measure{"train_accuracy", "training accuracy", accuracy,
		func(r *runner.Round) float64 { return text.OrNaN(r.Train.Accuracy) }, true}

	builtInScores = []measure{aucMeasure, lossMeasure, accuracyMeasure, trainLossMeasure, trainAccuracyMeasure}
)

// Any task has these.
var (
	updatesMeasure = measure{"updates", "updates in a round", "updates",
		func(r *runner.Round) float64 { return float64(r.Updates) }, false}
	secondsMeasure = measure{"seconds", "seconds in a round", "seconds",
		func(r *runner.Round) float64 { return r.Seconds }, false}
	stalenessMeasure = measure{"staleness", "mean staleness of a round's updates", "versions", meanStaleness, false}

	trafficMeasures = []measure{updatesMeasure, secondsMeasure, stalenessMeasure}
)

func meanStaleness(r *runner.Round) float64 {
	var sum, updates int
	for staleness, n := range r.Staleness {
		sum += staleness * n
		updates += n
	}
	return float64(sum) / float64(updates)
}

// namedMeasure is a metric that a model program gives.
func namedMeasure(name string) measure {
	return measure{key: name, label: name, axis: name, isScore: true, of: func(r *runner.Round) float64 {
		if value, scored := r.Get(name); scored {
			return value
		}
		return math.NaN()
	}}
}

// namedScores returns the metrics that the runs' model programs gave in any round.
func (all Results) namedScores() (scores []measure) {
	seen := map[string]bool{}
	for _, r := range all {
		for _, round := range r.Rounds {
			if len(round.Metrics) == 0 {
				continue
			}
			for _, name := range round.Names() {
				if !seen[name] {
					seen[name] = true
					scores = append(scores, namedMeasure(name))
				}
			}
		}
	}
	return scores
}

// scores returns the measures that sum up the runs' models. There are none if no model was scored.
func (all Results) scores() []measure {
	if named := all.namedScores(); len(named) > 0 || !all.builtInScoresMatter() {
		return named
	}
	return []measure{lossMeasure, aucMeasure, accuracyMeasure}
}

// builtInScoresMatter reports whether any round's AUC differs from 0.5, which is the score of a model that has learned
// nothing, or whether a scored model learned nothing because no update reached it.
func (all Results) builtInScoresMatter() bool {
	return slices.ContainsFunc(all, func(r *runner.Result) bool {
		starved := updates(r) == 0
		return slices.ContainsFunc(r.Rounds, func(round runner.Round) bool { return round.AUC != nil && (*round.AUC != 0.5 || starved) })
	})
}

func updates(r *runner.Result) (n int) {
	for _, round := range r.Rounds {
		n += round.Updates
	}
	return n
}

// measures returns all that can be plotted of the runs' rounds.
func (all Results) measures() []measure {
	if named := all.namedScores(); len(named) > 0 {
		return slices.Concat(named, trafficMeasures)
	}
	return slices.Concat(builtInScores, trafficMeasures)
}

// findMeasure looks a key up as it is written, and then in any letter case.
func findMeasure(measures []measure, key string) (measure, bool) {
	i := slices.IndexFunc(measures, func(m measure) bool { return m.key == key })
	if i < 0 {
		i = slices.IndexFunc(measures, func(m measure) bool { return strings.EqualFold(m.key, key) })
	}
	if i < 0 {
		return measure{}, false
	}
	return measures[i], true
}

// last returns the measure of the last round that has it.
func (m measure) last(r *runner.Result) float64 {
	value, _ := m.lastIn(r.Rounds)
	return value
}

// lastIn returns the measure of the last of some rounds that has it, and that round's number. They are NaN and 0 if none has.
func (m measure) lastIn(rounds []runner.Round) (value float64, round int) {
	for i := range slices.Backward(rounds) {
		if value := m.of(&rounds[i]); !math.IsNaN(value) {
			return value, rounds[i].Round
		}
	}
	return math.NaN(), 0
}

// meanOverRounds returns the mean of the measure over the rounds that have it.
func (m measure) meanOverRounds(r *runner.Result) float64 {
	var sum, rounds float64
	for i := range r.Rounds {
		if value := m.of(&r.Rounds[i]); !math.IsNaN(value) {
			sum += value
			rounds++
		}
	}
	return sum / rounds
}
