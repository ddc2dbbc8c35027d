package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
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
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	addAdmin(cmd)
	addJSON(cmd)
	cmd.AddCommand(submitCommand(), listTasksCommand(), showTaskCommand(), logsCommand(), resourcesCommand(),
		taskCommand("stop", "Take a task out of the queue, or end it and free its resources", stopTask),
		taskCommand("remove", "Delete a task that has ended, with its files, log and result", removeTask))
	return cmd
}

func taskPath(id string) string { return "/v1/tasks/" + url.PathEscape(id) }

func taskCommand(name, short string, run func(cmd *cobra.Command, id string) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " ID", Short: short, Example: "  deviceflow tasks " + name + " ctr", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd, args[0]) },
	}
}

func submitCommand() *cobra.Command {
	var o api.SubmitOptions
	var wait bool
	cmd := &cobra.Command{
		Use:     "submit TASK",
		Short:   "Queue a task, and upload the files that it names by relative paths",
		Example: "  deviceflow tasks submit examples/tasks/ctr.yaml --id ctr-2 --wait",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := dial(cmd)
			if err != nil {
				return err
			}
			t, err := client.Submit(cmd.Context(), args[0], o)
			if err != nil {
				return err
			}
			if wait {
				return awaitTask(cmd, client, t)
			}
			return printResult(cmd, t, func(w io.Writer) error { return printState(w, t) })
		},
	}
	cmd.Flags().StringVar(&o.ID, "id", "", "give the task this `id`, in place of the file's")
	cmd.Flags().BoolVar(&o.InPlace, "in-place", false, "upload nothing: the server sees the task's folder at the same path")
	cmd.Flags().BoolVar(&wait, "wait", false, "follow the log until the task ends, and exit with 1 unless it succeeds; Ctrl-C leaves it running")
	return cmd
}

func awaitTask(cmd *cobra.Command, client *api.Client, t queue.Task) error {
	err := printState(cmd.ErrOrStderr(), t)
	if err == nil {
		err = followLog(cmd.Context(), client, t.ID, func(log queue.Log) error { return printLines(cmd.ErrOrStderr(), log) })
	}
	var ended queue.Task
	if err == nil {
		err = client.Call(cmd.Context(), http.MethodGet, taskPath(t.ID), nil, &ended)
	}
	if err == nil {
		err = printResult(cmd, ended, func(w io.Writer) error { return printTask(w, ended) })
	}
	if err == nil && ended.State != queue.Succeeded {
		err = fmt.Errorf("task %s %s", t.ID, ended.State)
	}
	return err
}

func listTasksCommand() *cobra.Command {
	var states []string
	cmd := &cobra.Command{
		Use: "list", Short: "List the tasks, in the order of submission", Example: "  deviceflow tasks list --state queued,running", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list api.TaskList
			if err := call(cmd, http.MethodGet, "/v1/tasks?"+url.Values{"state": states}.Encode(), &list); err != nil {
				return err
			}
			return printResult(cmd, list, func(w io.Writer) error { return printTasks(w, list.Tasks...) })
		},
	}
	cmd.Flags().StringSliceVar(&states, "state", nil, "list only those in these `states`: "+strings.Trim(fmt.Sprint(queue.States), "[]"))
	return cmd
}

func showTaskCommand() *cobra.Command {
	var report, model, samples string
	cmd := taskCommand("show", "Show a task's state, its progress and its rounds", func(cmd *cobra.Command, id string) error {
		var t queue.Task
		if err := call(cmd, http.MethodGet, taskPath(id), &t); err != nil {
			return err
		}
		for part, file := range map[string]string{"/report": report, "/model": model, "/samples": samples} {
			if err := writeFile(file, func(w io.Writer) error { return download(cmd, taskPath(id)+part, w) }); err != nil {
				return err
			}
		}
		return printResult(cmd, t, func(w io.Writer) error { return printTask(w, t) })
	})
	cmd.Flags().StringVar(&report, "report", "", "write its HTML report to this `file`")
	cmd.Flags().StringVar(&model, "model", "", "write its last model to this JSON `file`")
	cmd.Flags().StringVar(&samples, "samples", "", "write every sample of its benchmark phones to this CSV `file`")
	return cmd
}

func download(cmd *cobra.Command, path string, to io.Writer) error {
	client, err := dial(cmd)
	if err != nil {
		return err
	}
	body, err := client.Open(cmd.Context(), http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(to, body)
	return err
}

func logsCommand() *cobra.Command {
	var follow bool
	cmd := taskCommand("logs", "Print a task's log: its rounds, failures, and what its programs print", func(cmd *cobra.Command, id string) error {
		show := func(log queue.Log) error {
			return printResult(cmd, log, func(w io.Writer) error { return printLines(w, log) })
		}
		client, err := dial(cmd)
		if err != nil {
			return err
		}
		if follow {
			return followLog(cmd.Context(), client, id, show)
		}
		var log queue.Log
		if err := client.Call(cmd.Context(), http.MethodGet, taskPath(id)+"/logs", nil, &log); err != nil {
			return err
		}
		return show(log)
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the task ends")
	return cmd
}

func followLog(ctx context.Context, client *api.Client, id string, show func(queue.Log) error) error {
	for from := 0; ; time.Sleep(100 * time.Millisecond) {
		var log queue.Log
		err := client.Call(ctx, http.MethodGet, taskPath(id)+"/logs?from="+strconv.Itoa(from), nil, &log)
		if ctx.Err() != nil {
			return fmt.Errorf("no longer following task %s, which goes on", id)
		}
		if err == nil && (len(log.Lines) > 0 || log.Ended) {
			err = show(log)
		}
		if from = log.Next; err != nil || log.Ended {
			return err
		}
	}
}

func stopTask(cmd *cobra.Command, id string) error {
	var t queue.Task
	if err := call(cmd, http.MethodPost, taskPath(id)+"/stop", &t); err != nil {
		return err
	}
	return printResult(cmd, t, func(w io.Writer) error { return printState(w, t) })
}

func removeTask(cmd *cobra.Command, id string) error {
	if err := call(cmd, http.MethodDelete, taskPath(id), nil); err != nil {
		return err
	}
	return printResult(cmd, map[string]string{"removed": id}, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, "Task %s has been removed.\n", id)
		return err
	})
}
