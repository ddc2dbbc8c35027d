package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/sim/load"
)

func reportCommand() *cobra.Command {
	var flowID, out string
	cmd := &cobra.Command{
		Use:   "report JOURNAL...",
		Short: "Sum up a proxy's journal, or the results of a load test",
		Long: `Sum up the files that 'serve --journal' and 'load --results' write. Several, such as those of
replicas, count as one. A journal that names devices ('serve --journal-devices') also gets a table
for each flow: each device by round, with its delay and fate.`,
		Example: "  deviceflow report journal.jsonl --flow updates --out report.html",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := checkWritable(out); err != nil {
				return err
			}
			summary, err := load.Replay(flowID, paths...)
			if err != nil {
				return inFlagTerms(err)
			}
			if err := showSummary(cmd, summary, out); err != nil {
				return err
			}
			if out == "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "For a page with charts, add --out report.html.")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&flowID, "flow", "", "only the flow with this `id` (default: all together)")
	cmd.Flags().StringVarP(&out, "out", "o", "", "write a page with charts to this .html `file`")
	cmd.Flags().StringVar(&out, "report", "", "the same `file` as --out, by its name in 'deviceflow load'")
	addJSON(cmd)
	return cmd
}
