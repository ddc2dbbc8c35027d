package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

type runFlags struct {
	vary               []string
	repeats            int
	plot, axis         string
	out, report, model string
	samples            string
}

func runCommand() *cobra.Command {
	f := &runFlags{}
	cmd := &cobra.Command{
		Use:   "run TASK...",
		Short: "Run a task here and now: devices train a model, and report through the proxy",
		Long: `Play a task file's devices, round after round. They fetch the model, run their operators, and
send their results through a proxy to the cloud. Several files, or --vary, make variants to compare.`,
		Example: `  deviceflow run examples/tasks/ctr.yaml --report ctr.html
  deviceflow run examples/tasks/ctr.yaml --vary clock=virtual --vary strategy.dropout=0,0.5,0.9 --out auc.svg`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringArrayVar(&f.vary, "vary", nil, "run once for each value in `KEY=a,b,c`, where KEY is as in fleet[0].devices; may be repeated")
	set.IntVar(&f.repeats, "repeats", 1, "run each variant with `N` seeds, and draw the means")
	set.StringVar(&f.plot, "plot", "", "draw this `measure`: "+strings.Join(report.Plots, ", ")+" (default: what suits the task)")
	set.StringVar(&f.axis, "by", report.Axes[0], "against this `axis`: "+strings.Join(report.Axes, ", "))
	set.StringVarP(&f.out, "out", "o", "", "also write the chart to this .svg, .png or .csv `file`")
	set.StringVar(&f.report, "report", "", "write an HTML report to this `file`")
	set.StringVar(&f.model, "model", "", "write the last model to this JSON `file`")
	set.StringVar(&f.samples, "samples", "", "write every sample of the benchmark phones to this CSV `file`")
	addPhones(cmd)
	addJSON(cmd)
	return cmd
}

func (f *runFlags) check() error {
	switch {
	case f.repeats < 1 || f.repeats > 1000:
		return usagef("--repeats must be from 1 to 1000")
	case f.plot != "" && !slices.Contains(report.Plots, f.plot):
		return usagef("--plot must be one of %s", strings.Join(report.Plots, ", "))
	case !slices.Contains(report.Axes, f.axis):
		return usagef("--by must be one of %s", strings.Join(report.Axes, ", "))
	case f.out != "" && !slices.Contains([]string{".svg", ".png", ".csv"}, strings.ToLower(filepath.Ext(f.out))):
		return usagef("--out takes a .svg, .png or .csv file; see also --report and --json")
	}
	return checkWritable(f.out, f.report, f.model, f.samples)
}

// variants loads the task files, and returns a variant for each file, each value of --vary and each repeat.
func (f *runFlags) variants(paths []string) ([]task.Variant, error) {
	var variants []task.Variant
	for _, path := range paths {
		t, err := task.Load(path)
		if err != nil {
			return nil, err
		}
		var name string
		if len(paths) > 1 {
			name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		}
		if slices.ContainsFunc(variants, func(other task.Variant) bool { return other.Name == name }) {
			name = path
		}
		variants = append(variants, task.Variant{Name: name, Task: t})
	}
	variants, err := task.Vary(variants, f.vary...)
	if err != nil {
		return nil, usagef("--vary %w", err)
	}
	variants = task.Repeat(variants, f.repeats)
	if f.model != "" && len(variants) > 1 {
		return nil, usagef("--model needs a single run")
	}
	return variants, nil
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.check(); err != nil {
		return err
	}
	variants, err := f.variants(args)
	if err != nil {
		return err
	}
	phones, stop := localPhones(cmd)
	defer stop()
	results, err := runVariants(cmd, variants, phones)
	if len(results) == 0 {
		return err
	}
	// What a failed run did is still worth having.
	outcome := runOutcome{results: results, single: len(variants) == 1, complete: err == nil}
	return errors.Join(err, f.write(cmd, outcome))
}

// runVariants runs the variants in turn, until one fails. It returns the results so far, also with an error.
func runVariants(cmd *cobra.Command, variants []task.Variant, phones runner.PhoneSource) (report.Results, error) {
	var results report.Results
	for _, variant := range variants {
		result, err := runVariant(cmd, variant, phones, len(variants) == 1)
		if result != nil {
			result.Variant = variant.Name
			results = append(results, result)
		}
		if err != nil && variant.Name != "" {
			return results, fmt.Errorf("%s: %w", variant.Name, err)
		}
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

// runVariant runs one variant. A single run prints a line for each round. One of several prints only its last round.
func runVariant(cmd *cobra.Command, variant task.Variant, phones runner.PhoneSource, single bool) (*runner.Result, error) {
	bar := newProgress(cmd)
	stderr := cmd.ErrOrStderr()
	result, err := runner.Run(cmd.Context(), variant.Task, runner.Options{
		Log:      slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Stderr:   stderr,
		Phones:   phones,
		Progress: func(p runner.Progress) { bar.show(fmt.Sprintf("round %d: %s", p.Round, p.Stage), p.Done, p.Total) },
		Finished: func(checkpoint runner.Checkpoint) error {
			if !single {
				return nil
			}
			bar.clear()
			return printLastRound(cmd, checkpoint)
		},
	})
	bar.clear()
	if err != nil || single {
		return result, err
	}
	lastRound := result.Rounds[len(result.Rounds)-1]
	fmt.Fprintf(stderr, "%s, seed %d, %v\n", cmp.Or(variant.Name, variant.Task.ID), variant.Task.Seed, lastRound)
	// These are large, and the results of all the runs are kept until the end.
	result.Model, result.Arrivals = nil, nil
	return result, nil
}

// printLastRound prints the round that has just finished, after the failures of its devices.
func printLastRound(cmd *cobra.Command, checkpoint runner.Checkpoint) error {
	round := checkpoint.Rounds[len(checkpoint.Rounds)-1]
	for _, failure := range round.Failures {
		fmt.Fprintf(cmd.ErrOrStderr(), "device %s failed: %s\n", failure.Device, failure.Error)
	}
	w := cmd.OutOrStdout()
	if wantsJSON(cmd) {
		w = cmd.ErrOrStderr() // Standard output is for the JSON alone.
	}
	_, err := fmt.Fprintln(w, round)
	return err
}

// A runOutcome is what `run` has to show at its end. It has at least one result.
type runOutcome struct {
	results report.Results
	// single says that there was only one variant to run.
	single bool
	// complete says that every variant ran to its end.
	complete bool
}

// write prints the outcome, and writes the files that the flags ask for. It tries all, even if one fails.
// The chart and the model are written only if the outcome is complete.
func (f *runFlags) write(cmd *cobra.Command, o runOutcome) error {
	chart := o.results.Chart(f.plot, f.axis)
	var asJSON any = map[string]any{"runs": o.results}
	if o.single {
		asJSON = o.results[0]
	}
	err := errors.Join(
		writeFile(f.report, o.results.Page().WriteHTML),
		writeFile(f.samples, o.results.Samples().WriteCSV),
		printResult(cmd, asJSON, func(w io.Writer) error { return o.print(w, chart) }),
	)
	if !o.complete {
		return err
	}
	return errors.Join(
		err,
		writeChart(f.out, chart),
		writeFile(f.model, func(w io.Writer) error { return json.NewEncoder(w).Encode(o.results[0].Model) }),
	)
}

func (o runOutcome) print(w io.Writer, chart dashboards.Chart) error {
	var text string
	hasLine := slices.ContainsFunc(chart.Series, func(s dashboards.Series) bool { return len(s.X) > 1 })
	if o.complete && hasLine {
		text = "\n" + drawChart(chart) + "\n"
	}
	if !o.single {
		text += o.results.Table().Terminal() + o.results.PhoneText()
	} else if o.complete {
		text += report.Summary(o.results[0]) + "\n" + o.results.PhoneText()
	}
	_, err := io.WriteString(w, text)
	return err
}
