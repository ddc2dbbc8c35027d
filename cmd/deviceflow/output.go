package main

import (
	"encoding/json"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/simdc/deviceflow/dashboards"
)

// addJSON gives cmd and its subcommands the flag that printResult reads.
func addJSON(cmd *cobra.Command) {
	cmd.PersistentFlags().Bool("json", false, "print the result as JSON")
}

// printResult prints result as JSON if the user asked for that, and otherwise calls text.
func printResult(cmd *cobra.Command, result any, text func(io.Writer) error) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); !asJSON {
		return text(cmd.OutOrStdout())
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// drawChart fits a chart to the terminal, if there is one.
func drawChart(chart dashboards.Chart) string {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 {
		return chart.Terminal(80, 14, false)
	}
	return chart.Terminal(min(width, 110), 14, os.Getenv("NO_COLOR") == "")
}
