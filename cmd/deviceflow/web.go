package main

import (
	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/server/api"
)

func webCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "web",
		Short:   "Print a link that signs you in to a running proxy's web page, once",
		Example: "  deviceflow web\n  deviceflow web --admin 10.0.0.5:8081",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			link := client.SignInLink()
			return printText(cmd, map[string]string{"web": link}, link+"\n")
		}),
	}
	addAdmin(cmd)
	addJSON(cmd)
	return cmd
}
