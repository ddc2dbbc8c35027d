package load

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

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

// Verdict says in sentences whether the test passed. A journal has none.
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
			{Label: "Sent", Value: whole(s.Sent)}, {Label: "A second", Value: rate(s.Rate)}, {Label: "Errors", Value: share(s.Errors, s.Sent)},
			{Label: "Median latency", Value: duration(s.P50)}, {Label: "99th percentile", Value: duration(s.P99)},
			{Label: "Seconds", Value: fmt.Sprintf("%.2f", s.Seconds)},
		},
		Sections: []dashboards.Section{
			{Title: "Planned and sent", Charts: []dashboards.Chart{traffic}, Tables: []dashboards.Table{s.planTable()}},
			{
				Title: "Latency", Note: "Latency counts from when a message was due, so a wait to be sent is part of it. Service time counts from when its request began.",
				Charts: []dashboards.Chart{s.tally.latencyOverTime(), s.tally.latencyByPercentile()}, Tables: []dashboards.Table{s.latencyTable()},
			},
			{Title: "Fates", Charts: []dashboards.Chart{s.tally.fatesOverTime()}, Tables: []dashboards.Table{s.fateTable(), s.answerTable()}},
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
		t.Rows = append(t.Rows, []string{"Planned", whole(s.Planned - s.Dropped), rate(s.PlannedRate), whole(s.Dropped)})
	}
	t.Rows = append(t.Rows, []string{"Sent", whole(s.Sent), rate(s.Rate), "", whole(s.OK), whole(s.Errors), fmt.Sprintf("%.2f", s.Seconds)})
	return t
}

func (s *Summary) latencyTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"", "Mean", "50%", "90%", "95%", "99%", "99.9%", "Max"}}
	add := func(name string, p *Percentiles) {
		row := []string{name}
		for _, ms := range p.values() {
			row = append(row, duration(ms))
		}
		t.Rows = append(t.Rows, row)
	}
	if add("Latency", &s.Percentiles); s.Lateness != nil {
		add("Service time", &s.Service)
		add("Lateness", s.Lateness)
	}
	return t
}

func (s *Summary) fateTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Fate", "Messages", "Share"}}
	for _, fate := range slices.Sorted(maps.Keys(s.Fates)) {
		t.Rows = append(t.Rows, []string{fate, whole(s.Fates[fate]), share(s.Fates[fate], s.tally.settled)})
	}
	return t
}

func (s *Summary) answerTable() dashboards.Table {
	t := dashboards.Table{Head: []string{"Answer", "Requests", "Share"}}
	for _, status := range slices.Sorted(maps.Keys(s.Statuses)) {
		t.Rows = append(t.Rows, []string{"HTTP " + strconv.Itoa(status), whole(s.Statuses[status]), share(s.Statuses[status], s.Sent)})
	}
	for _, kind := range s.ErrorKinds {
		if kind.Example != "" {
			t.Head = append(t.Head[:3], "For example")
			t.Rows = append(t.Rows, []string{kind.Kind, whole(kind.Count), share(kind.Count, s.Sent), fmt.Sprintf("%.200s", kind.Example)})
		}
	}
	return t
}

// Traffic draws the plan against what was sent.
func (s *Summary) Traffic() dashboards.Chart {
	t := s.tally
	chart := dashboards.Chart{XLabel: "seconds", YLabel: "messages a second"}
	chart.Series = append(chart.Series, t.perSecondSeries("sent", dashboards.Bars, func(b *bin) int { return b.sent }))
	if s.Lateness != nil {
		chart.Series = append(chart.Series, t.perSecondSeries("planned", dashboards.Line, func(b *bin) int { return b.due - b.dropped }))
	}
	return chart
}

