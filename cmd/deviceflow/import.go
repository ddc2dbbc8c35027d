package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/flow/simdc"
	"github.com/simdc/deviceflow/internal/strict"
)

func importCommand() *cobra.Command {
	var upstream, id string
	from := &cobra.Command{
		Use:     "simdc FILE",
		Short:   "Turn a strategy in SimDC's JSON into a flow file with the same schedule",
		Example: "  deviceflow import simdc strategy.json --upstream http://127.0.0.1:9000 > flows.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			one, err := simdc.Load(args[0])
			if err != nil {
				return err
			}
			one.ID = id
			config := flow.Config{Upstream: flow.URLs{upstream}, Flows: []flow.Flow{one}}
			if err := config.Check(); err != nil {
				return inFlagTerms(err)
			}
			return printResult(cmd, config, func(w io.Writer) error {
				text, err := strict.Encode(config)
				if err == nil {
					_, err = w.Write(text)
				}
				return err
			})
		},
	}
	from.Flags().StringVar(&upstream, "upstream", "http://127.0.0.1:9000", "the cloud service's `URL`")
	from.Flags().StringVar(&id, "id", "simdc", "the flow's `id`")
	cmd := &cobra.Command{Use: "import", Short: "Turn another tool's strategy into a flow file", Example: from.Example, Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	addJSON(cmd)
	cmd.AddCommand(from)
	return cmd
}
