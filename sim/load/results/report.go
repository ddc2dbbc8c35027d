package results

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/sheet"
)

// Text returns the summary for a terminal. The function draw fits a chart to it.
func (s *Summary) Text(draw func(dashboards.Chart) string) string {
	paragraphs := []string{joinLines([]string{s.Outcome.Line}), plainLines(s.Title, s.Plan)}
	if s.Search != nil {
		scope := "The figures below are of " + s.trialName() + ".\n"
		paragraphs = append(paragraphs, draw(s.trialChart()), s.trialTable().Terminal(), scope)
	} else {
		paragraphs = append(paragraphs, draw(s.Traffic()))
	}
	for _, table := range []dashboards.Table{s.planTable(), s.latencyTable(), s.stepTable(), s.answerTable(), s.baselineTable()} {
		if len(table.Rows) > 0 {
			paragraphs = append(paragraphs, table.Terminal())
		}
	}
	if s.ByDevice != nil {
		paragraphs = append(paragraphs, s.ByDevice.text()...)
	}
	return strings.TrimRight(strings.Join(append(paragraphs, plainLines(s.Remarks()...)), "\n"), "\n") + "\n"
}

// plainLines puts each text on a line of its own, without the escapes that a terminal would obey.
func plainLines(texts ...string) string {
	var lines []string
	for _, text := range texts {
		lines = append(lines, sheet.Plain(text))
	}
	return joinLines(lines)
}

// Report returns the summary as a page.
func (s *Summary) Report() dashboards.Report {
	latency := s.orAbsent()
	report := dashboards.Report{
		Title: s.Title, Subtitle: s.Plan, Outcome: s.Outcome, Remarks: s.Remarks(),
		Figures: []dashboards.Figure{
			{Label: "Sent", Value: formatInt(s.Sent)},
			{Label: "OK a second", Value: formatRate(s.OKRate)},
			{Label: "Errors", Value: formatShare(s.Errors, s.Sent)},
			{Label: "Median latency", Value: formatMillis(latency.P50)},
			{Label: "99th percentile", Value: formatMillis(latency.P99)},
			{Label: "Seconds", Value: fmt.Sprintf("%.2f", s.Seconds)},
		},
	}
	add := func(section dashboards.Section) { report.Sections = append(report.Sections, section) }
	if s.Search != nil {
		report.Figures[0] = dashboards.Figure{Label: "Highest rate", Value: formatRate(s.FoundRate)}
		add(dashboards.Section{
			Title: "Latency against rate", Note: "The other figures and sections are of " + s.trialName() + ".",
			Charts: []dashboards.Chart{s.trialChart()}, Tables: []dashboards.Table{s.trialTable()},
		})
	}
	if s.Baseline != nil {
		add(dashboards.Section{Title: "Against the baseline", Tables: []dashboards.Table{s.baselineTable()}})
	}

	traffic := s.Traffic()
	if s.Dropped > 0 {
		traffic.Series = append(traffic.Series, s.rateSeries("before drops", dashboards.Line, dueEvent))
	}
	add(dashboards.Section{Title: "Planned and sent", Charts: []dashboards.Chart{traffic}, Tables: []dashboards.Table{s.planTable()}})
	add(s.latencySection())
	if len(s.Steps) > 0 {
		add(dashboards.Section{Title: "Steps", Tables: []dashboards.Table{s.stepTable()}})
	}
	add(dashboards.Section{
		Title: "Fates", Charts: []dashboards.Chart{s.fatesOverTime()}, Tables: []dashboards.Table{s.fateTable(), s.answerTable()},
	})
	if s.ByDevice != nil {
		report.Sections = append(report.Sections, s.ByDevice.sections()...)
	}
	return report
}

func (s *Summary) latencySection() dashboards.Section {
	section := dashboards.Section{
		Title: "Latency", Note: "Nothing succeeded or timed out, so there is no latency.", Tables: []dashboards.Table{s.latencyTable()},
	}
	if s.Percentiles != nil {
		section.Note = "Latency is of successes and time-outs. It counts from when a " + s.unit() +
			" was due, so a wait to be sent is part of it. Service time counts from when a request began."
		section.Charts = []dashboards.Chart{s.latencyOverTime(), s.latencyByPercentile()}
	}
	return section
}

