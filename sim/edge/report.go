package edge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
)

// As many as a reader can tell apart. The JSON has them all.
const (
	timelinesDrawn = 6
	groupsDrawn    = 8
)

// Report makes a page of the summary, charts that compare the cases, the details and timelines.
func (r *Results) Report() dashboards.Report {
	page := dashboards.Report{
		Title: cmp.Or(r.Name, "Edge simulation"), Subtitle: strings.ReplaceAll(r.Describe(), "\n", " "),
		Verdict: strings.Join(r.Warnings(), ". "), Failed: true,
	}
	work, use := r.headline() // with their margins, too wide for one table on a page
	summary := dashboards.Section{Title: "Summary", Tables: []dashboards.Table{r.narrow(r.table("", "", "", work...)), r.narrow(r.table("", "", "", use...))}}
	energy := r.compare("Energy", "energy", "joules")
	if r.Model == fogModel {
		summary.Note = "A loop's delay covers only the passages that finished. Network usage is the mean number of bytes in transit."
		summary.Charts = []dashboards.Chart{r.compare("Delay of the first loop", "service_time", "seconds"), r.compare("Network usage", "network_usage", "bytes"), energy, r.compare("Cost", "cost", "")}
	} else {
		summary.Note = "Times cover only completed tasks, so they can fall as overload makes the longer ones fail or stay unfinished."
		summary.Charts = []dashboards.Chart{r.compare("Failed tasks", "failed_percent", "percent"), r.compare("Service time", "service_time", "seconds"), r.compare("Network delay", "network_delay", "seconds"), energy}
	}
	if len(r.Results) == 1 {
		summary.Charts = nil
	}
	page.Sections = slices.Concat([]dashboards.Section{summary}, r.overTime(), []dashboards.Section{{Title: "Details", Tables: r.Details()}})
	return page
}

// compare draws one figure of every case: as lines if the number of devices is swept, else as columns.
func (r *Results) compare(title, path, unit string) dashboards.Chart {
	chart := dashboards.Chart{Title: title, YLabel: unit}
	cases := slices.Clone(r.Results)
	differ := func(key func(Result) any) bool {
		return slices.ContainsFunc(cases, func(c Result) bool { return key(c) != key(cases[0]) })
	}
	lines := r.Model != fogModel && differ(func(c Result) any { return c.Devices })
	scenarios, policies := differ(func(c Result) any { return c.Scenario }), differ(func(c Result) any { return c.Policy })
	if lines {
		chart.XLabel = "devices"
		slices.SortStableFunc(cases, func(a, b Result) int { return a.Devices - b.Devices })
	}
	for _, c := range cases {
		name, x, style := c.Policy, float64(c.Devices), dashboards.Line
		switch {
		case !lines && scenarios:
			x, style = float64(indexOrAdd(&chart.XNames, c.Scenario)), dashboards.Columns
		case !lines:
			name, x, style = c.Scenario, float64(indexOrAdd(&chart.XNames, c.Policy)), dashboards.Columns
		case scenarios && policies:
			name = c.Scenario + ", " + c.Policy
		case scenarios:
			name = c.Scenario
		}
		i := slices.IndexFunc(chart.Series, func(s dashboards.Series) bool { return s.Name == name })
		if i < 0 {
			i, chart.Series = len(chart.Series), append(chart.Series, dashboards.Series{Name: name, Style: style})
		}
		s, e := &chart.Series[i], c.Get(path)
		if math.IsNaN(e.Margin) {
			e.Margin = 0
		}
		if s.X, s.Y = append(s.X, x), append(s.Y, e.Mean); r.Repeats > 1 {
			s.Spread = append(s.Spread, e.Margin)
		}
	}
	return chart
}

func indexOrAdd(names *[]string, name string) int {
	if !slices.Contains(*names, name) {
		*names = append(*names, name)
	}
	return slices.Index(*names, name)
}

// overTime draws the timelines of the cases with most devices.
func (r *Results) overTime() (sections []dashboards.Section) {
	most := slices.MaxFunc(r.Results, func(a, b Result) int { return a.Devices - b.Devices }).Devices
	for _, c := range r.Results {
		if c.Devices < most || len(sections) == timelinesDrawn {
			continue
		}
		section := dashboards.Section{Title: "Over time: " + describe(c.Scenario, c.Policy, c.Devices)}
		if len(c.Timelines) > groupsDrawn {
			section.Note = fmt.Sprintf("The first %d of %d kinds of node.", groupsDrawn, len(c.Timelines))
		}
		use := dashboards.Chart{Title: "Utilisation", XLabel: "seconds", YLabel: "percent of MIPS"}
		energy := dashboards.Chart{Title: "Energy so far", XLabel: "seconds", YLabel: "joules"}
		for _, t := range c.Timelines[:min(len(c.Timelines), groupsDrawn)] {
			use.Series = append(use.Series, dashboards.Series{Name: t.Name, X: t.Time, Y: t.Utilisation})
			energy.Series = append(energy.Series, dashboards.Series{Name: t.Name, X: t.Time, Y: t.Energy})
		}
		section.Charts = []dashboards.Chart{use, energy}
		sections = append(sections, section)
	}
	return sections
}
