package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/load"
	"github.com/simdc/deviceflow/sim/load/visit"
)

// verdictFlags say what to make of a load test's results.
type verdictFlags struct {
	test   load.Test
	report string
}

func addVerdictFlags(cmd *cobra.Command) *verdictFlags {
	f := new(verdictFlags)
	t, set := &f.test, cmd.Flags()
	set.DurationVar(&t.MaxLateness, "max-lateness", visit.DefaultMaxLateness,
		"the plan is missed if over 1% of the messages leave later than this")
	set.StringArrayVar(&t.Expect, "expect", nil, "a `condition` on the summary that must hold; may be repeated")
	set.StringVarP(&t.Results, "results", "o", "", "write a line for each message to this .jsonl or .csv `file`")
	set.StringVar(&f.report, "report", "", "write a page with charts to this .html `file`")
	addJSON(cmd)
	return f
}

// finding reports whether the rate is to be searched for, so that no flag need give one.
func (f *verdictFlags) finding() bool { return false }

func (f *verdictFlags) run(cmd *cobra.Command, plan visit.Plan) error {
	plan.MaxLateness = f.test.MaxLateness
	f.test.Plan = plan
	if err := checkWritable(f.report); err != nil {
		return err
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.SetDefaultGOMAXPROCS() // This undoes what main did for the disk's sake. A load test syncs nothing.
	}

	printReadings(cmd, f.test.Strategy)
	bar := newProgress(cmd)
	f.test.Progress = func(p load.Progress) {
		text := fmt.Sprintf("%s ok, %s errors, p99 %v",
			humanize.Comma(int64(p.OK)), humanize.Comma(int64(p.Errors)), p.P99.Round(10*time.Microsecond))
		bar.show(text, p.Done, p.Total)
	}
	summary, err := f.test.Run(cmd.Context())
	bar.clear()
	if err != nil {
		return inLoadTerms(err)
	}
	if err := showSummary(cmd, summary, f.report); err != nil {
		return err
	}

	switch {
	case len(summary.Failures) == 0:
		return nil
	case wantsJSON(cmd):
		return errors.New(strings.Join(summary.Failures, "\n"))
	default:
		return errors.New("the test failed") // The summary has listed the failures.
	}
}

// inLoadTerms is inFlagTerms for a command whose argument is a URL.
func inLoadTerms(err error) error {
	if fault, ok := errors.AsType[*strict.Error](err); ok && fault.Path == "url" {
		return usagef("the URL: %w", fault.Err)
	}
	return inFlagTerms(err)
}

// showSummary prints a summary, and writes its HTML page to reportPath unless that is empty. It tries both, even if one fails.
func showSummary(cmd *cobra.Command, summary *load.Summary, reportPath string) error {
	writeErr := writeFile(reportPath, func(w io.Writer) error { return summary.Report().WriteHTML(w) })
	printErr := printResult(cmd, summary, func(w io.Writer) error {
		_, err := fmt.Fprint(w, drawChart(summary.Traffic()), "\n", summary.Text())
		return err
	})
	return errors.Join(writeErr, printErr)
}
