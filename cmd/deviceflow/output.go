package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"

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

// writeChart writes a chart in the format that its path ends in. With no path it does nothing.
func writeChart(path string, chart dashboards.Chart) error {
	return writeFile(path, func(w io.Writer) error {
		if err := chart.Write(w, strings.TrimPrefix(filepath.Ext(path), ".")); err != nil {
			return usagef("%s: %w", path, err)
		}
		return nil
	})
}

// writeFile replaces a file, unless write fails. With no path it does nothing.
func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var whole bytes.Buffer
	if err := write(&whole); err != nil {
		return err
	}
	return os.WriteFile(path, whole.Bytes(), 0o666)
}

// checkWritable refuses, before a long run and not after it, files in folders that do not exist.
func checkWritable(paths ...string) error {
	for _, path := range paths {
		if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
			return usagef("cannot write %s: there is no folder %s", path, filepath.Dir(path))
		}
	}
	return nil
}
