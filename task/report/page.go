package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// Page returns the page of one run, or of several side by side. It takes the runs to have ended by
// themselves. For a task that is running or was stopped, replace the page's outcome with that of [Outcome].
func (all Results) Page() dashboards.Report {
	first := all[0]
	page := dashboards.Report{Title: all.title(), Outcome: all.Outcome(), Remarks: all.Remarks()}
	if len(all) == 1 {
		if first.Strategy != "" { // A run that never began has none.
			page.Subtitle = Summary(first) + " They left " + first.Strategy + ". " + ClockNote(first.Clock)
		}
		if _, details, _ := strings.Cut(first.Error, "\n"); details != "" {
			page.Remarks = slices.Insert(page.Remarks, 0, details)
		}
		page.Figures = headlineFigures(first)
		page.Sections = slices.Concat(all.phoneSections(), all.chartSections(), all.deviceSections(), roundSections(first))
		return page
	}

	clocks := ClockNote(first.Clock)
	if slices.ContainsFunc(all, func(r *runner.Result) bool { return r.Clock != first.Clock }) {
		clocks = Clocks
	}
	page.Subtitle = fmt.Sprintf("%d runs%s. %s", len(all), all.repeatsSuffix(), clocks)
	page.Sections = slices.Concat(
		[]dashboards.Section{all.variantSection()}, all.chartSections(), all.deviceSections(), all.phoneSections())
	return page
}

func (all Results) title() string {
	var ids []string
	for _, r := range all {
		if !slices.Contains(ids, r.ID) {
			ids = append(ids, r.ID)
		}
	}
	if len(ids) == 1 {
		return "Task " + ids[0]
	}
	return "Tasks " + strings.Join(ids, ", ")
}

// variantSection has the table of variants, and the outcome of each run that was not good.
func (all Results) variantSection() dashboards.Section {
	table := all.Table()
	section := dashboards.Section{Title: "Variants", Tables: []dashboards.Table{table}}
	for _, explained := range [][2]string{
		{"Swing", "Swing is how far the accuracy moves between rounds in the second half of a run. "},
		{"Training", "Training is the accuracy on the fleet's own devices. "},
		{"Wasted", "Wasted is the share of the devices' busy time that gave the cloud no update. "},
	} {
		if slices.Contains(table.Head, explained[0]) {
			section.Note += explained[1]
		}
	}
	if len(all.scores()) > 0 {
		section.Note += "Scores are those of the last round."
	}

	troubled := dashboards.Table{Title: "Runs that did not go well", Head: []string{"Run", "Outcome"}}
	for _, r := range all {
		if outcome := Outcome(r, dashboards.Finished); outcome.Severity != dashboards.Good {
			troubled.Add(all.runName(r), outcome.Line)
		}
	}
	if len(troubled.Rows) > 0 {
		section.Tables = append(section.Tables, troubled)
	}
	return section
}

func headlineFigures(r *runner.Result) []dashboards.Figure {
	if len(r.Rounds) == 0 {
		return nil
	}
	figures := []dashboards.Figure{
		{Label: "devices", Value: text.Count(r.Devices)},
		{Label: "rounds", Value: text.Count(len(r.Rounds))},
	}
	for _, m := range (Results{r}).scores() {
		figures = append(figures, dashboards.Figure{Label: m.axis, Value: text.Decimal(m.last(r), 4)})
	}
	for _, target := range r.Targets {
		if target.Reached {
			figures = append(figures, dashboards.Figure{Label: "to " + goal(target), Value: text.Decimal(*target.Seconds, 1) + " s"})
		}
	}
	if wasted := wastedShare(r); wasted > 0 {
		figures = append(figures, dashboards.Figure{Label: "of device time wasted", Value: percent(wasted)})
	}
	return figures
}

// chartSections returns the sections of charts that have something to show for these runs.
func (all Results) chartSections() (sections []dashboards.Section) {
	if all.mostRounds() > 1 {
		learning := all.scores()
		if all.showsTraining() {
			learning = append(learning, trainAccuracyMeasure)
		}
		if len(learning) > 0 {
			sections = append(sections, all.measureSection("Learning", learning...))
		}
		traffic := all.measureSection("Traffic", updatesMeasure, secondsMeasure)
		if len(all) == 1 {
			traffic.Charts = []dashboards.Chart{devicesChart(all[0]), all.lineChart(secondsMeasure, byRound)}
		}
		sections = append(sections, traffic)
	}
	if hasArrivals(all[0]) {
		sections = append(sections, dashboards.Section{Title: "Arrivals", Charts: []dashboards.Chart{all.arrivalsChart()}})
	}
	return sections
}

// commonAxis is time if the runs have a target, or got through different numbers of rounds, since their lines could
// otherwise lie on top of each other.
func (all Results) commonAxis() string {
	most := all.mostRounds()
	differ := slices.ContainsFunc(all, func(r *runner.Result) bool { return r.Error == "" && len(r.Rounds) != most })
	timed := slices.ContainsFunc(all, func(r *runner.Result) bool { return len(r.Targets) > 0 && r.Seconds > 0 })
	if differ || timed {
		return byTime
	}
	return byRound
}

// measureSection has a chart for each measure.
func (all Results) measureSection(title string, shown ...measure) dashboards.Section {
	section := dashboards.Section{Title: title}
	for _, m := range shown {
		section.Charts = append(section.Charts, all.lineChart(m, all.commonAxis()))
	}
	return section
}

// roundSections lists a run's rounds, and the devices that failed in them.
func roundSections(r *runner.Result) (sections []dashboards.Section) {
	if len(r.Rounds) > 0 {
		sections = append(sections, dashboards.Section{Title: "Rounds", Tables: []dashboards.Table{roundTable(r)}})
	}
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
	table := dashboards.Table{Head: []string{"Round", "Seconds", "Devices", "Failed", "Delivered", "Dropped", "Stale", "Updates"}}
	scores := Results{r}.scores()
	for _, m := range scores {
		table.Head = append(table.Head, capitalize(m.axis))
	}
	for _, round := range r.Rounds {
		row := []string{text.Count(round.Round), text.Decimal(round.Seconds, 2)}
		for _, n := range []int{round.Devices, round.Failed, round.Delivered, round.Dropped, round.Stale, round.Updates} {
			row = append(row, text.Count(n))
		}
		for _, m := range scores {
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
