package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/edgecloudsim"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

type edgeFlags struct {
	edge.Overrides
	edgeCloudSim, details, printScenario bool
	seed                                 int64
	workers                              int
	sample, csv, report, arrivals        string
}

func edgeCommand() *cobra.Command {
	f := &edgeFlags{}
	cmd := &cobra.Command{
		Use:   "edge (SCENARIO | --edgecloudsim PROPERTIES DEVICES_XML APPLICATIONS_XML)",
		Short: "Simulate devices, edge servers and a cloud",
		Long: `Simulate tasks that moving devices offload to the edge or the cloud, or an application's
modules on a tree of fog nodes. Nothing is sent; --arrivals makes a trace that can be.`,
		Example: `  deviceflow edge examples/edge/city.yaml --repeats 10 --report city.html
  deviceflow edge examples/edge/vr-game.yaml --count gateway=2
  deviceflow edge examples/edge/rush.yaml --arrivals arrivals.csv
  deviceflow edge --edgecloudsim default_config.properties edge_devices.xml applications.xml`,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.BoolVar(&f.edgeCloudSim, "edgecloudsim", false, "read EdgeCloudSim's three files in place of a scenario")
	set.StringVar(&f.sample, "sample", "",
		"the `program` that the three files are for, if they do not tell: "+strings.Join(edgecloudsim.Samples(), ", "))
	set.BoolVar(&f.AsPublished, "as-published", false, "keep EdgeCloudSim's defects, to compare with its results")
	set.IntVar(&f.Repeats, "repeats", 0, "run each case `N` times (default: the scenario's, or 1)")
	set.Int64Var(&f.seed, "seed", 0, "seed of all chance (default: the scenario's, or 1)")
	set.DurationVar(&f.Duration, "duration", 0, "simulated time, in place of the scenario's")
	set.IntSliceVar(&f.Devices, "devices", nil, "these `numbers` of devices, in place of the scenario's")
	set.StringSliceVar(&f.Architectures, "architecture", nil, "these `names`: "+strings.Join(offload.Architectures, ", "))
	set.StringSliceVar(&f.Policies, "policy", nil, "these `names` of policies or placements, the scenario's or built in")
	set.StringToIntVar(&f.Counts, "count", nil, "how many of a fog node each parent has, as `NODE=N`")
	set.IntVar(&f.workers, "workers", 0, "`N` runs at once (default: one for each core)")
	set.BoolVar(&f.details, "details", false, "print every table, even for more than four cases")
	set.StringVar(&f.csv, "csv", "", "write every figure to this `file`")
	set.StringVar(&f.report, "report", "", "write an HTML report to this `file`")
	set.StringVar(&f.arrivals, "arrivals", "", "write the times at which work reaches the cloud to this CSV `file`")
	set.BoolVar(&f.printScenario, "print-scenario", false, "print the scenario as YAML, with what it imports, and run nothing")
	addJSON(cmd)
	return cmd
}

// scenario loads the scenario that args name, and applies the flags that override it.
func (f *edgeFlags) scenario(cmd *cobra.Command, args []string) (s *edge.Scenario, err error) {
	given := cmd.Flags().Changed
	switch {
	case given("repeats") && f.Repeats < 1, given("workers") && f.workers < 1, given("duration") && f.Duration <= 0:
		return nil, usagef("--repeats, --workers and --duration must be above zero")
	case f.sample != "" && !f.edgeCloudSim:
		return nil, usagef("--sample is for the files of --edgecloudsim")
	case f.edgeCloudSim && len(args) == 3:
		choices := edgecloudsim.Choices{Sample: f.sample, Architectures: f.Architectures, Policies: f.Policies}
		s, err = edgecloudsim.Load(args[0], args[1], args[2], choices)
	case !f.edgeCloudSim && len(args) == 1:
		s, err = edge.Load(args[0])
	default:
		return nil, usagef("give one scenario file, or --edgecloudsim and three files: properties, edge devices, applications")
	}
	if err != nil {
		return nil, err
	}
	if given("seed") {
		f.Seed = &f.seed
	}
	if err := s.Override(f.Overrides); err != nil {
		return nil, usageError{err}
	}
	// The files were checked when they were loaded, so only the flags can cause a fault now.
	if fault, ok := errors.AsType[*strict.Error](s.Check()); ok {
		return nil, usagef("with these flags, %w", fault)
	}
	return s, checkWritable(f.csv, f.report, f.arrivals)
}

func (f *edgeFlags) run(cmd *cobra.Command, args []string) error {
	s, err := f.scenario(cmd, args)
	if err != nil {
		return err
	}
	for _, note := range s.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
	}
	if f.printScenario {
		text, err := s.YAML()
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	results, err := f.simulate(cmd, s)
	if errors.Is(err, edge.ErrSeveralCases) {
		return usagef("%w: choose one with --devices, --architecture, --policy or --count", err)
	}
	if err != nil {
		return err
	}
	for _, warning := range results.Warnings() {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
	return errors.Join(
		printResult(cmd, results, func(w io.Writer) error { return f.summarise(w, results) }),
		writeFile(f.csv, func(w io.Writer) error { return results.Sheet().WriteCSV(w) }),
		writeFile(f.report, func(w io.Writer) error { return results.Report().WriteHTML(w) }),
	)
}

func (f *edgeFlags) simulate(cmd *cobra.Command, s *edge.Scenario) (results *edge.Results, err error) {
	bar := newProgress(cmd)
	defer bar.clear()
	options := edge.Options{
		Workers:  f.workers,
		Progress: func(share float64) { bar.show("simulating", int(progressSteps*share), progressSteps) },
	}
	if f.arrivals == "" {
		return s.Run(cmd.Context(), options)
	}
	err = writeFile(f.arrivals, func(w io.Writer) (err error) {
		options.Arrivals = w
		results, err = s.Run(cmd.Context(), options)
		return err
	})
	return results, err
}

// casesDetailed is the most cases whose details still fit on a screen or two.
const casesDetailed = 4

func (f *edgeFlags) summarise(w io.Writer, results *edge.Results) error {
	parts := []string{results.Outcome().Line, results.Describe() + "\n", results.Summary().Terminal()}
	if f.details || len(results.Results) <= casesDetailed {
		for _, table := range results.Details() {
			parts = append(parts, table.Terminal())
		}
	}
	if results.Arrivals != nil {
		parts = append(parts, fmt.Sprintf("Wrote %d arrivals at the cloud to %s.\n", *results.Arrivals, f.arrivals))
	}
	_, err := io.WriteString(w, strings.Join(parts, "\n"))
	return err
}
