package edge

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
)

// A page draws only as many timelines and groups as a reader can tell apart. The JSON has them all.
const (
	timelinesDrawn = 6
	groupsDrawn    = 8
)

// Report makes a page of the summary, charts that compare the cases, the details and timelines.
func (r *Results) Report() dashboards.Report {
	page := dashboards.Report{
		Title:    cmp.Or(r.Name, "Edge simulation"),
		Subtitle: strings.ReplaceAll(r.Describe(), "\n", " "),
		Outcome:  r.Outcome(),
		Remarks:  r.Warnings(),
	}
	page.Sections = append(page.Sections, r.summarySection())
	page.Sections = append(page.Sections, r.overTime()...)
	page.Sections = append(page.Sections, dashboards.Section{Title: "Details", Tables: r.Details()})
	if len(r.Notes) > 0 {
		notes := dashboards.Table{Head: []string{"note"}}
		for _, note := range r.Notes {
			notes.Rows = append(notes.Rows, []string{note})
		}
		section := dashboards.Section{Title: "How the files were read", Tables: []dashboards.Table{notes}}
		page.Sections = slices.Insert(page.Sections, 1, section)
	}
	return page
}

func (r *Results) summarySection() dashboards.Section {
	// With their margins, the figures are too wide for one table on a page.
	work, use := r.headline()
	summary := dashboards.Section{
		Title:  "Summary",
		Tables: []dashboards.Table{r.narrow(r.table("", "", "", work...)), r.narrow(r.table("", "", "", use...))},
	}
	energy := r.compare("Energy", "energy", "joules")
	if r.Model == fogModel {
		summary.Note = "A loop's delay covers only the passages that finished. Network usage is the mean number of bytes in transit."
		summary.Charts = []dashboards.Chart{
			r.compare("Delay of the first loop", "service_time", "seconds"),
			r.compare("Network usage", "network_usage", "bytes"),
			energy,
			r.compare("Cost", "cost", ""),
		}
	} else {
		summary.Note = "Times cover only completed tasks, so they can fall as overload makes the longer ones fail or stay unfinished."
		summary.Charts = []dashboards.Chart{
			r.compare("Failed tasks", "failed_percent", "percent"),
			r.compare("Service time", "service_time", "seconds"),
			r.compare("Network delay", "network_delay", "seconds"),
			energy,
		}
	}
	if len(r.Results) == 1 {
		summary.Charts = nil
	}
	return summary
}

// compare draws one figure of every case: as lines if the number of devices is swept, else as columns.
func (r *Results) compare(title, path, unit string) dashboards.Chart {
	chart := dashboards.Chart{Title: title, YLabel: unit}
	cases := slices.Clone(r.Results)
	varies := func(key func(Result) any) bool {
		return slices.ContainsFunc(cases, func(c Result) bool { return key(c) != key(cases[0]) })
	}
	asLines := r.Model != fogModel && varies(func(c Result) any { return c.Devices })
	scenariosVary := varies(func(c Result) any { return c.Scenario })
	policiesVary := varies(func(c Result) any { return c.Policy })
	style := dashboards.Columns
	if asLines {
		style = dashboards.Line
		chart.XLabel = "devices"
		slices.SortStableFunc(cases, func(a, b Result) int { return a.Devices - b.Devices })
	}
	for _, c := range cases {
		name := c.Policy
		x := c.Devices
		switch {
		case !asLines && scenariosVary:
			x = indexOrAdd(&chart.XNames, c.Scenario)
		case !asLines:
			name = c.Scenario
			x = indexOrAdd(&chart.XNames, c.Policy)
		case scenariosVary && policiesVary:
			name = c.Scenario + ", " + c.Policy
		case scenariosVary:
			name = c.Scenario
		}
		i := slices.IndexFunc(chart.Series, func(s dashboards.Series) bool { return s.Name == name })
		if i < 0 {
			i = len(chart.Series)
			chart.Series = append(chart.Series, dashboards.Series{Name: name, Style: style})
		}
		estimate := c.Get(path)
		if math.IsNaN(estimate.Margin) {
			estimate.Margin = 0
		}
		series := &chart.Series[i]
		series.X = append(series.X, float64(x))
		series.Y = append(series.Y, estimate.Mean)
		if r.Repeats > 1 {
			series.Spread = append(series.Spread, estimate.Margin)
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
