package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

type runFlags struct {
	vary               []string
	repeats            int
	plot, axis         string
	out, report, model string
	samples, journal   string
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
	set.StringVar(&f.plot, "plot", "", "draw this `measure`: a metric of the task's model, or "+
		strings.Join(report.Results{}.Plots(), ", ")+" (default: what suits the task)")
	set.StringVar(&f.axis, "by", report.Axes[0], "against this `axis`: "+strings.Join(report.Axes, ", "))
	set.StringVarP(&f.out, "out", "o", "", "also write the chart to this .svg, .png or .csv `file`")
	set.StringVar(&f.report, "report", "", "write an HTML report to this `file`")
	set.StringVar(&f.model, "model", "", "write the last model to this `file`: safetensors for a model of tensors, and otherwise JSON")
	set.StringVar(&f.journal, "journal", "", "write a JSON line to this `file` for each time that a device is selected")
	set.StringVar(&f.samples, "samples", "", "write every sample of the benchmark phones to this CSV `file`")
	addPhones(cmd)
	addJSON(cmd)
	return cmd
}

func (f *runFlags) check() error {
	switch {
	case f.repeats < 1 || f.repeats > 1000:
		return usagef("--repeats must be from 1 to 1000")
	case !slices.Contains(report.Axes, f.axis):
		return usagef("--by must be one of %s", strings.Join(report.Axes, ", "))
	case f.out != "" && !slices.Contains([]string{".svg", ".png", ".csv"}, strings.ToLower(filepath.Ext(f.out))):
		return usagef("--out takes a .svg, .png or .csv file; see also --report and --json")
	}
	return checkWritable(f.out, f.report, f.model, f.samples, f.journal)
}

// checkPlot refuses a --plot that the results do not have.
func (f *runFlags) checkPlot(results report.Results) error {
	if f.plot == "" || results.CanPlot(f.plot) {
		return nil
	}
	return usagef("--plot must be one of %s", strings.Join(results.Plots(), ", "))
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
	namesItsMetrics := slices.ContainsFunc(variants, func(v task.Variant) bool { return v.Task.Model.Dense() })
	if err := f.checkPlot(nil); err != nil && !namesItsMetrics {
		return err
	}
	journal, err := createRunJournal(f.journal)
	if err != nil {
		return err
	}
	// A closed terminal or pipe would otherwise kill the process, and leave the run's temporary files behind.
	ctx, stopWatching := endOnHangup(cmd.Context())
	defer stopWatching()
	cmd.SetContext(ctx)
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)

	phones, stop := localPhones(cmd)
	defer stop()
	session := runSession{cmd: cmd, phones: phones, journal: journal, single: len(variants) == 1}
	results, err := session.runAll(variants)
	err = errors.Join(err, journal.close())
	if len(results) == 0 {
		return err
	}
	return errors.Join(err, f.write(cmd, results)) // What a failed run did is still worth having.
}

// A runSession runs the variants of one command.
type runSession struct {
	cmd     *cobra.Command
	phones  runner.PhoneSource
	journal *runJournal
	// single says that there is only one variant.
	single bool
}

// runAll runs the variants in turn, and goes on after one that fails. It returns a result for each, with the first error.
// If the very first run finds a file wrong, there are no results.
func (s runSession) runAll(variants []task.Variant) (results report.Results, first error) {
	ctx := s.cmd.Context()
	for i, variant := range variants {
		var result *runner.Result
		err := ctx.Err()
		if err == nil {
			result, err = s.run(variant)
		}
		if err != nil && first == nil {
			first = err
			if variant.Name != "" {
				first = fmt.Errorf("%s: %w", variant.Name, err)
			}
		}
		if result == nil && i == 0 && isBadInput(err) {
			return nil, first
		}
		if result == nil {
			result = runner.Unstarted(variant.Task, err)
			result.Interrupted = ctx.Err() != nil
		}
		result.Variant = variant.Name
		results = append(results, result)
		if !s.single && !result.Interrupted {
			s.printEnd(result)
			result.Model, result.Arrivals = nil, nil // These are large, and the results of all runs are kept until the end.
		}
	}
	return results, first
}

// run runs one variant. A single run prints a line for each round.
func (s runSession) run(variant task.Variant) (*runner.Result, error) {
	bar := newProgress(s.cmd)
	defer bar.clear()
	stderr := s.cmd.ErrOrStderr()
	options := runner.Options{
		Log:      slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Stderr:   stderr,
		Phones:   s.phones,
		Progress: func(p runner.Progress) { bar.show(fmt.Sprintf("round %d: %s", p.Round, p.Stage), p.Done, p.Total) },
		Journal:  s.journal.writerFor(variant, s.single),
	}
	if s.single {
		options.Finished = func(checkpoint runner.Checkpoint) error {
			bar.clear()
			return s.printRound(checkpoint.Rounds[len(checkpoint.Rounds)-1])
		}
	}
	return runner.Run(s.cmd.Context(), variant.Task, options)
}

// printRound prints a round that has just finished, after the failures of its devices.
func (s runSession) printRound(round runner.Round) error {
	for _, failure := range round.Failures {
		fmt.Fprintf(s.cmd.ErrOrStderr(), "device %s failed: %s\n", failure.Device, failure.Error)
	}
	w := s.cmd.OutOrStdout()
	if wantsJSON(s.cmd) {
		w = s.cmd.ErrOrStderr() // Standard output is for the JSON alone.
	}
	_, err := fmt.Fprintln(w, round)
	return err
}

// printEnd prints the last round of one run among several, or why it failed.
func (s runSession) printEnd(r *runner.Result) {
	end := "no rounds"
	if r.Error != "" {
		end = "failed: " + r.Error
	} else if len(r.Rounds) > 0 {
		end = r.Rounds[len(r.Rounds)-1].String()
	}
	fmt.Fprintf(s.cmd.ErrOrStderr(), "%s, seed %d, %s\n", cmp.Or(r.Variant, r.ID), r.Seed, end)
}
