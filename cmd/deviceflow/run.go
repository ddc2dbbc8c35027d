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

func (f *runFlags) variants(paths []string) (variants []task.Variant, err error) {
	for _, path := range paths {
		v := task.Variant{}
		if v.Task, err = task.Load(path); err != nil {
			return nil, err
		}
		if len(paths) > 1 {
			v.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		}
		if slices.ContainsFunc(variants, func(other task.Variant) bool { return other.Name == v.Name }) {
			v.Name = path
		}
		variants = append(variants, v)
	}
	if variants, err = task.Vary(variants, f.vary...); err != nil {
		return nil, usagef("--vary %w", err)
	}
	if variants = task.Repeat(variants, f.repeats); f.model != "" && len(variants) > 1 {
		return nil, usagef("--model needs a single run")
	}
	return variants, nil
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	variants, err := f.variants(args)
	if err = cmp.Or(f.check(), err); err != nil {
		return err
	}
	phones, stop := localPhones(cmd)
	defer stop()
	var results report.Results
	for _, v := range variants {
		var result *runner.Result
		if result, err = runVariant(cmd, v, phones, len(variants) == 1); result != nil {
			result.Variant, results = v.Name, append(results, result)
		}
		if err != nil && v.Name != "" {
			err = fmt.Errorf("%s: %w", v.Name, err)
		}
		if err != nil {
			break
		}
	}
	if len(results) == 0 {
		return err
	}
	// What a failed run did is still worth having.
	return errors.Join(err, f.write(cmd, results, len(variants) == 1, err == nil))
}

// runVariant prints a line for each round of a run that is alone, and otherwise one for the run.
func runVariant(cmd *cobra.Command, v task.Variant, phones runner.PhoneSource, alone bool) (*runner.Result, error) {
	line, stderr, rounds := newProgress(cmd), cmd.ErrOrStderr(), cmd.OutOrStdout()
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		rounds = stderr
	}
	result, err := runner.Run(cmd.Context(), v.Task, runner.Options{
		Log: slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})), Stderr: stderr, Phones: phones,
		Progress: func(p runner.Progress) { line.show(fmt.Sprintf("round %d: %s", p.Round, p.Stage), p.Done, p.Total) },
		Finished: func(c runner.Checkpoint) (err error) {
			if round := c.Rounds[len(c.Rounds)-1]; alone {
				line.clear()
				for _, failure := range round.Failures {
					fmt.Fprintf(stderr, "device %s failed: %s\n", failure.Device, failure.Error)
				}
				_, err = fmt.Fprintln(rounds, round)
			}
			return err
		},
	})
	if line.clear(); err == nil && !alone {
		fmt.Fprintf(stderr, "%s, seed %d, %v\n", cmp.Or(v.Name, v.Task.ID), v.Task.Seed, result.Rounds[len(result.Rounds)-1])
		result.Model, result.Arrivals = nil, nil // many runs would add up
	}
	return result, err
}

func (f *runFlags) write(cmd *cobra.Command, results report.Results, alone, whole bool) error {
	chart, asJSON := results.Chart(f.plot, f.axis), any(map[string]any{"runs": results})
	if alone {
		asJSON = results[0]
	}
	err := errors.Join(writeFile(f.report, results.Page().WriteHTML), writeFile(f.samples, results.Samples().WriteCSV), printResult(cmd, asJSON, func(w io.Writer) (err error) {
		if whole && slices.ContainsFunc(chart.Series, func(s dashboards.Series) bool { return len(s.X) > 1 }) {
			fmt.Fprint(w, "\n", drawChart(chart), "\n")
		}
		if !alone {
			_, err = fmt.Fprint(w, results.Table().Terminal(), results.PhoneText())
		} else if whole {
			_, err = fmt.Fprint(w, report.Summary(results[0]), "\n", results.PhoneText())
		}
		return err
	}))
	if !whole {
		return err
	}
	return errors.Join(err, writeChart(f.out, chart), writeFile(f.model, func(w io.Writer) error { return json.NewEncoder(w).Encode(results[0].Model) }))
}
