package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/task/queue"
)

func taskProcessCommand() *cobra.Command {
	return &cobra.Command{
		Use:    queue.ProcessCommand,
		Short:  "Run one task of a server's queue; `serve --tasks` starts this",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Linux would list the process as "exe", the name by which it was started. Other systems have no such file.
			_ = os.WriteFile("/proc/self/comm", []byte("deviceflow-task"), 0)
			return queue.RunProcess(cmd.Context(), os.Stdin, os.Stdout)
		},
	}
}
