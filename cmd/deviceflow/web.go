package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/server/api"
)

func webCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "web",
		Short:   "Print a link that signs you in to a running proxy's web page, once",
		Example: "  deviceflow web\n  deviceflow web --admin 10.0.0.5:8081",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			token, _, err := api.Token()
			if err != nil {
				return err
			}
			address, _ := cmd.Flags().GetString("admin")
			link := api.Link(address, token)
			return printResult(cmd, map[string]string{"web": link}, func(w io.Writer) error {
				_, err := fmt.Fprintln(w, link)
				return err
			})
		},
	}
	addAdmin(cmd)
	addJSON(cmd)
	return cmd
}
