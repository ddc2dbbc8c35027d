package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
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

const adminVariable = "DEVICEFLOW_ADMIN"

func flowsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "flows",
		Short:   "Look at and steer the flows of a running proxy",
		Example: "  deviceflow flows list\n  deviceflow flows close updates",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	addAdmin(cmd)
	addJSON(cmd)
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List the flows and their counts", Example: "  deviceflow flows list", Args: cobra.NoArgs, RunE: listFlows},
		flowCommand("show", "Show a flow's counts, round and settings", http.MethodGet, "", printFlow),
		steerCommand(flow.CloseRound, "Close the open round, or let a part-filled batch leave"),
		steerCommand(flow.Pause, "Stop releasing messages; they are still accepted"),
		steerCommand(flow.Resume, "Go on from where the schedules stood"),
		steerCommand(flow.Flush, "Send all that is shelved now"),
		failedCommand(),
		passedCommand(),
	)
	return cmd
}

// addAdmin gives cmd and its subcommands the flag that dial reads.
func addAdmin(cmd *cobra.Command) {
	cmd.PersistentFlags().String("admin", cmp.Or(os.Getenv(adminVariable), flow.DefaultAdmin), "the proxy's admin `address`; also "+adminVariable)
}

func dial(cmd *cobra.Command) (*api.Client, error) {
	address, _ := cmd.Flags().GetString("admin")
	return api.NewClient(address)
}

func call(cmd *cobra.Command, method, path string, result any) error {
	client, err := dial(cmd)
	if err != nil {
		return err
	}
	return client.Call(cmd.Context(), method, path, nil, result)
}

// flowPath returns the API's path for the flow that args name, or for the only flow if they name none.
func flowPath(cmd *cobra.Command, args []string) (string, error) {
	if len(args) == 0 {
		var list api.FlowList
		if err := call(cmd, http.MethodGet, "/v1/flows?limit=1", &list); err != nil {
			return "", err
		}
		if list.Total != 1 || len(list.Flows) == 0 {
			return "", usagef("the proxy has %d flows, so name one; `deviceflow flows list` shows them", list.Total)
		}
		args = []string{list.Flows[0].ID}
	}
	return "/v1/flows/" + url.PathEscape(args[0]), nil
}

func listFlows(cmd *cobra.Command, _ []string) error {
	var list api.FlowList
	if err := call(cmd, http.MethodGet, "/v1/flows", &list); err != nil {
		return err
	}
	return printResult(cmd, list, func(w io.Writer) error { return printCounts(w, list.Flows...) })
}

func steerCommand(c flow.Command, short string) *cobra.Command {
	return flowCommand(string(c), short, http.MethodPost, "/"+string(c), func(w io.Writer, s flow.Status) error { return printCounts(w, s) })
}

func flowCommand(name, short, method, suffix string, text func(io.Writer, flow.Status) error) *cobra.Command {
	return &cobra.Command{
		Use:     name + " [FLOW]",
		Short:   short,
		Example: "  deviceflow flows " + name + " updates",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := flowPath(cmd, args)
			if err != nil {
				return err
			}
			var status flow.Status
			if err := call(cmd, method, path+suffix, &status); err != nil {
				return err
			}
			return printResult(cmd, status, func(w io.Writer) error { return text(w, status) })
		},
	}
}

func printCounts(w io.Writer, flows ...flow.Status) error {
	table := dashboards.Table{Head: []string{"FLOW", "STATE", "ROUND", "RECEIVED", "SHELVED", "IN FLIGHT", "DELIVERED", "DROPPED", "FAILED", "ABANDONED"}}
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
	var parts []string
	for _, status := range slices.Sorted(maps.Keys(counts)) {
		name := status
		if status == dispatcher.NoAnswer {
			name = "no answer"
		}
		parts = append(parts, fmt.Sprintf("%s: %d", name, counts[status]))
	}
	return cmp.Or(strings.Join(parts, ", "), "none yet")
}

func printFlow(w io.Writer, s flow.Status) error {
	settings, err := strict.Encode(s.Config)
	if err := cmp.Or(err, printCounts(w, s)); err != nil {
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
