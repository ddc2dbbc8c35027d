package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load"
	"github.com/simdc/deviceflow/sim/load/results"
	"github.com/simdc/deviceflow/sim/load/visit"
)

// verdictFlags say where a load test runs, and what to make of its results.
type verdictFlags struct {
	test   load.Test
	report string
}

func addVerdictFlags(cmd *cobra.Command) *verdictFlags {
	f := new(verdictFlags)
	t, set := &f.test, cmd.Flags()
	set.StringVar(&t.Find, "find", "", "find the highest steady rate at which this `condition` holds and the service keeps up")
	set.StringVar(&t.Ray, "ray", "", "share the plan among the nodes of the Ray cluster whose dashboard is at this `URL`")
	set.DurationVar(&t.MaxLateness, "max-lateness", visit.DefaultMaxLateness,
		"the plan is missed if over 1% of the messages leave later than this")
	addGateFlags(set, &t.Gate)
	set.StringVarP(&t.Results, "results", "o", "", "write a line for each request to this .jsonl or .csv `file`")
	set.StringVar(&f.report, "report", "", "write a page with charts to this .html `file`")
	addJSON(cmd)
	return f
}

func addGateFlags(set *pflag.FlagSet, gate *load.Gate) {
	set.StringArrayVar(&gate.Expect, "expect", nil, "a `condition` on the summary that must hold; may be repeated")
	set.StringArrayVar(&gate.Baseline, "baseline", nil, "fail if worse, beyond noise, than the results in this `file`; may be repeated")
}

// finding reports whether the rate is to be searched for, so that no flag need give one.
func (f *verdictFlags) finding() bool { return f.test.Find != "" }

func (f *verdictFlags) run(cmd *cobra.Command, plan visit.Plan) error {
	plan.MaxLateness = f.test.MaxLateness
	f.test.Plan = plan
	if err := checkWritable(f.report); err != nil {
		return err
	}
	useDefaultCores()
	ctx, stop := endOnHangup(cmd.Context())
	defer stop()

	f.test.Note = func(note string) { fmt.Fprintln(cmd.ErrOrStderr(), note) } // The summary is to open with its outcome.
	bar := newProgress(cmd)
	f.test.Progress = func(p load.Progress) { bar.show(progressText(p), p.Done, p.Total) }
	f.test.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	summary, err := f.test.Run(ctx)
	bar.clear()
	if summary == nil {
		return inLoadTerms(err)
	}
	return errors.Join(err, showSummary(cmd, summary, f.report), failureOf(cmd, summary))
}

// useDefaultCores undoes what main did for the disk's sake. A load test syncs nothing.
func useDefaultCores() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS()
	}
}

// endOnHangup returns a context that also ends with SIGHUP, unless the process runs under nohup.
func endOnHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func progressText(p load.Progress) string {
	text := fmt.Sprintf("%s ok, %s errors", humanize.Comma(int64(p.OK)), humanize.Comma(int64(p.Errors)))
	if p.P99 > 0 {
		text += fmt.Sprintf(", p99 %v", p.P99.Round(10*time.Microsecond))
	}
	if p.TrialRate > 0 {
		text = fmt.Sprintf("trying %s a second: %s", humanize.Commaf(p.TrialRate), text)
	}
	return text
}

// inLoadTerms is inFlagTerms for a command whose argument is a URL.
func inLoadTerms(err error) error {
	fault, ok := errors.AsType[*strict.Error](err)
	switch {
	case ok && fault.File != "":
		return err
	case ok && fault.Path == "url":
		return usagef("the URL: %w", fault.Err)
	}
	return inFlagTerms(err)
}

// showSummary prints a summary, and writes its HTML page to reportPath unless that is empty. It tries both, even if one fails.
func showSummary(cmd *cobra.Command, summary *results.Summary, reportPath string) error {
	writeErr := writeFile(reportPath, func(w io.Writer) error { return summary.Report().WriteHTML(w) })
	printErr := printResult(cmd, summary, func(w io.Writer) error {
		_, err := io.WriteString(w, summary.Text(drawChart))
		return err
	})
	return errors.Join(writeErr, printErr)
}

// failureOf returns the error for a summary that has been shown, or nil if it has no failures.
func failureOf(cmd *cobra.Command, summary *results.Summary) error {
	switch {
	case len(summary.Failures) == 0:
		return nil
	case wantsJSON(cmd):
		return errors.New(strings.Join(summary.Failures, "\n"))
	}
	return errors.New("the test failed") // The summary has listed the failures.
}
