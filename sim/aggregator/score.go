package aggregator

import (
	"math"
	"slices"

	"github.com/simdc/deviceflow/sim/operator"
)

// A Score says how well a model predicts some rows. A figure is nil if the rows cannot tell it.
type Score struct {
	Loss     *float64 `json:"loss"` // the mean log loss
	Accuracy *float64 `json:"accuracy"`
	AUC      *float64 `json:"auc"` // needs rows of both labels
	// Metrics has all that a model's program gave. Those of the names above are there as well.
	Metrics map[string]float64 `json:"metrics,omitempty"`
}

// Evaluate scores a sparse model, which may be nil, as logistic regression on all the rows together.
func Evaluate(model *operator.Model, sets ...*operator.Rows) (s Score) {
	if model == nil {
		return s
	}
	var (
		logits      [2][]float64 // by label
		loss, right float64
	)
	for _, rows := range sets {
		for i, label := range rows.Labels {
			logit := model.Logit(rows.Row(i))
			logits[label] = append(logits[label], logit)
			if (logit > 0) == (label == 1) {
				right++
			}
			// This form of log(1 + e^x) cannot overflow.
			against := logit * (1 - 2*float64(label))
			loss += max(against, 0) + math.Log1p(math.Exp(-math.Abs(against)))
		}
	}
	if n := float64(len(logits[0]) + len(logits[1])); n > 0 {
		s.Loss, s.Accuracy = new(loss/n), new(right/n)
	}
	if len(logits[0]) > 0 && len(logits[1]) > 0 {
		s.AUC = new(auc(logits[0], logits[1]))
	}
	return s
}

// Baseline returns the accuracy of always predicting the commoner label, or nil if there are no rows.
func Baseline(sets ...*operator.Rows) *float64 {
	var labels [2]float64
	for _, rows := range sets {
		for _, label := range rows.Labels {
			labels[label]++
		}
	}
	if n := labels[0] + labels[1]; n > 0 {
		return new(max(labels[0], labels[1]) / n)
	}
	return nil
}

// auc returns the chance that a positive outranks a negative, where a tie counts half.
func auc(negatives, positives []float64) float64 {
	slices.Sort(negatives)
	slices.Sort(positives)
	var wins float64
	var below, notAbove int // how many negatives are below the present positive, and how many are not above it
	for _, logit := range positives {
		for below < len(negatives) && negatives[below] < logit {
			below++
		}
		for notAbove < len(negatives) && negatives[notAbove] <= logit {
			notAbove++
		}
		wins += float64(below+notAbove) / 2
	}
	return wins / float64(len(negatives)) / float64(len(positives))
}
