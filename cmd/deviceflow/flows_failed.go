package main

import (
	"cmp"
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
	changes, lists := f.resend || f.purge, cmd.Flags().Changed("from") || cmd.Flags().Changed("limit")
	if f.resend && f.purge || changes && lists {
		return usagef("give one of --resend, --purge and the flags for listing")
	}
	path, err := flowPath(cmd, args)
	if err != nil {
		return err
	}
	one := cmd.Flags().Changed("number")
	path += "/failed"
	if one {
		path += "/" + strconv.FormatUint(f.number, 10)
	}
	switch {
	case f.resend:
		return changeFailed(cmd, http.MethodPost, path+"/resend", "shelved again")
	case f.purge:
		return changeFailed(cmd, http.MethodDelete, path, "purged")
	case one:
		return printMessage(cmd, path)
	}
	var page flow.Failures
	if err := call(cmd, http.MethodGet, fmt.Sprintf("%s?from=%d&limit=%d", path, f.from, f.limit), &page); err != nil {
		return err
	}
	return printResult(cmd, page, func(w io.Writer) error { return printFailures(w, page) })
}

func changeFailed(cmd *cobra.Command, method, path, done string) error {
	var changed api.Changed
	if err := call(cmd, method, path, &changed); err != nil {
		return err
	}
	return printResult(cmd, changed, func(w io.Writer) error {
		_, err := fmt.Fprintln(w, changed.Messages, done)
		return err
	})
}

func printMessage(cmd *cobra.Command, path string) error {
	client, err := dial(cmd)
	if err != nil {
		return err
	}
	message, err := client.Open(cmd.Context(), http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer message.Close()
	_, err = io.Copy(cmd.OutOrStdout(), message)
	return err
}

func printFailures(w io.Writer, page flow.Failures) error {
	table := dashboards.Table{Head: []string{"NUMBER", "ROUND", "RECEIVED", "REQUEST", "SIZE", "ATTEMPTS", "LAST ANSWER"}}
	for _, m := range page.Failed {
		request := strconv.Quote(m.Method + " " + m.Target) // shows the bytes that a table would blank out
		table.Add(m.Number, m.Round, m.Received.Local().Format(time.DateTime), request[1:len(request)-1],
			humanize.IBytes(uint64(m.Size)), m.Attempts, cmp.Or(m.Error, fmt.Sprint(m.Status, " ", http.StatusText(m.Status))))
	}
	text := table.Terminal()
	if page.Next > 0 {
		text += fmt.Sprintf("\nThere are more: add --from %d.\n", page.Next)
	}
	_, err := io.WriteString(w, text)
	return err
}
