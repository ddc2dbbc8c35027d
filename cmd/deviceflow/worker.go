package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/sim/ray"
)

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "worker",
		Short: "Play a task's logical devices on a node of a Ray cluster; Ray starts this",
		Long: `Call a running task, and play the devices that it sends until it hangs up. A task with "ray: ADDRESS"
submits this command as its jobs, and sets ` + ray.GatewayVariable + ` and ` + ray.CredentialVariable + ` for them.`,
		Example: `  deviceflow worker                        # what each of Ray's jobs runs
  deviceflow run examples/ray/task.yaml    # what starts them`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			gateway, credential := os.Getenv(ray.GatewayVariable), os.Getenv(ray.CredentialVariable)
			if gateway == "" || credential == "" {
				return usagef("a worker is started by a task, through Ray: add `ray: ADDRESS` to the task file")
			}
			return ray.Serve(cmd.Context(), gateway, credential)
		},
	}
}
