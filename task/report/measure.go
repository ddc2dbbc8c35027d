package report

import (
	"math"

	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// A measure is a number that each round has. It is NaN in a round that lacks it.
type measure struct {
	// key is the measure's name in [Plots].
	key   string
	label string
	// axis is the label of a chart's y axis.
	axis string
	of   func(*runner.Round) float64
}

var (
	aucMeasure = measure{"auc", "AUC on held-out devices", "AUC",
		func(r *runner.Round) float64 { return text.OrNaN(r.AUC) }}
	lossMeasure = measure{"loss", "loss on held-out devices", "loss",
		func(r *runner.Round) float64 { return text.OrNaN(r.Loss) }}
	accuracyMeasure = measure{"accuracy", "accuracy on held-out devices", "accuracy",
		func(r *runner.Round) float64 { return text.OrNaN(r.Accuracy) }}
	trainLossMeasure = measure{"train_loss", "training loss", "loss",
		func(r *runner.Round) float64 { return text.OrNaN(r.Train.Loss) }}
	trainAccuracyMeasure = measure{"train_accuracy", "training accuracy", "accuracy",
		func(r *runner.Round) float64 { return text.OrNaN(r.Train.Accuracy) }}
	updatesMeasure = measure{"updates", "updates in a round", "updates",
		func(r *runner.Round) float64 { return float64(r.Updates) }}
	secondsMeasure = measure{"seconds", "seconds in a round", "seconds",
		func(r *runner.Round) float64 { return r.Seconds }}

	measures = []measure{aucMeasure, lossMeasure, accuracyMeasure, trainLossMeasure, trainAccuracyMeasure, updatesMeasure, secondsMeasure}
)

// isScore reports whether the measure scores the model, and is not a count or a time.
func (m measure) isScore() bool { return m.key != updatesMeasure.key && m.key != secondsMeasure.key }

// inLastRound returns the measure of a run's last round.
func (m measure) inLastRound(r *runner.Result) float64 {
	if len(r.Rounds) == 0 {
		return math.NaN()
	}
	return m.of(&r.Rounds[len(r.Rounds)-1])
}

// meanOverRounds returns the mean of the measure over a run's rounds.
func (m measure) meanOverRounds(r *runner.Result) float64 {
	sum := 0.0
	for i := range r.Rounds {
		sum += m.of(&r.Rounds[i])
	}
	return sum / float64(len(r.Rounds))
}
