package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/sim/load"
	"github.com/simdc/deviceflow/sim/ray"
)

func workerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Play a task's logical devices on a node of a Ray cluster; Ray starts this",
		Long: `Call a running task, and play the devices that it sends until it hangs up. A task with "ray: ADDRESS"
submits this command as its jobs, and sets ` + ray.GatewayVariable + ` and ` + ray.CredentialVariable + ` for them.`,
		Example: `  deviceflow worker                        # what each of Ray's jobs runs
  deviceflow run examples/ray/task.yaml    # what starts them`,
		Args: cobra.NoArgs,
		RunE: runJob(ray.Serve, "a worker is started by a task, through Ray: add `ray: ADDRESS` to the task file"),
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "load",
		Short:   "Send a node's share of a load test; 'deviceflow load --ray' has Ray start this",
		Example: "  deviceflow worker load",
		Args:    cobra.NoArgs,
		PreRun:  func(*cobra.Command, []string) { useDefaultCores() },
		RunE:    runJob(load.Serve, "a sender is started by a load test, through Ray: give `deviceflow load` --ray URL"),
	})
	return cmd
}

// runJob returns the RunE of a command that Ray starts. It gives the advice to someone who starts it by hand.
func runJob(serve func(ctx context.Context, gateway, credential string) error, advice string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		gateway, credential := os.Getenv(ray.GatewayVariable), os.Getenv(ray.CredentialVariable)
		if gateway == "" || credential == "" {
			return usagef("%s", advice)
		}
		return serve(cmd.Context(), gateway, credential)
	}
}
