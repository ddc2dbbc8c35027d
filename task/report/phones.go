package report

import (
	"strings"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/phones/meter"
	phonereport "github.com/simdc/deviceflow/phones/report"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// recordings returns the samples of all benchmark phones.
func (all Results) recordings() (recordings []meter.Recording) {
	for _, r := range all {
		for _, use := range r.Phones {
			recordings = append(recordings, use.Recordings...)
		}
	}
	return recordings
}

func (all Results) phoneTable() dashboards.Table {
	table := dashboards.Table{Head: []string{"Grade", "Role", "Phones", "Faults", "Devices played", "Per device", "Start-up"}}
	for _, r := range all {
		for _, use := range r.Phones {
			role := "computing"
			if use.Benchmark {
				role = "benchmark"
			}
			table.Rows = append(table.Rows, []string{
				withVariant(r, phonereport.Labelled(use.Grade, use.Simulated)),
				role,
				text.Count(use.Phones),
				text.Count(len(use.Losses)),
				text.Count(use.Played),
				briefTime(use.Times.Phone),
				briefTime(use.Times.Startup),
			})
		}
	}
	return table
}

// withVariant puts a run's variant, if it has one, before a label.
func withVariant(r *runner.Result, label string) string {
	if r.Variant == "" {
		return label
	}
	return r.Variant + ": " + label
}

// phoneSections describes the use of phones for a page. It keeps each variant's measurements apart.
func (all Results) phoneSections() []dashboards.Section {
	table := all.phoneTable()
	if len(table.Rows) == 0 {
		return nil
	}
	var losses []string
	for _, r := range all {
		for _, use := range r.Phones {
			for _, loss := range use.Losses {
				losses = append(losses, withVariant(r, capitalize(loss))+".")
			}
		}
	}
	sections := []dashboards.Section{{Title: "Phones", Note: strings.Join(losses, " "), Tables: []dashboards.Table{table}}}
	for _, runs := range all.variants() {
		for _, section := range phonereport.Sections(runs.recordings()) {
			section.Title = withVariant(runs[0], section.Title)
			sections = append(sections, section)
		}
	}
	return sections
}

// PhoneText describes the use of phones for a terminal. It is empty if no phone was used.
func (all Results) PhoneText() (description string) {
	if table := all.phoneTable(); len(table.Rows) > 0 {
		description = "\n" + table.Terminal()
	}
	for _, runs := range all.variants() {
		if recordings := runs.recordings(); len(recordings) > 0 {
			description += "\n" + withVariant(runs[0], phonereport.Text(recordings))
		}
	}
	return description
}

// Samples has a row for each sample of each benchmark phone, for a CSV file.
func (all Results) Samples() dashboards.Table { return phonereport.Samples(all.recordings()) }
