package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/task/queue"
)

func tasksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "tasks",
		Short:   "Submit tasks to the queue of a running `serve --tasks`, and watch them",
		Example: "  deviceflow tasks submit examples/tasks/ctr.yaml --wait\n  deviceflow tasks list",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	addAdmin(cmd)
	addJSON(cmd)
	cmd.AddCommand(submitCommand(), listTasksCommand(), showTaskCommand(), logsCommand(), resourcesCommand(),
		taskCommand("stop", "Take a task out of the queue, or end it and free its resources", stopTask),
		taskCommand("remove", "Delete a task that has ended, with its files, log and result", removeTask))
	return cmd
}

// taskCommand returns a command that works on one task.
func taskCommand(name, short string, run func(cmd *cobra.Command, client *api.Client, id string) error) *cobra.Command {
	return &cobra.Command{
		Use:     name + " ID",
		Short:   short,
		Example: "  deviceflow tasks " + name + " ctr",
		Args:    cobra.ExactArgs(1),
		RunE:    withClient(func(cmd *cobra.Command, client *api.Client, args []string) error { return run(cmd, client, args[0]) }),
	}
}

func submitCommand() *cobra.Command {
	var options api.SubmitOptions
	var wait bool
	cmd := &cobra.Command{
		Use:     "submit TASK",
		Short:   "Queue a task, and upload the files that it names by relative paths",
		Example: "  deviceflow tasks submit examples/tasks/ctr.yaml --id ctr-2 --wait",
		Args:    cobra.ExactArgs(1),
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			t, err := client.Submit(cmd.Context(), args[0], options)
			if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == "conflict" {
				return fmt.Errorf("%w; --id gives it another", err)
			}
			if err != nil {
				return err
			}
			if wait {
				return awaitTask(cmd, client, t)
			}
			return printResult(cmd, t, func(w io.Writer) error { return printState(w, t) })
		}),
	}
	cmd.Flags().StringVar(&options.ID, "id", "", "give the task this `id`, in place of the file's")
	cmd.Flags().BoolVar(&options.InPlace, "in-place", false, "upload nothing: the server sees the task's folder at the same path")
	cmd.Flags().BoolVar(&wait, "wait", false,
		"follow the log until the task ends, and exit with 1 unless it succeeds; Ctrl-C leaves it running")
	return cmd
}

// awaitTask copies a task's log to standard error until the task ends, and then prints the task. It fails unless the task succeeded.
func awaitTask(cmd *cobra.Command, client *api.Client, submitted queue.Task) error {
	if err := printState(cmd.ErrOrStderr(), submitted); err != nil {
		return err
	}
	show := func(log queue.Log) error { return printLines(cmd.ErrOrStderr(), log) }
	if err := followLog(cmd.Context(), client, submitted.ID, show); err != nil {
		return err
	}
	ended, err := client.Task(cmd.Context(), submitted.ID)
	if err != nil {
		return err
	}
	if err := printResult(cmd, ended, func(w io.Writer) error { return printTask(w, ended) }); err != nil {
		return err
	}
	if ended.State != queue.Succeeded {
		return fmt.Errorf("task %s %s", submitted.ID, ended.State)
	}
	return nil
}

func listTasksCommand() *cobra.Command {
	var stateNames []string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the tasks, in the order of submission",
		Example: "  deviceflow tasks list --state queued,running",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, _ []string) error {
			var states []queue.State
			for _, name := range stateNames {
				states = append(states, queue.State(name)) // The server checks the names.
			}
			list, err := client.Tasks(cmd.Context(), states...)
			if err != nil {
				return err
			}
			return printResult(cmd, list, func(w io.Writer) error { return printTasks(w, list.Tasks...) })
		}),
	}
	allStates := strings.Trim(fmt.Sprint(queue.States), "[]")
	cmd.Flags().StringSliceVar(&stateNames, "state", nil, "list only those in these `states`: "+allStates)
	return cmd
}

// showTaskFlags name the files that `tasks show` writes.
type showTaskFlags struct{ report, model, samples string }

func showTaskCommand() *cobra.Command {
	f := &showTaskFlags{}
	cmd := taskCommand("show", "Show a task's state, its progress and its rounds", f.run)
	cmd.Flags().StringVar(&f.report, "report", "", "write its HTML report to this `file`")
	cmd.Flags().StringVar(&f.model, "model", "", "write its last model to this `file`: JSON, or safetensors for named tensors")
	cmd.Flags().StringVar(&f.samples, "samples", "", "write every sample of its benchmark phones to this CSV `file`")
	return cmd
}

func (f *showTaskFlags) run(cmd *cobra.Command, client *api.Client, id string) error {
	ctx := cmd.Context()
	t, err := client.Task(ctx, id)
	if err != nil {
		return err
	}
	if err := writeFile(f.report, func(w io.Writer) error { return client.DownloadReport(ctx, id, w) }); err != nil {
		return err
	}
	if err := writeFile(f.model, func(w io.Writer) error { return client.DownloadModel(ctx, id, w) }); err != nil {
		return err
	}
	if err := writeFile(f.samples, func(w io.Writer) error { return client.DownloadSamples(ctx, id, w) }); err != nil {
		return err
	}
	return printResult(cmd, t, func(w io.Writer) error { return printTask(w, t) })
}

func logsCommand() *cobra.Command {
	var follow bool
	run := func(cmd *cobra.Command, client *api.Client, id string) error {
		show := func(log queue.Log) error {
			return printResult(cmd, log, func(w io.Writer) error { return printLines(w, log) })
		}
		if follow {
			return followLog(cmd.Context(), client, id, show)
		}
		log, err := client.TaskLog(cmd.Context(), id, 0)
		if err != nil {
			return err
		}
		return show(log)
	}
	cmd := taskCommand("logs", "Print a task's log: its rounds, failures, and what its programs print", run)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the task ends")
	return cmd
}

// followLog polls a task's log until the task ends. It calls show for each batch of new lines, and for the end.
func followLog(ctx context.Context, client *api.Client, id string, show func(queue.Log) error) error {
	next := 0
	for {
		log, err := client.TaskLog(ctx, id, next)
		if ctx.Err() != nil {
			return fmt.Errorf("no longer following task %s, which goes on", id)
		}
		if err != nil {
			return err
		}
		if log.Ended {
			return show(log)
		}
		if len(log.Lines) > 0 {
			if err := show(log); err != nil {
				return err
			}
		}
		next = log.Next
		time.Sleep(100 * time.Millisecond)
	}
}

func stopTask(cmd *cobra.Command, client *api.Client, id string) error {
	t, err := client.StopTask(cmd.Context(), id)
	if err != nil {
		return err
	}
	return printResult(cmd, t, func(w io.Writer) error { return printState(w, t) })
}

func removeTask(cmd *cobra.Command, client *api.Client, id string) error {
	if err := client.RemoveTask(cmd.Context(), id); err != nil {
		return err
	}
	return printText(cmd, map[string]string{"removed": id}, fmt.Sprintf("Task %s has been removed.\n", id))
}
