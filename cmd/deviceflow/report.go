package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/sim/load"
)

func reportCommand() *cobra.Command {
	var flowID, out string
	var gate load.Gate
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Sum up and judge the results of a load test, or a proxy's journal",
		Long: `Sum up the files that 'serve --journal' and 'load --results' write. Several, such as those of
replicas, count as one. A journal that names devices ('serve --journal-devices') also gets a table
for each flow: each device by round, with its delay and fate.

With --expect or --baseline, it exits 1 if a condition is false, a figure is worse, or the test itself failed.`,
		Example: `  deviceflow report journal.jsonl --flow updates --out report.html
  deviceflow report east.jsonl west.jsonl --expect "p99_ms < 200 && statuses.5xx == 0"
  deviceflow report today.jsonl --baseline last-week.jsonl`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := checkWritable(out); err != nil {
				return err
			}
			summary, err := gate.Read(flowID, paths...)
			if err != nil {
				return inFlagTerms(err)
			}
			if err := showSummary(cmd, summary, out); err != nil {
				return err
			}
			if out == "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "For a page with charts, add --out report.html.")
			}
			if len(gate.Expect)+len(gate.Baseline) == 0 {
				return nil
			}
			return failureOf(cmd, summary)
		},
	}
	cmd.Flags().StringVar(&flowID, "flow", "", "only the flow with this `id` (default: all together)")
	cmd.Flags().StringVarP(&out, "out", "o", "", "write a page with charts to this .html `file`")
	cmd.Flags().StringVar(&out, "report", "", "the same `file` as --out, by its name in 'deviceflow load'")
	addGateFlags(cmd.Flags(), &gate)
	addJSON(cmd)
	return cmd
}
