package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

func allocCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "alloc TASK",
		Short: "Split a task's devices between servers and phones; play no round",
		Long: `Find the split of each grade that ends a round soonest, and set it beside five fixed splits.
Times that the task does not give are measured by a short trial, which sends nothing.`,
		Example: "  deviceflow alloc examples/tasks/hybrid.yaml --out splits.svg",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runAlloc(cmd, args[0], out) },
	}
	cmd.Flags().StringVarP(&out, "out", "o", "", "also write the chart to this .svg, .png or .csv `file`")
	addPhones(cmd)
	addJSON(cmd)
	return cmd
}

func runAlloc(cmd *cobra.Command, taskFile, chartFile string) error {
	t, err := task.Load(taskFile)
	if err != nil {
		return err
	}
	if err := checkWritable(chartFile); err != nil {
		return err
	}
	phones, stop := localPhones(cmd)
	defer stop()
	allocation, err := runner.Allocate(cmd.Context(), t, runner.Options{Stderr: cmd.ErrOrStderr(), Phones: phones})
	if err != nil {
		return err
	}
	if err := writeChart(chartFile, report.AllocationChart(allocation)); err != nil {
		return err
	}
	return printResult(cmd, allocation, func(w io.Writer) error { return printAllocation(w, allocation) })
}

func printAllocation(w io.Writer, a *runner.Allocation) error {
	text := report.AllocationTable(a).Terminal()
	if slices.ContainsFunc(a.Fleet, func(p runner.Placement) bool { return len(p.Measured) > 0 }) {
		text += "≈ marks what a trial measured.\n"
	}
	// If only one split was possible, the chart has just that and the chosen one, and is not worth showing.
	if chart := report.AllocationChart(a); len(chart.XNames) > 2 {
		text += "\n" + report.AllocationComparison(a).Terminal() + "\n" + drawChart(chart)
	}
	_, err := fmt.Fprint(w, text)
	return err
}
