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

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// Summary describes the run in a sentence.
func Summary(r *runner.Result) string {
	m := r.Messages
	return fmt.Sprintf("%s devices sent %s messages in %.2f s on the %s clock: %s delivered, %s dropped.",
		text.Count(r.Devices), text.Count(m.Received), r.Seconds, r.Clock, text.Count(m.Delivered), text.Count(m.Dropped))
}

// last returns a measure of the last round.
func last(key string) func(*runner.Result) float64 {
	of := measures[slices.IndexFunc(measures, func(m measure) bool { return m.key == key })].of
	return func(r *runner.Result) float64 {
		if len(r.Rounds) == 0 {
			return math.NaN()
		}
		return of(&r.Rounds[len(r.Rounds)-1])
	}
}

// Swing returns how far the accuracy moves from one round to the next, on average over the second half of the run.
func Swing(r *runner.Result) (sum float64) {
	rounds := r.Rounds[max(len(r.Rounds)/2-1, 0):]
	for i := 1; i < len(rounds); i++ {
		sum += math.Abs(text.OrNaN(rounds[i].Accuracy) - text.OrNaN(rounds[i-1].Accuracy))
	}
	return sum / float64(max(len(rounds)-1, 0))
}

// Table has a row for each variant. The scores are those of the last round.
func (all Results) Table() dashboards.Table {
	type column struct {
		head     string
		decimals int
		of       func(*runner.Result) float64
	}
	columns := []column{
		{"Rounds", 0, func(r *runner.Result) float64 { return float64(len(r.Rounds)) }},
		{"s/round", 3, func(r *runner.Result) float64 {
			return overRounds(r, func(r *runner.Round) float64 { return r.Seconds })
		}},
		{"Updates/round", 0, func(r *runner.Result) float64 {
			return overRounds(r, func(r *runner.Round) float64 { return float64(r.Updates) })
		}},
	}
	if all.learned() {
		columns = append(columns, column{"Loss", 4, last("loss")}, column{"AUC", 4, last("auc")}, column{"Accuracy", 4, last("accuracy")},
			column{"Swing", 4, Swing}, column{"Training", 4, last("train_accuracy")})
	}
	if slices.ContainsFunc(all, func(r *runner.Result) bool {
		return len(r.Rounds) == 1 && r.Release != nil && r.Release.Correlation != nil
	}) {
		columns = append(columns, column{"Correlation", 6, func(r *runner.Result) float64 { return text.OrNaN(cmp.Or(r.Release, &runner.Release{}).Correlation) }})
	}
	table := dashboards.Table{Head: []string{"Variant"}}
	for _, c := range columns {
		table.Head = append(table.Head, c.head)
	}
	for _, runs := range all.variants() {
		row := []string{cmp.Or(runs[0].Variant, runs[0].ID)}
		for _, c := range columns {
			mean, _ := runs.mean(c.of)
			row = append(row, text.Decimal(mean, c.decimals))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// Page returns the page of one run, or of several side by side.
func (all Results) Page() dashboards.Report {
	first := all[0]
	report := dashboards.Report{Title: "Task " + first.ID, Subtitle: fmt.Sprintf("%d runs%s", len(all), all.repeatsNote())}
	if i := slices.IndexFunc(all, func(r *runner.Result) bool { return r.Error != "" }); i >= 0 {
		report.Verdict, report.Failed = all[i].Error, true
	}
	if len(all) == 1 {
		report.Subtitle, report.Figures = Summary(first)+" They left "+first.Strategy+".", figures(first)
	} else {
		report.Sections = []dashboards.Section{{
			Title: "Variants", Tables: []dashboards.Table{all.Table()},
			Note: "Scores are those of the last round. Swing is how far the accuracy moves between rounds in the second half of a run, and Training is the accuracy on the fleet's own devices.",
		}}
	}
	if len(first.Rounds) > 1 {
		if all.learned() {
			report.Sections = append(report.Sections, dashboards.Section{Title: "Learning", Charts: all.charts("auc", "loss", "accuracy", "train_accuracy")})
		}
		report.Sections = append(report.Sections, dashboards.Section{Title: "Traffic", Charts: all.charts("updates", "seconds")})
	}
	if first.Release != nil && len(first.Release.Received) > 1 {
		report.Sections = append(report.Sections, dashboards.Section{Title: "Arrivals", Charts: all.charts(arrivals)})
	}
	if len(all) == 1 {
		report.Sections = append(report.Sections, sections(first)...)
		report.Sections = append(all.phoneSections(), report.Sections...)
	} else {
		report.Sections = append(report.Sections, all.phoneSections()...)
	}
	return report
}

// charts draws against time if the variants got through different numbers of rounds. Their lines could otherwise be one.
func (all Results) charts(plots ...string) (charts []dashboards.Chart) {
	axis := "round"
	if slices.ContainsFunc(all, func(r *runner.Result) bool { return r.Error == "" && len(r.Rounds) != len(all[0].Rounds) }) {
		axis = "time"
	}
	for _, plot := range plots {
		charts = append(charts, all.Chart(plot, axis))
	}
	return charts
}

func figures(r *runner.Result) []dashboards.Figure {
	figures := []dashboards.Figure{{Label: "devices", Value: text.Count(r.Devices)}, {Label: "rounds", Value: text.Count(len(r.Rounds))}}
	if (Results{r}).learned() {
		for _, key := range []string{"AUC", "accuracy", "loss"} {
			figures = append(figures, dashboards.Figure{Label: key, Value: text.Decimal(last(strings.ToLower(key))(r), 4)})
		}
	}
	return figures
}

func sections(r *runner.Result) []dashboards.Section {
	rounds := dashboards.Table{Head: []string{"Round", "Seconds", "Devices", "Failed", "Delivered", "Dropped", "Stale", "Updates", "Loss", "Accuracy", "AUC"}}
	failures := dashboards.Table{Head: []string{"Round", "Device", "Error", "Error output"}}
	for _, x := range r.Rounds {
		rounds.Rows = append(rounds.Rows, []string{
			text.Count(x.Round), text.Decimal(x.Seconds, 2), text.Count(x.Devices), text.Count(x.Failed), text.Count(x.Delivered), text.Count(x.Dropped), text.Count(x.Stale), text.Count(x.Updates),
			text.Decimal(text.OrNaN(x.Loss), 4), text.Decimal(text.OrNaN(x.Accuracy), 4), text.Decimal(text.OrNaN(x.AUC), 4),
		})
	}
	ended := runner.Round{Round: len(r.Rounds) + 1}
	ended.Failures = r.Failures
	for _, x := range append(slices.Clip(r.Rounds), ended) {
		for _, f := range x.Failures {
			failures.Rows = append(failures.Rows, []string{text.Count(x.Round), f.Device, f.Error, f.Stderr})
		}
	}
	sections := []dashboards.Section{{Title: "Rounds", Tables: []dashboards.Table{rounds}}}
	if len(failures.Rows) > 0 {
		sections = append(sections, dashboards.Section{Title: "Failed devices", Note: "Up to ten of each round.", Tables: []dashboards.Table{failures}})
	}
	return sections
}
