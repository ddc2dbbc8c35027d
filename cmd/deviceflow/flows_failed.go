package main

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server/api"
)

type failedFlags struct {
	resend, purge bool
	number, from  uint64
	limit         int
}

func failedCommand() *cobra.Command {
	f := &failedFlags{}
	cmd := &cobra.Command{
		Use:   "failed [FLOW]",
		Short: "List, read, resend or purge the messages that the upstream refused",
		Example: `  deviceflow flows failed updates
  deviceflow flows failed updates --number 17 > request.http
  deviceflow flows failed updates --resend`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	set := cmd.Flags()
	set.Uint64Var(&f.number, "number", 0, "only message `N`; alone, print it as the device sent it")
	set.BoolVar(&f.resend, "resend", false, "shelve them again")
	set.BoolVar(&f.purge, "purge", false, "delete them; they then count as abandoned")
	set.Uint64Var(&f.from, "from", 0, "list from message `N` on")
	set.IntVar(&f.limit, "limit", 100, fmt.Sprintf("list at most `N`, up to %d", api.MaxPage))
	return cmd
}

func (f *failedFlags) run(cmd *cobra.Command, args []string) error {
	changing := f.resend || f.purge
	listing := cmd.Flags().Changed("from") || cmd.Flags().Changed("limit")
	if (f.resend && f.purge) || (changing && listing) {
		return usagef("give one of --resend, --purge and the flags for listing")
	}
	ctx := cmd.Context()
	client, err := newClient(cmd)
	if err != nil {
		return err
	}
	id, err := flowID(ctx, client, args)
	if err != nil {
		return err
	}
	var number *uint64 // nil means all the failed messages
	if cmd.Flags().Changed("number") {
		number = &f.number
	}

	switch {
	case f.resend:
		changed, err := client.Resend(ctx, id, number)
		if err != nil {
			return err
		}
		return printText(cmd, changed, fmt.Sprintln(changed.Messages, "shelved again"))
	case f.purge:
		changed, err := client.Purge(ctx, id, number)
		if err != nil {
			return err
		}
		return printText(cmd, changed, fmt.Sprintln(changed.Messages, "purged"))
	case number != nil:
		return client.DownloadFailed(ctx, id, *number, cmd.OutOrStdout())
	default:
		page, err := client.Failed(ctx, id, f.from, f.limit)
		if err != nil {
			return err
		}
		return printResult(cmd, page, func(w io.Writer) error { return printFailures(w, page) })
	}
}

func printFailures(w io.Writer, page flow.Failures) error {
	table := dashboards.Table{Head: []string{"NUMBER", "ROUND", "RECEIVED", "REQUEST", "SIZE", "ATTEMPTS", "LAST ANSWER"}}
	for _, m := range page.Failed {
		// Quoting escapes the bytes that a table would blank out.
		quoted := strconv.Quote(m.Method + " " + m.Target)
		request := quoted[1 : len(quoted)-1]
		answer := m.Error
		if answer == "" {
			answer = fmt.Sprint(m.Status, " ", http.StatusText(m.Status))
		}
		received := m.Received.Local().Format(time.DateTime)
		table.Add(m.Number, m.Round, received, request, humanize.IBytes(uint64(m.Size)), m.Attempts, answer)
	}
	text := table.Terminal()
	if page.Next > 0 {
		text += fmt.Sprintf("\nThere are more: add --from %d.\n", page.Next)
	}
	_, err := io.WriteString(w, text)
	return err
}
