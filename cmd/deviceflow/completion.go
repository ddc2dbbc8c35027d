package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task/report"
)

// addCompletions lets shells complete the arguments and flag values of cmd and its subcommands. Cobra completes the names.
func addCompletions(cmd *cobra.Command) {
	for name, values := range map[string][]string{
		"reply":   {string(flow.Hold), string(flow.Ack)},
		"spacing": {string(strategy.SpacingEven), string(strategy.SpacingPoisson)},
		"plot":    report.Results{}.Plots(),
		"by":      report.Axes,
	} {
		// This fails only where cmd has no such flag.
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
	presets := cobra.FixedCompletions(flow.PresetNames(), cobra.ShellCompDirectiveDefault) // A preset may also be a file.
	_ = cmd.RegisterFlagCompletionFunc("preset", presets)

	_, argument, _ := strings.Cut(cmd.Use, " ")
	switch {
	case cmd.Name() == "presets":
		cmd.ValidArgsFunction = presets
	case argument == "[FLOW]":
		cmd.ValidArgsFunction = completeIDs(flowIDs)
	case argument == "ID":
		cmd.ValidArgsFunction = completeIDs(taskIDs)
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

// completeIDs offers the ids that list gets from the running server, or nothing if the server does not answer within a second.
func completeIDs(list func(context.Context, *api.Client) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		client, err := newClient(cmd)
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
		defer cancel()
		return list(ctx, client), cobra.ShellCompDirectiveNoFileComp
	}
}

func flowIDs(ctx context.Context, client *api.Client) []string {
	list, err := client.Flows(ctx, 0)
	if err != nil {
		return nil
	}
	var ids []string
	for _, status := range list.Flows {
		ids = append(ids, status.ID)
	}
	return ids
}

func taskIDs(ctx context.Context, client *api.Client) []string {
	list, err := client.Tasks(ctx)
	if err != nil {
		return nil
	}
	var ids []string
	for _, status := range list.Tasks {
		ids = append(ids, status.ID)
	}
	return ids
}