func (s *Summary) planTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"", capitalize(s.unit()) + "s", "A second", "Share"}}
	if !s.tests.flatOut() {
		t.Add("Planned", formatInt(s.Planned-s.Dropped), formatRate(s.PlannedRate))
	}
	if s.Dropped > 0 {
		t.Add("Dropped", formatInt(s.Dropped))
	}
	t.Add("Sent", formatInt(s.Sent), formatRate(s.Rate))
	t.Add("OK", formatInt(s.OK), formatRate(s.OKRate), formatShare(s.OK, s.Sent))
	t.Add("Errors", formatInt(s.Errors), "", formatShare(s.Errors, s.Sent))
	if s.Unanswered > 0 {
		t.Add("Unanswered", formatInt(s.Unanswered), "", formatShare(s.Unanswered, s.Sent))
	}
	t.Title = fmt.Sprintf("In %.2f seconds", s.Seconds)
	return t
}

func (s *Summary) latencyTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"", "Mean", "50%", "90%", "95%", "99%", "99.9%", "Max"}}
	add := func(name string, p *Percentiles) {
		row := []string{name}
		for _, ms := range p.orAbsent().values() {
			row = append(row, formatMillis(ms))
		}
		t.Rows = append(t.Rows, row)
	}
	add("Latency", s.Percentiles)
	if s.ErrorLatency != nil {
		add("Error latency", s.ErrorLatency)
	}
	if s.Lateness != nil {
		add("Service time", s.Service)
		add("Lateness", s.Lateness)
	}
	return t
}

func (s *Summary) stepTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Step", "Requests", "OK", "Errors", "Retries", "50%", "90%", "99%", "Max"}}
	for _, name := range s.StepNames() {
		step := s.Steps[name]
		p := step.orAbsent()
		t.Add(name, formatInt(step.Sent), formatInt(step.OK), formatInt(step.Errors), formatInt(step.Retries),
			formatMillis(p.P50), formatMillis(p.P90), formatMillis(p.P99), formatMillis(p.Max))
	}
	return t
}

func (s *Summary) fateTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Fate", "Count", "Share"}}
	for _, fate := range slices.Sorted(maps.Keys(s.Fates)) {
		t.Add(fate, formatInt(s.Fates[fate]), formatShare(s.Fates[fate], s.tally.settled))
	}
	return t
}

// answerTable counts the requests by their answers, for each step if there are several.
func (s *Summary) answerTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Answer", "Requests", "Share"}}
	if len(s.Steps) <= 1 {
		t.Rows = answerRows(s.tally.visits.successes, s.ErrorKinds, s.Requests)
	} else {
		t.Head = slices.Insert(t.Head, 0, "Step")
		for _, name := range s.StepNames() {
			for _, row := range answerRows(s.tally.step(name).successes, s.Steps[name].ErrorKinds, s.Steps[name].Sent) {
				t.Rows = append(t.Rows, slices.Insert(row, 0, name))
			}
		}
	}
	if slices.ContainsFunc(s.ErrorKinds, func(kind ErrorKind) bool { return kind.Example != "" }) {
		t.Head = append(t.Head, "For example")
	}
	return t
}

func answerRows(successes map[status]int, kinds []ErrorKind, requests int) (rows [][]string) {
	byLabel := func(a, b status) int { return cmp.Compare(a.label(), b.label()) }
	for _, status := range slices.SortedFunc(maps.Keys(successes), byLabel) {
		rows = append(rows, []string{status.label(), formatInt(successes[status]), formatShare(successes[status], requests)})
	}
	for _, kind := range kinds {
		example := fmt.Sprintf("%.200s", strings.Join(strings.Fields(kind.Example), " "))
		rows = append(rows, []string{kind.Kind, formatInt(kind.Count), formatShare(kind.Count, requests), example})
	}
	return rows
}
