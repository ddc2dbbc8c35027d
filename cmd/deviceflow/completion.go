package main

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task/report"
)

// addCompletions teaches the shells the values of cmd and its subcommands. Cobra knows the names of commands and flags.
func addCompletions(cmd *cobra.Command) {
	for name, values := range map[string][]string{
		"reply":   {string(flow.Hold), string(flow.Ack)},
		"spacing": {string(strategy.SpacingEven), string(strategy.SpacingPoisson)},
		"plot":    report.Plots,
		"by":      report.Axes,
	} {
		// This fails only where cmd has no such flag.
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
	presets := cobra.FixedCompletions(flow.PresetNames(), cobra.ShellCompDirectiveDefault) // or else a file
	_ = cmd.RegisterFlagCompletionFunc("preset", presets)

	switch _, argument, _ := strings.Cut(cmd.Use, " "); {
	case cmd.Name() == "presets":
		cmd.ValidArgsFunction = presets
	case argument == "[FLOW]":
		cmd.ValidArgsFunction = completeIDs("flows")
	case argument == "ID":
		cmd.ValidArgsFunction = completeIDs("tasks")
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

// completeIDs offers the running server's flows or tasks, or nothing if it does not answer at once.
func completeIDs(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
		defer cancel()
		cmd.SetContext(ctx)
		var list struct{ Flows, Tasks []struct{ ID string } }
		if len(args) == 0 && call(cmd, http.MethodGet, "/v1/"+kind, &list) == nil {
			for _, item := range append(list.Flows, list.Tasks...) {
				ids = append(ids, item.ID)
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
