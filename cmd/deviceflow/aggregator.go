package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/cloud"
)

type aggregatorFlags struct {
	listen, task, storage   string
	rule                    aggregator.Rule
	modelSize, maxStaleness int
}

func aggregatorCommand() *cobra.Command {
	f := &aggregatorFlags{}
	cmd := &cobra.Command{
		Use:   "aggregator",
		Short: "Run a cloud service that averages devices' updates (FedAvg), to test against",
		Long: `Serve the model at GET /v1/model, take updates at POST /v1/update, and print a line for each
new model. Aim a task at it with cloud: {url: http://127.0.0.1:9000}, or put the proxy before it.`,
		Example: "  deviceflow aggregator --samples 8000\n  deviceflow aggregator --task examples/tasks/ctr.yaml --every 30s",
		Args:    cobra.NoArgs,
		RunE:    f.run,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.listen, "listen", "127.0.0.1:9000", "the `address` to listen on")
	set.IntVar(&f.rule.Updates, "updates", 0, "aggregate when `N` updates are waiting")
	set.IntVar(&f.rule.Samples, "samples", 0, "aggregate when the waiting updates have `N` samples")
	set.DurationVar((*time.Duration)(&f.rule.Every), "every", 0, "aggregate this often (default: 10s, if nothing else says when)")
	set.IntVar(&f.maxStaleness, "max-staleness", 0, "take updates to models that are up to `N` versions old")
	set.StringVar(&f.task, "task", "", "take the model, its scoring, the optimizer and defaults from this task `file`")
	set.IntVar(&f.modelSize, "model-size", task.DefaultModelSize, "the number of `weights`")
	set.StringVar(&f.storage, "storage", "", "the `folder` or s3:// URL that notices refer to")
	addJSON(cmd)
	return cmd
}

func (f *aggregatorFlags) service(cmd *cobra.Command) (*cloud.Service, error) {
	if cmd.Flags().Changed("max-staleness") {
		f.rule.MaxStaleness = &f.maxStaleness
	}
	if f.task == "" {
		return &cloud.Service{Rule: f.rule, ModelSize: f.modelSize, Storage: f.storage}, nil
	}
	if cmd.Flags().Changed("model-size") {
		return nil, usagef("--model-size is the task's model_size; give one or the other")
	}
	t, err := task.Load(f.task)
	if err != nil {
		return nil, err
	}
	return cloud.ForTask(cmd.Context(), t, f.rule, f.storage)
}

func (f *aggregatorFlags) run(cmd *cobra.Command, _ []string) error {
	service, err := f.service(cmd)
	if err != nil {
		return err
	}
	if err := service.Check(); err != nil {
		return usagef("--%w", err) // The error begins with the name of the setting, which is also the flag's.
	}
	listener, err := listenOn(f.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Fprintf(cmd.ErrOrStderr(), "The aggregator is at http://%v. It aggregates %s.\n", listener.Addr(), service.Describe())
	for _, note := range service.Notes() {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	service.Stderr = cmd.ErrOrStderr()
	return service.Serve(cmd.Context(), listener, func(v cloud.Version) error {
		return printText(cmd, v, fmt.Sprintln(time.Now().Format(time.TimeOnly), v))
	})
}
