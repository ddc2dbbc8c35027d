package main

import (
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/flow/simdc"
	"github.com/simdc/deviceflow/internal/strict"
)

func importCommand() *cobra.Command {
	fromSimDC := importSimDCCommand()
	cmd := &cobra.Command{
		Use:     "import",
		Short:   "Turn another tool's strategy into a flow file",
		Example: fromSimDC.Example,
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	addJSON(cmd)
	cmd.AddCommand(fromSimDC)
	return cmd
}

func importSimDCCommand() *cobra.Command {
	var upstream, id string
	cmd := &cobra.Command{
		Use:     "simdc FILE",
		Short:   "Turn a strategy in SimDC's JSON into a flow file with the same schedule",
		Example: "  deviceflow import simdc strategy.json --upstream http://127.0.0.1:9000 > flows.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			imported, err := simdc.Load(args[0])
			if err != nil {
				return err
			}
			imported.ID = id
			config := flow.Config{Upstream: flow.URLs{upstream}, Flows: []flow.Flow{imported}}
			if err := config.Check(); err != nil {
				return inFlagTerms(err)
			}
			text, err := strict.Encode(config)
			if err != nil {
				return err
			}
			return printText(cmd, config, string(text))
		},
	}
	cmd.Flags().StringVar(&upstream, "upstream", "http://127.0.0.1:9000", "the cloud service's `URL`")
	cmd.Flags().StringVar(&id, "id", "simdc", "the flow's `id`")
	return cmd
}
