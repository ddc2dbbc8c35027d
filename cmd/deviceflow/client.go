package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/server/api"
)

const adminVariable = "DEVICEFLOW_ADMIN"

// addAdmin gives cmd and its subcommands the flag that newClient reads.
func addAdmin(cmd *cobra.Command) {
	address := os.Getenv(adminVariable)
	if address == "" {
		address = flow.DefaultAdmin
	}
	cmd.PersistentFlags().String("admin", address, "the proxy's admin `address`; also "+adminVariable)
}

// newClient returns a client of the control API that --admin names.
func newClient(cmd *cobra.Command) (*api.Client, error) {
	address, _ := cmd.Flags().GetString("admin")
	return api.NewClient(address)
}

// withClient returns the RunE of a command that calls the control API.
func withClient(run func(cmd *cobra.Command, client *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := newClient(cmd)
		if err != nil {
			return err
		}
		return run(cmd, client, args)
	}
}
