package report

import (
	"strings"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/phones/meter"
	phonereport "github.com/simdc/deviceflow/phones/report"
	"github.com/simdc/deviceflow/task/internal/text"
	"github.com/simdc/deviceflow/task/runner"
)

// Recordings returns the samples of all benchmark phones.
func (all Results) Recordings() (recordings []meter.Recording) {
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
			role := map[bool]string{false: "computing", true: "benchmark"}[use.Benchmark]
			table.Rows = append(table.Rows, []string{
				ofVariant(r, phonereport.Labelled(use.Grade, use.Simulated)), role, text.Count(use.Phones), text.Count(len(use.Losses)), text.Count(use.Played),
				brief(time.Duration(use.Times.Phone)), brief(time.Duration(use.Times.Startup)),
			})
		}
	}
	return table
}

// ofVariant tells a text from the like of other variants.
func ofVariant(r *runner.Result, text string) string {
	if r.Variant == "" {
		return text
	}
	return r.Variant + ": " + text
}

// phoneSections keeps each variant's measurements apart.
func (all Results) phoneSections() []dashboards.Section {
	table := all.phoneTable()
	if len(table.Rows) == 0 {
		return nil
	}
	var losses []string
	for _, r := range all {
		for _, use := range r.Phones {
			for _, loss := range use.Losses {
				losses = append(losses, ofVariant(r, capital(loss))+".")
			}
		}
	}
	sections := []dashboards.Section{{Title: "Phones", Note: strings.Join(losses, " "), Tables: []dashboards.Table{table}}}
	for _, runs := range all.variants() {
		for _, section := range phonereport.Sections(runs.Recordings()) {
			section.Title = ofVariant(runs[0], section.Title)
			sections = append(sections, section)
		}
	}
	return sections
}

// PhoneText describes the use of phones for a terminal. It is empty if there was none.
func (all Results) PhoneText() (text string) {
	if table := all.phoneTable(); len(table.Rows) > 0 {
		text = "\n" + table.Terminal()
	}
	for _, runs := range all.variants() {
		if recordings := runs.Recordings(); len(recordings) > 0 {
			text += "\n" + ofVariant(runs[0], phonereport.Text(recordings))
		}
	}
	return text
}

// Samples has a row for each sample of each benchmark phone, for a CSV file.
func (all Results) Samples() dashboards.Table { return phonereport.Samples(all.Recordings()) }
