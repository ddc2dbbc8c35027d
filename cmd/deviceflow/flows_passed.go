package main

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/sorter/passed"
)

func passedCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "passed",
		Short:   "List the busiest paths that no flow takes, and that pass through unshaped",
		Example: "  deviceflow flows passed",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			list, err := client.Passed(cmd.Context())
			if err != nil {
				return err
			}
			return printResult(cmd, list, func(w io.Writer) error { return printPassed(w, list.Passed) })
		}),
	}
}

func printPassed(w io.Writer, rows []sorter.Passed) error {
	table := dashboards.Table{Head: []string{"METHOD", "PATH", "COUNT", "BYTES"}}
	for _, row := range rows {
		if row.Upgrade {
			row.Method += " (upgrade)"
		}
		table.Add(row.Method, row.Path, row.Count, humanize.IBytes(uint64(row.Bytes)))
	}
	text := table.Terminal()
	switch len(rows) {
	case 0:
		text = "Nothing has passed through unshaped.\n"
	case passed.MaxRows:
		text += fmt.Sprintf("\nThese are the %d busiest paths; there may be more.\n", len(rows))
	}
	_, err := io.WriteString(w, text)
	return err
}
