// Package report shows the results of tasks as tables, charts and pages.
//
// It serves the deviceflow command, and its names may change in any release.
package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// Results are runs to be compared. A variant is one combination of the settings that a user has varied. The runs of
// one variant are its repeats, which differ only by seed and are averaged. There must be at least one run.
type Results []*runner.Result

// variants groups the runs by variant, in the order in which the variants first appear.
func (all Results) variants() (groups []Results) {
	for _, r := range all {
		i := slices.IndexFunc(groups, func(g Results) bool { return g[0].Variant == r.Variant })
		if i < 0 {
			groups = append(groups, Results{r})
		} else {
			groups[i] = append(groups[i], r)
		}
	}
	return groups
}

// variantName returns what tables and charts call a run's variant.
func variantName(r *runner.Result) string { return cmp.Or(r.Variant, r.ID) }

// learned reports whether any round's AUC differs from 0.5, which is the score of a model that has learned nothing.
func (all Results) learned() bool {
	return slices.ContainsFunc(all, func(r *runner.Result) bool {
		return slices.ContainsFunc(r.Rounds, func(round runner.Round) bool { return round.AUC != nil && *round.AUC != 0.5 })
	})
}

// meanAndDeviation returns the mean and the standard deviation of a number that each run has.
func (all Results) meanAndDeviation(of func(*runner.Result) float64) (meanAndDeviation, deviation float64) {
	values := make([]float64, len(all))
	for i, r := range all {
		values[i] = of(r)
	}
	return stat.MeanStdDev(values, nil)
}

// repeatsSuffix returns the end of a title that says how many runs were averaged. It is empty without repeats.
// All variants have the same number of repeats.
func (all Results) repeatsSuffix() string {
	if n := len(all.variants()[0]); n > 1 {
		return fmt.Sprintf(", mean of %d seeds", n)
	}
	return ""
}

// Summary describes a run in a sentence.
func Summary(r *runner.Result) string {
	m := r.Messages
	return fmt.Sprintf("%s devices sent %s messages in %.2f s on the %s clock: %s delivered, %s dropped.",
		text.Count(r.Devices), text.Count(m.Received), r.Seconds, r.Clock, text.Count(m.Delivered), text.Count(m.Dropped))
}

// Swing returns how far the accuracy moves from one round to the next, on average over the second half of a run.
func Swing(r *runner.Result) float64 {
	// The slice starts one round early, for the first difference. With fewer than two rounds, the result is NaN.
	rounds := r.Rounds[max(len(r.Rounds)/2-1, 0):]
	sum := 0.0
	for i := 1; i < len(rounds); i++ {
		sum += math.Abs(text.OrNaN(rounds[i].Accuracy) - text.OrNaN(rounds[i-1].Accuracy))
	}
	return sum / float64(max(len(rounds)-1, 0))
}

// A column of the table of variants shows the mean of a number that each run has.
type column struct {
	head     string
	decimals int
	of       func(*runner.Result) float64
}

// columns returns the columns that have something to show for these runs.
func (all Results) columns() []column {
	columns := []column{
		{"Rounds", 0, func(r *runner.Result) float64 { return float64(len(r.Rounds)) }},
		{"s/round", 3, secondsMeasure.meanOverRounds},
		{"Updates/round", 0, updatesMeasure.meanOverRounds},
	}
	if all.learned() {
		columns = append(columns,
			column{"Loss", 4, lossMeasure.inLastRound},
			column{"AUC", 4, aucMeasure.inLastRound},
			column{"Accuracy", 4, accuracyMeasure.inLastRound},
			column{"Swing", 4, Swing},
			column{"Training", 4, trainAccuracyMeasure.inLastRound},
		)
	}
	// Only the first round is compared with its curve, so that figure describes a run only if it has no other round.
	showsCurve := func(r *runner.Result) bool { return len(r.Rounds) == 1 && !math.IsNaN(correlation(r)) }
	if slices.ContainsFunc(all, showsCurve) {
		columns = append(columns, column{"Correlation", 6, correlation})
	}
	return columns
}

// correlation says how closely a run's first round followed its curve. It is NaN if there was no curve.
func correlation(r *runner.Result) float64 {
	if r.Release == nil {
		return math.NaN()
	}
	return text.OrNaN(r.Release.Correlation)
}

// Table has a row for each variant. The scores are those of the last round.
func (all Results) Table() dashboards.Table {
	columns := all.columns()
	table := dashboards.Table{Head: []string{"Variant"}}
	for _, c := range columns {
		table.Head = append(table.Head, c.head)
	}
	for _, runs := range all.variants() {
		row := []string{variantName(runs[0])}
		for _, c := range columns {
			mean, _ := runs.meanAndDeviation(c.of)
			row = append(row, text.Decimal(mean, c.decimals))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func capitalize(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
