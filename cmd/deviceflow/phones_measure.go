package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/phones"
	"github.com/simdc/deviceflow/phones/meter"
	"github.com/simdc/deviceflow/phones/report"
)

type measureFlags struct {
	trial         phones.Measurement
	ids           []string
	grade         string
	all           bool
	stage, every  time.Duration
	samples, page string
}

func measureCommand() *cobra.Command {
	f := &measureFlags{}
	cmd := &cobra.Command{
		Use:   "measure [--app PACKAGE] [-- COMMAND...]",
		Short: "Measure an app or a command on phones, over five stages",
		Long: `Samples current, voltage, CPU, memory and traffic while the phone is idle, after the launch,
during the work, after it, and once the program is closed.

The command runs on the phone. With --app as well, the app is measured and the command drives it.`,
		Example: `  deviceflow phones measure --app com.example.trainer --for 1m --report trainer.html
  deviceflow phones measure --grade high --push ./train --samples samples.csv -- ./train --epochs 10`,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.trial.App, "app", "", "measure this `PACKAGE`, or PACKAGE/ACTIVITY; it is stopped first")
	set.StringVar(&f.trial.APK, "apk", "", "install the app from this `file`")
	set.StringArrayVar(&f.trial.Files, "push", nil, "copy this `file` into the command's folder; may be repeated")
	set.DurationVar(&f.trial.For, "for", 0, "how long the work lasts (default: until the command ends, or as --stage)")
	set.StringSliceVar(&f.ids, "phone", nil, "the phone's `id`; may be repeated (default: the only one)")
	set.StringVar(&f.grade, "grade", "", "measure every free phone of this `grade`")
	set.BoolVar(&f.all, "all", false, "measure every free phone")
	set.DurationVar(&f.stage, "stage", 0, fmt.Sprintf("how long each other stage lasts (default %v)", phones.DefaultStage))
	set.DurationVar(&f.every, "sample-every", 0, fmt.Sprintf("the time between samples (default %v)", phones.DefaultEvery))
	set.StringVar(&f.samples, "samples", "", "write every sample to this CSV `file`")
	set.StringVar(&f.page, "report", "", "write the tables and charts to this HTML `file`")
	return cmd
}

func (f *measureFlags) check() error {
	switch {
	case f.trial.App == "" && f.trial.APK != "":
		return usagef("--apk needs --app, the name of its package")
	case f.trial.App == "" && len(f.trial.Command) == 0:
		return usagef("give --app PACKAGE, or a command after --")
	case len(f.ids) > 0 && (f.all || f.grade != ""):
		return usagef("give --phone, or --grade or --all, not both")
	case f.trial.For < 0:
		return usagef("--for cannot be negative")
	}
	for _, file := range append(slices.Clip(f.trial.Files), f.trial.APK) {
		if _, err := os.Stat(file); file != "" && err != nil {
			return usageError{err}
		}
	}
	return checkWritable(f.samples, f.page)
}

// foundAllNamed reports whether the user named the phones, and list has them all. An adb server that did not answer
// then does not matter.
func (f *measureFlags) foundAllNamed(list []phones.Phone) bool {
	for _, id := range f.ids {
		if !slices.ContainsFunc(list, func(p phones.Phone) bool { return p.ID == id }) {
			return false
		}
	}
	return len(f.ids) > 0
}

// choose returns the ids of the phones to measure.
func (f *measureFlags) choose(list []phones.Phone) (ids []string, err error) {
	if len(f.ids) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(f.ids))), nil
	}
	for _, p := range list {
		if p.State == phones.Free && (f.grade == "" || f.grade == p.Grade) {
			ids = append(ids, p.ID)
		}
	}
	switch {
	case len(ids) == 0:
		return nil, errors.New("no such phone is free; `deviceflow phones list` shows them all, and what to do")
	case len(ids) > 1 && !f.all && f.grade == "":
		return nil, usagef("there are %d phones; choose with --phone, --grade or --all", len(ids))
	}
	return ids, nil
}

func (f *measureFlags) run(cmd *cobra.Command, args []string) error {
	f.trial.Command = args
	if err := f.check(); err != nil {
		return err
	}
	config, err := phonesConfig(cmd)
	if err != nil {
		return err
	}
	if f.stage != 0 {
		config.Stage = units.Duration(f.stage)
	}
	if f.every != 0 {
		config.Every = units.Duration(f.every)
	}
	cluster, err := newCluster(config)
	if err != nil {
		return err
	}
	if err := cluster.Find(cmd.Context()); err != nil && !f.foundAllNamed(cluster.List()) {
		return err
	}
	ids, err := f.choose(cluster.List())
	if err != nil {
		return err
	}

	stop := showStage(cmd, cluster, ids[0])
	recordings, err := cluster.Measure(cmd.Context(), ids, f.trial)
	stop()
	if len(recordings) == 0 {
		return err
	}
	// The recordings are worth having even if some phone failed.
	return errors.Join(err, f.write(cmd, recordings, measureOutcome(cmd.Context(), len(ids), err)))
}

// measureOutcome opens the report of a measurement that ended with err, which may be nil.
func measureOutcome(ctx context.Context, phones int, err error) dashboards.Outcome {
	run := dashboards.Run{Ending: dashboards.Finished}
	switch {
	case ctx.Err() != nil:
		run.Ending = dashboards.Interrupted
	case err != nil:
		run.Problem = "Not every phone was measured: " + err.Error()
	default:
		run.Failures = dashboards.Count{Of: phones, Unit: "phones"}
	}
	return run.Outcome()
}

// write writes the files that the flags ask for, and prints the recordings. It tries all, even if one fails.
func (f *measureFlags) write(cmd *cobra.Command, recordings []meter.Recording, outcome dashboards.Outcome) error {
	page := dashboards.Report{Title: "Measured on phones", Subtitle: f.trial.App, Outcome: outcome, Sections: report.Sections(recordings)}
	if f.trial.App == "" {
		page.Subtitle = strings.Join(f.trial.Command, " ")
	}
	result := map[string]any{"grades": meter.Groups(recordings), "recordings": recordings}
	return errors.Join(
		writeFile(f.samples, report.Samples(recordings).WriteCSV),
		writeFile(f.page, page.WriteHTML),
		printText(cmd, result, report.Text(recordings)),
	)
}

// showStage shows on a progress bar which stage one phone is in, until stop is called.
func showStage(cmd *cobra.Command, cluster *phones.Cluster, id string) (stop func()) {
	bar := newProgress(cmd)
	show := func() {
		for _, p := range cluster.List() {
			if p.ID == id && p.Reading != nil {
				bar.show(string(p.Reading.Stage), slices.Index(meter.Stages, p.Reading.Stage), len(meter.Stages))
			}
		}
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	var showing sync.WaitGroup
	showing.Go(func() {
		ticks := time.Tick(200 * time.Millisecond)
		for {
			select {
			case <-ticks:
				show()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		showing.Wait()
		bar.clear()
	}
}
