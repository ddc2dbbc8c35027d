package main

import (
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/flow"
)

func presetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "presets [NAME]",
		Short: "List the presets, or print one",
		Long: `A preset says which of a server's requests to shape, and how to name and drop them.
To write your own, save one, change it, and give its path to --preset.`,
		Example: "  deviceflow presets\n  deviceflow presets flower > mine.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				return listPresets(cmd)
			}
			preset, err := flow.LoadPreset(names[0])
			if err != nil {
				return err
			}
			return printText(cmd, preset, preset.Text)
		},
	}
	addJSON(cmd)
	return cmd
}

func listPresets(cmd *cobra.Command) error {
	var presets []flow.Preset
	for _, name := range flow.PresetNames() {
		preset, err := flow.LoadPreset(name)
		if err != nil {
			return err
		}
		presets = append(presets, preset)
	}
	table := dashboards.Table{Head: []string{"PRESET", "FOR"}}
	for _, preset := range presets {
		table.Add(preset.Name, preset.About)
	}
	return printText(cmd, map[string]any{"presets": presets}, table.Terminal()+"\n`deviceflow presets NAME` prints one.\n")
}