func (t *tally) fatesOverTime() dashboards.Chart {
	return dashboards.Chart{XLabel: "seconds, by when they were due", YLabel: "messages a second", Series: []dashboards.Series{
		t.perSecondSeries("ok", dashboards.Bars, func(b *bin) int { return b.ok }),
		t.perSecondSeries("errors", dashboards.Line, func(b *bin) int { return b.errors }),
		t.perSecondSeries("dropped", dashboards.Line, func(b *bin) int { return b.dropped }),
	}}
}

// series has a point for each bin of the timeline, at its start or, for a line, its middle.
func (t *tally) series(name string, style dashboards.Style, y func(*bin) float64) dashboards.Series {
	s := dashboards.Series{Name: name, Style: style}
	if len(t.bins) == 0 {
		return s
	}
	indexes := slices.Sorted(maps.Keys(t.bins))
	first := min(indexes[0], 0)
	last := indexes[len(indexes)-1]
	for style == dashboards.Line && last > first && (t.bins[last] == nil || t.bins[last].due == 0) { // lines go by due time
		last--
	}
	for i := first; i <= last; i++ {
		x, b := float64(i-first), t.bins[i]
		if style == dashboards.Line {
			x += 0.5
		}
		if b == nil {
			b = &bin{}
		}
		s.X, s.Y = append(s.X, x*t.binSize.Seconds()), append(s.Y, y(b))
	}
	return s
}

func (t *tally) perSecondSeries(name string, style dashboards.Style, count func(*bin) int) dashboards.Series {
	return t.series(name, style, func(b *bin) float64 { return float64(count(b)) / t.binSize.Seconds() })
}

func (t *tally) latencyOverTime() dashboards.Chart {
	chart := dashboards.Chart{XLabel: "seconds, by when they were due", YLabel: "latency in milliseconds"}
	for _, percent := range []float64{50, 90, 99} {
		chart.Series = append(chart.Series, t.series(fmt.Sprint(percent, "%"), dashboards.Line, func(b *bin) float64 {
			if b.latency.Histogram == nil {
				return math.NaN()
			}
			return milliseconds(b.latency.at(percent))
		}))
	}
	return chart
}

// latencyByPercentile gives each further nine as much room as the one before, for as many as the count supports.
func (t *tally) latencyByPercentile() dashboards.Chart {
	names := []string{"0%", "90%", "99%", "99.9%", "99.99%", "99.999%", "99.9999%"}
	nines := min(max(int(math.Ceil(math.Log10(float64(t.sent+1)))), 1), len(names)-1)
	chart := dashboards.Chart{XLabel: "percentile", YLabel: "milliseconds", XNames: names[:nines+1]}
	for i, h := range []histogram{t.latency, t.service} {
		s := dashboards.Series{Name: []string{"latency", "service time"}[i]}
		for step := range 25*nines + 1 {
			x := float64(step) / 25
			s.X, s.Y = append(s.X, x), append(s.Y, milliseconds(h.at(100-100*math.Pow(10, -x))))
		}
		chart.Series = append(chart.Series, s)
	}
	return chart
}

func whole(n int) string { return humanize.Comma(int64(n)) }

func count(n int, thing string) string { return whole(n) + " " + english.PluralWord(n, thing, "") }

func rate(perSecond float64) string {
	if perSecond == 0 {
		return "–"
	} else if perSecond < 100 {
		return fmt.Sprintf("%.3g", perSecond)
	}
	return whole(int(math.Round(perSecond)))
}

// share never rounds a few down to none, nor nearly all up to all.
func share(part, of int) string {
	hundredths := math.Round(10_000 * float64(part) / float64(max(of, 1)))
	if 0 < part && part < of {
		hundredths = min(max(hundredths, 1), 9999)
	}
	return strconv.FormatFloat(hundredths/100, 'f', -1, 64) + "%"
}

// duration keeps three digits.
func duration(ms float64) string {
	switch {
	case ms < 999.5:
		return fmt.Sprintf("%.3g ms", ms)
	case ms < 999_500:
		return fmt.Sprintf("%.3g s", ms/1000)
	}
	return whole(int(time.Duration(ms*1e6).Seconds())) + " s"
}
