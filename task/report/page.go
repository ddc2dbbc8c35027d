package report

import (
	"fmt"
	"slices"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// Page returns the page of one run, or of several side by side.
func (all Results) Page() dashboards.Report {
	first := all[0]
	page := dashboards.Report{Title: "Task " + first.ID}
	if i := slices.IndexFunc(all, func(r *runner.Result) bool { return r.Error != "" }); i >= 0 {
		page.Verdict = all[i].Error
		page.Failed = true
	}
	if len(all) == 1 {
		page.Subtitle = Summary(first) + " They left " + first.Strategy + "."
		page.Figures = headlineFigures(first)
		page.Sections = slices.Concat(all.phoneSections(), all.chartSections(), roundSections(first))
		return page
	}

	variants := dashboards.Section{
		Title:  "Variants",
		Tables: []dashboards.Table{all.Table()},
		Note: "Scores are those of the last round. Swing is how far the accuracy moves between rounds in the second half of a run, " +
			"and Training is the accuracy on the fleet's own devices.",
	}
	page.Subtitle = fmt.Sprintf("%d runs%s", len(all), all.repeatsSuffix())
	page.Sections = slices.Concat([]dashboards.Section{variants}, all.chartSections(), all.phoneSections())
	return page
}

func headlineFigures(r *runner.Result) []dashboards.Figure {
	figures := []dashboards.Figure{
		{Label: "devices", Value: text.Count(r.Devices)},
		{Label: "rounds", Value: text.Count(len(r.Rounds))},
	}
	if (Results{r}).learned() {
		for _, m := range []measure{aucMeasure, accuracyMeasure, lossMeasure} {
			figures = append(figures, dashboards.Figure{Label: m.axis, Value: text.Decimal(m.inLastRound(r), 4)})
		}
	}
	return figures
}

// chartSections returns the sections of charts that have something to show for these runs.
func (all Results) chartSections() (sections []dashboards.Section) {
	if len(all[0].Rounds) > 1 {
		if all.learned() {
			sections = append(sections, all.measureSection("Learning", aucMeasure, lossMeasure, accuracyMeasure, trainAccuracyMeasure))
		}
		sections = append(sections, all.measureSection("Traffic", updatesMeasure, secondsMeasure))
	}
	if hasArrivals(all[0]) {
		sections = append(sections, dashboards.Section{Title: "Arrivals", Charts: []dashboards.Chart{all.arrivalsChart()}})
	}
	return sections
}

// measureSection has a chart for each measure. It draws against time if the variants got through different numbers
// of rounds, since their lines could otherwise lie on top of each other.
func (all Results) measureSection(title string, shown ...measure) dashboards.Section {
	axis := byRound
	if slices.ContainsFunc(all, func(r *runner.Result) bool { return r.Error == "" && len(r.Rounds) != len(all[0].Rounds) }) {
		axis = byTime
	}
	section := dashboards.Section{Title: title}
	for _, m := range shown {
		section.Charts = append(section.Charts, all.lineChart(m, axis))
	}
	return section
}

// roundSections lists a run's rounds, and the devices that failed in them.
func roundSections(r *runner.Result) []dashboards.Section {
	sections := []dashboards.Section{{Title: "Rounds", Tables: []dashboards.Table{roundTable(r)}}}
	if failures := failureTable(r); len(failures.Rows) > 0 {
		sections = append(sections, dashboards.Section{
			Title:  "Failed devices",
			Note:   "Up to ten of each round.",
			Tables: []dashboards.Table{failures},
		})
	}
	return sections
}

func roundTable(r *runner.Result) dashboards.Table {
	table := dashboards.Table{
		Head: []string{"Round", "Seconds", "Devices", "Failed", "Delivered", "Dropped", "Stale", "Updates", "Loss", "Accuracy", "AUC"},
	}
	for _, round := range r.Rounds {
		row := []string{text.Count(round.Round), text.Decimal(round.Seconds, 2)}
		for _, n := range []int{round.Devices, round.Failed, round.Delivered, round.Dropped, round.Stale, round.Updates} {
			row = append(row, text.Count(n))
		}
		for _, m := range []measure{lossMeasure, accuracyMeasure, aucMeasure} {
			row = append(row, text.Decimal(m.of(&round), 4))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func failureTable(r *runner.Result) dashboards.Table {
	table := dashboards.Table{Head: []string{"Round", "Device", "Error", "Error output"}}
	add := func(round int, failures []fleet.Failure) {
		for _, f := range failures {
			table.Rows = append(table.Rows, []string{text.Count(round), f.Device, f.Error, f.Stderr})
		}
	}
	for _, round := range r.Rounds {
		add(round.Round, round.Failures)
	}
	add(len(r.Rounds)+1, r.Failures) // These ended the run, in a round that did not finish.
	return table
}
