package load

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/sheet"
)

// Text returns the summary for a terminal.
func (s *Summary) Text() string {
	lines := []string{sheet.Plain(s.Title), sheet.Plain(s.Plan), "", s.planTable().Terminal(), s.latencyTable().Terminal()}
	if answers := s.answerTable(); len(answers.Rows) > 0 {
		lines = append(lines, answers.Terminal())
	}
	if s.ByDevice != nil {
		lines = append(lines, s.ByDevice.text()...)
	}
	return strings.TrimRight(strings.Join(append(lines, s.Verdict()), "\n"), "\n") + "\n"
}

// Verdict says in sentences whether the test passed. The summary of a journal has no verdict.
func (s *Summary) Verdict() string {
	return strings.TrimSpace(s.verdict + "\n" + strings.Join(s.Failures, "\n"))
}

// Report returns the summary as a page.
func (s *Summary) Report() dashboards.Report {
	traffic := s.Traffic()
	if s.Dropped > 0 {
		traffic.Series = append(traffic.Series, s.tally.perSecondSeries("before drops", dashboards.Line, func(b *bin) int { return b.due }))
	}
	report := dashboards.Report{
		Title: s.Title, Subtitle: s.Plan, Verdict: s.Verdict(), Failed: len(s.Failures) > 0,
		Figures: []dashboards.Figure{
			{Label: "Sent", Value: formatInt(s.Sent)},
			{Label: "A second", Value: formatRate(s.Rate)},
			{Label: "Errors", Value: formatShare(s.Errors, s.Sent)},
			{Label: "Median latency", Value: formatMillis(s.P50)},
			{Label: "99th percentile", Value: formatMillis(s.P99)},
			{Label: "Seconds", Value: fmt.Sprintf("%.2f", s.Seconds)},
		},
		Sections: []dashboards.Section{
			{Title: "Planned and sent", Charts: []dashboards.Chart{traffic}, Tables: []dashboards.Table{s.planTable()}},
			{
				Title: "Latency",
				Note: "Latency counts from when a message was due, so a wait to be sent is part of it. " +
					"Service time counts from when its request began.",
				Charts: []dashboards.Chart{s.tally.latencyOverTime(), s.tally.latencyByPercentile()},
				Tables: []dashboards.Table{s.latencyTable()},
			},
			{
				Title:  "Fates",
				Charts: []dashboards.Chart{s.tally.fatesOverTime()},
				Tables: []dashboards.Table{s.fateTable(), s.answerTable()},
			},
		},
	}
	if s.ByDevice != nil {
		report.Sections = append(report.Sections, s.ByDevice.sections()...)
	}
	return report
}

func (s *Summary) planTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"", "Messages", "A second", "Dropped", "OK", "Errors", "Seconds"}}
	if s.Lateness != nil {
		t.Add("Planned", formatInt(s.Planned-s.Dropped), formatRate(s.PlannedRate), formatInt(s.Dropped))
	}
	t.Add("Sent", formatInt(s.Sent), formatRate(s.Rate), "", formatInt(s.OK), formatInt(s.Errors), fmt.Sprintf("%.2f", s.Seconds))
	return t
}

func (s *Summary) latencyTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"", "Mean", "50%", "90%", "95%", "99%", "99.9%", "Max"}}
	add := func(name string, p *Percentiles) {
		row := []string{name}
		for _, ms := range p.values() {
			row = append(row, formatMillis(ms))
		}
		t.Rows = append(t.Rows, row)
	}
	add("Latency", &s.Percentiles)
	if s.Lateness != nil {
		add("Service time", &s.Service)
		add("Lateness", s.Lateness)
	}
	return t
}

func (s *Summary) fateTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Fate", "Messages", "Share"}}
	for _, fate := range slices.Sorted(maps.Keys(s.Fates)) {
		t.Add(fate, formatInt(s.Fates[fate]), formatShare(s.Fates[fate], s.tally.settled))
	}
	return t
}

func (s *Summary) answerTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Answer", "Requests", "Share"}}
	for _, status := range slices.Sorted(maps.Keys(s.Statuses)) {
		t.Add("HTTP "+strconv.Itoa(status), formatInt(s.Statuses[status]), formatShare(s.Statuses[status], s.Sent))
	}
	for _, kind := range s.ErrorKinds {
		if kind.Example != "" {
			t.Head = append(t.Head[:3], "For example")
			t.Add(kind.Kind, formatInt(kind.Count), formatShare(kind.Count, s.Sent), fmt.Sprintf("%.200s", kind.Example))
		}
	}
	return t
}
