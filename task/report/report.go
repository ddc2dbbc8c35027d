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
	"unicode/utf8"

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

// meanAndDeviation returns the mean and the standard deviation of a number that each run has.
func (all Results) meanAndDeviation(of func(*runner.Result) float64) (mean, deviation float64) {
	values := make([]float64, len(all))
	for i, r := range all {
		values[i] = of(r)
	}
	return stat.MeanStdDev(values, nil)
}

func (all Results) mean(of func(*runner.Result) float64) float64 {
	mean, _ := all.meanAndDeviation(of)
	return mean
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
	summary := fmt.Sprintf("%s devices sent %s messages in %.2f s on the %s clock: %s delivered, %s dropped",
		text.Count(r.Devices), text.Count(m.Received), r.Seconds, r.Clock, text.Count(m.Delivered), text.Count(m.Dropped))
	if gone := m.Delivered + m.Dropped + m.Failed; gone < m.Received {
		summary += ", " + text.Count(m.Received-gone) + " still on their way"
	}
	return summary + "."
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

// A column of the table of variants has a cell for the runs of each.
type column struct {
	head string
	cell func(Results) string
}

// meanColumn shows the mean of a number that each run has.
func meanColumn(head string, decimals int, of func(*runner.Result) float64) column {
	return column{head, func(runs Results) string { return text.Decimal(runs.mean(of), decimals) }}
}

// meanText writes the mean of a number that each run has. For several runs, it adds the standard deviation.
func (all Results) meanText(decimals int, of func(*runner.Result) float64) string {
	mean, deviation := all.meanAndDeviation(of)
	if math.IsNaN(deviation) {
		return text.Decimal(mean, decimals)
	}
	return text.Decimal(mean, decimals) + " ± " + text.Decimal(deviation, decimals)
}

// columns returns the columns that have something to show for these runs.
func (all Results) columns() []column {
	columns := []column{
		meanColumn("Rounds", 0, func(r *runner.Result) float64 { return float64(len(r.Rounds)) }),
		meanColumn("s/round", 3, secondsMeasure.meanOverRounds),
		meanColumn("Updates/round", 0, updatesMeasure.meanOverRounds),
	}
	for _, m := range all.scores() {
		columns = append(columns, column{capitalize(m.axis), func(runs Results) string { return runs.meanText(4, m.last) }})
		if m.key == accuracy {
			columns = append(columns, meanColumn("Swing", 4, Swing))
		}
	}
	if all.showsTraining() {
		columns = append(columns, meanColumn("Training", 4, trainAccuracyMeasure.last))
	}
	for _, target := range all.targets() {
		columns = append(columns, targetColumns(target)...)
	}
	if slices.ContainsFunc(all, func(r *runner.Result) bool { return wastedShare(r) > 0 }) {
		columns = append(columns, column{"Wasted", func(runs Results) string { return percent(runs.mean(wastedShare)) }})
	}
	// Only the first round is compared with its curve, so that figure describes a run only if it has no other round.
	showsCurve := func(r *runner.Result) bool { return len(r.Rounds) == 1 && !math.IsNaN(correlation(r)) }
	if slices.ContainsFunc(all, showsCurve) {
		columns = append(columns, meanColumn("Correlation", 6, correlation))
	}
	return columns
}

// showsTraining reports whether the built-in model's scores are shown, which include some on the fleet's own devices.
func (all Results) showsTraining() bool {
	return len(all.namedScores()) == 0 && all.builtInScoresMatter()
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
		row := []string{runs.markedName()}
		for _, c := range columns {
			row = append(row, c.cell(runs))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToUpper(s[:size]) + s[size:]
}
