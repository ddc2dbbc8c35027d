package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/server/api"
)

func flowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "flows",
		Short:   "Look at and steer the flows of a running proxy",
		Example: "  deviceflow flows list\n  deviceflow flows close updates",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	addAdmin(cmd)
	addJSON(cmd)
	cmd.AddCommand(
		listFlowsCommand(),
		flowCommand("show", "Show a flow's counts, round and settings", showFlow),
		controlCommand(flow.CloseRound, "Close the open round, or let a part-filled batch leave"),
		controlCommand(flow.Pause, "Stop releasing messages; they are still accepted"),
		controlCommand(flow.Resume, "Go on from where the schedules stood"),
		controlCommand(flow.Flush, "Send all that is shelved now"),
		failedCommand(),
		passedCommand(),
	)
	return cmd
}

func listFlowsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the flows and their counts",
		Example: "  deviceflow flows list",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			list, err := client.Flows(cmd.Context(), 0)
			if err != nil {
				return err
			}
			return printResult(cmd, list, func(w io.Writer) error { return printCounts(w, list.Flows...) })
		}),
	}
}

// flowCommand returns a command that works on one flow.
func flowCommand(name, short string, run func(cmd *cobra.Command, client *api.Client, id string) error) *cobra.Command {
	return &cobra.Command{
		Use:     name + " [FLOW]",
		Short:   short,
		Example: "  deviceflow flows " + name + " updates",
		Args:    cobra.MaximumNArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			id, err := flowID(cmd.Context(), client, args)
			if err != nil {
				return err
			}
			return run(cmd, client, id)
		}),
	}
}

// flowID returns the id that args give or, if they are empty, the id of the proxy's only flow.
func flowID(ctx context.Context, client *api.Client, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	list, err := client.Flows(ctx, 1)
	if err != nil {
		return "", err
	}
	if list.Total != 1 || len(list.Flows) == 0 {
		return "", usagef("the proxy has %d flows, so name one; `deviceflow flows list` shows them", list.Total)
	}
	return list.Flows[0].ID, nil
}

func showFlow(cmd *cobra.Command, client *api.Client, id string) error {
	status, err := client.Flow(cmd.Context(), id)
	if err != nil {
		return err
	}
	return printResult(cmd, status, func(w io.Writer) error { return printFlow(w, status) })
}

// controlCommand returns the subcommand that gives a flow a command, and prints the flow's counts.
func controlCommand(command flow.Command, short string) *cobra.Command {
	return flowCommand(string(command), short, func(cmd *cobra.Command, client *api.Client, id string) error {
		status, err := client.Do(cmd.Context(), id, command)
		if err != nil {
			return err
		}
		return printResult(cmd, status, func(w io.Writer) error { return printCounts(w, status) })
	})
}

// printCounts prints a table with a row for each flow, and then a line for each flow that is in trouble.
func printCounts(w io.Writer, flows ...flow.Status) error {
	table := dashboards.Table{Head: []string{
		"FLOW", "STATE", "ROUND", "RECEIVED", "SHELVED", "IN FLIGHT", "DELIVERED", "DROPPED", "FAILED", "ABANDONED",
	}}
	for _, s := range flows {
		state := "running"
		switch {
		case s.Error != "":
			table.Add(s.ID, "stopped")
			continue
		case s.Paused:
			state = "paused"
		case s.Draining:
			state = "draining"
		}
		table.Add(s.ID, state, s.Round, s.Received, s.Shelved, s.InFlight, s.Delivered, s.Dropped, s.Failed, s.Abandoned)
	}
	var text strings.Builder
	text.WriteString(table.Terminal())
	for _, s := range flows {
		switch {
		case s.Error != "":
			fmt.Fprintln(&text, sheet.Plain(s.Error))
		case s.Failing:
			fmt.Fprintf(&text, "Flow %s: the latest attempt went wrong: %s\n", s.ID, sheet.Plain(describeAttempt(s.LastError)))
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func describeAttempt(a *dispatcher.Attempt) string {
	text := cmp.Or(a.Error, "status "+a.Status)
	if a.Body != "" {
		text += fmt.Sprintf(", %q", a.Body)
	}
	return text + ", at " + a.At.Local().Format(time.DateTime)
}

func describeStatuses(counts map[string]uint64) string {
	if len(counts) == 0 {
		return "none yet"
	}
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		name := status
		if status == dispatcher.NoAnswer {
			name = "no answer"
		}
		parts = append(parts, fmt.Sprintf("%s: %d", name, counts[status]))
	}
	return strings.Join(parts, ", ")
}

func printFlow(w io.Writer, s flow.Status) error {
	settings, err := strict.Encode(s.Config)
	if err != nil {
		return err
	}
	if err := printCounts(w, s); err != nil {
		return err
	}
	facts := dashboards.Table{Head: []string{"Open round", fmt.Sprint(s.RoundMessages, " messages")}}
	facts.Add("Running rounds", s.RunningRounds)
	if !s.NextDue.IsZero() {
		facts.Add("Next due", s.NextDue.Local().Format("2006-01-02 15:04:05.000 MST"))
	}
	facts.Add("Behind schedule", s.Planned-s.Released)
	facts.Add("Delayed", s.Delayed)
	facts.Add("Behind their sender's earlier ones", s.Queued)
	facts.Add("Waiting for a retry", s.Retrying)
	facts.Add("On the shelf", humanize.IBytes(uint64(s.ShelvedBytes)))
	facts.Add("Upstream's answers", describeStatuses(s.Statuses))
	if s.LastError != nil {
		facts.Add("Last error", describeAttempt(s.LastError))
	}
	if s.LastRetried != nil {
		facts.Add("Last retried", describeAttempt(s.LastRetried))
	}
	_, err = fmt.Fprintf(w, "\n%s\n%s", facts.Terminal(), settings)
	return err
}
