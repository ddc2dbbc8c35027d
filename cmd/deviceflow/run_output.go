package main

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

// A runJSON is a run's result as --json prints it.
type runJSON struct {
	Outcome dashboards.Outcome `json:"outcome"`
	*runner.Result
}

// resultsJSON returns what --json prints: a lone run, or the outcome of several and then each.
func resultsJSON(results report.Results) any {
	var runs []runJSON
	for _, r := range results {
		runs = append(runs, runJSON{Outcome: report.Outcome(r, dashboards.Finished), Result: r})
	}
	if len(runs) == 1 {
		return runs[0]
	}
	return struct {
		Outcome dashboards.Outcome `json:"outcome"`
		Runs    []runJSON          `json:"runs"`
	}{results.Outcome(), runs}
}

// write prints the results, and writes the files that the flags ask for. It tries all, even if one fails.
// A chart or a model cannot say that it is incomplete, so they are given only if every run finished.
func (f *runFlags) write(cmd *cobra.Command, results report.Results) error {
	complete := !slices.ContainsFunc(results, func(r *runner.Result) bool { return r.Error != "" })
	var chart dashboards.Chart
	var chartErr error
	if complete {
		if chartErr = f.checkPlot(results); chartErr == nil {
			chart = results.Chart(f.plot, f.axis)
			chartErr = writeChart(f.out, chart)
		}
	}
	err := errors.Join(
		chartErr,
		writeFile(f.report, results.Page().WriteHTML),
		writeFile(f.samples, results.Samples().WriteCSV),
		printResult(cmd, resultsJSON(results), func(w io.Writer) error { return printRuns(w, results, chart) }),
	)
	if !complete {
		return err
	}
	return errors.Join(err, writeFile(f.model, func(w io.Writer) error {
		if results[0].Model == nil {
			return errors.New("--model: the task has no model")
		}
		_, err := results[0].Model.WriteTo(w)
		return err
	}))
}

func printRuns(w io.Writer, results report.Results, chart dashboards.Chart) error {
	var text strings.Builder
	for _, line := range slices.Concat([]string{results.Outcome().Line}, results.Remarks()) {
		text.WriteString(line + "\n")
	}
	if slices.ContainsFunc(chart.Series, func(s dashboards.Series) bool { return len(s.X) > 1 }) {
		text.WriteString("\n" + drawChart(chart) + "\n")
	}
	if len(results) > 1 {
		text.WriteString(results.Table().Terminal() + results.PhoneText())
	} else if results[0].Error == "" {
		text.WriteString(report.Summary(results[0]) + "\n" + results.PhoneText())
	}
	_, err := io.WriteString(w, text.String())
	return err
}
