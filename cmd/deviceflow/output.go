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

// wantsJSON reports whether the user gave --json.
func wantsJSON(cmd *cobra.Command) bool {
	given, _ := cmd.Flags().GetBool("json")
	return given
}

// printResult prints result as JSON if the user asked for that, and otherwise calls text.
func printResult(cmd *cobra.Command, result any, text func(io.Writer) error) error {
	if !wantsJSON(cmd) {
		return text(cmd.OutOrStdout())
	}
	return printJSON(cmd, result)
}

func printJSON(cmd *cobra.Command, result any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// printText prints result as JSON if the user asked for that, and otherwise prints text.
func printText(cmd *cobra.Command, result any, text string) error {
	return printResult(cmd, result, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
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

// writeFile replaces a file with what write writes. If write fails, the file stays as it was. With no path it does nothing.
func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var contents bytes.Buffer
	if err := write(&contents); err != nil {
		return err
	}
	return os.WriteFile(path, contents.Bytes(), 0o666)
}

// checkWritable refuses paths in folders that do not exist. Commands call it first, so that no long run is wasted.
func checkWritable(paths ...string) error {
	for _, path := range paths {
		if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
			return usagef("cannot write %s: there is no folder %s", path, filepath.Dir(path))
		}
	}
	return nil
}
