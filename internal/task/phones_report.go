package task

import (
	"strings"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/phones/report"
)

// PhoneUse is what the computing phones, or the benchmark phones, of one fleet entry did.
type PhoneUse struct {
	Grade     string `json:"grade"`
	Benchmark bool   `json:"benchmark"`
	Phones    int    `json:"phones"` // that were started, with replacements
	Simulated bool   `json:"simulated"`
	Played    int    `json:"played"` // devices
	// Times are the means that were measured, as a task file takes them.
	Times      Times             `json:"times"`
	Losses     []string          `json:"losses,omitempty"`
	Recordings []meter.Recording `json:"recordings,omitempty"`
}

// Recordings returns the samples of all benchmark phones.
func (all Results) Recordings() (recordings []meter.Recording) {
	for _, r := range all {
		for _, use := range r.Phones {
			recordings = append(recordings, use.Recordings...)
		}
	}
	return recordings
}

func (r *Result) phoneTable() dashboards.Table {
	table := dashboards.Table{Head: []string{"Grade", "Role", "Phones", "Faults", "Devices played", "Per device", "Start-up"}}
	for _, use := range r.Phones {
		role := map[bool]string{false: "computing", true: "benchmark"}[use.Benchmark]
		table.Rows = append(table.Rows, []string{
			report.Labelled(use.Grade, use.Simulated), role, count(use.Phones), count(len(use.Losses)), count(use.Played),
			brief(time.Duration(use.Times.Phone)), brief(time.Duration(use.Times.Startup)),
		})
	}
	return table
}

func (r *Result) phoneSections() []dashboards.Section {
	if len(r.Phones) == 0 {
		return nil
	}
	var losses []string
	for _, use := range r.Phones {
		for _, loss := range use.Losses {
			losses = append(losses, capital(loss)+".")
		}
	}
	return append([]dashboards.Section{{Title: "Phones", Note: strings.Join(losses, " "), Tables: []dashboards.Table{r.phoneTable()}}},
		report.Sections(Results{r}.Recordings())...)
}

// PhoneText describes the use of phones for a terminal. It is empty if there was none.
func (r *Result) PhoneText() (text string) {
	if len(r.Phones) > 0 {
		text = "\n" + r.phoneTable().Terminal()
	}
	if recordings := (Results{r}).Recordings(); len(recordings) > 0 {
		text += "\n" + report.Text(recordings)
	}
	return text
}

// Samples has a row for each sample of each benchmark phone, for a CSV file.
func (all Results) Samples() dashboards.Table { return report.Samples(all.Recordings()) }
