package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/simdc/deviceflow/dashboards"
	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/report"
	"github.com/simdc/deviceflow/task/runner"
)

func printLines(w io.Writer, log queue.Log) (err error) {
	if len(log.Lines) > 0 {
		_, err = fmt.Fprintln(w, strings.Join(log.Lines, "\n"))
	}
	return err
}

func printState(w io.Writer, t queue.Task) error {
	text := fmt.Sprintf("Task %s is %s", t.ID, t.State)
	if t.State.Ended() {
		text = fmt.Sprintf("Task %s has %s", t.ID, t.State)
	} else if t.Waiting != "" {
		text += fmt.Sprintf(", in place %d: %s", t.Place, t.Waiting)
	}
	_, err := fmt.Fprintln(w, text+".")
	return err
}

// printTasks prints a table of tasks, and then the outcome of each that ended badly.
func printTasks(w io.Writer, tasks ...queue.Status) error {
	var troubles strings.Builder
	for _, t := range tasks {
		if t.Outcome != nil && t.Outcome.Severity != dashboards.Good && t.State != queue.Stopped {
			fmt.Fprintf(&troubles, "%s: %s\n", t.ID, t.Outcome.Line)
		}
	}
	text := taskTable(tasks...).Terminal()
	if troubles.Len() > 0 {
		text += "\n" + troubles.String()
	}
	_, err := io.WriteString(w, text)
	return err
}

func taskTable(tasks ...queue.Status) dashboards.Table {
	table := dashboards.Table{Head: []string{"TASK", "STATE", "PRIORITY", "ROUNDS", "SUBMITTED", "TOOK"}}
	for _, t := range tasks {
		state, took := string(t.State), "-"
		if t.Place > 0 {
			state += " #" + strconv.Itoa(t.Place)
		}
		if !t.Started.IsZero() {
			took = time.Duration(t.Seconds * float64(time.Second)).Round(100 * time.Millisecond).String()
		}
		rounds := fmt.Sprintf("%d/%d", t.Round, t.Rounds)
		submitted := t.Submitted.Local().Format(time.DateTime)
		table.Rows = append(table.Rows, []string{t.ID, state, strconv.Itoa(t.Priority), rounds, submitted, took})
	}
	return table
}

func printTask(w io.Writer, t queue.Task) error {
	var progress runner.Snapshot
	if t.Progress != nil {
		progress = *t.Progress
	}
	var result runner.Result
	if t.Result != nil {
		result = *t.Result
	}
	var text strings.Builder
	if t.Outcome != nil { // An older server sends none.
		fmt.Fprint(&text, t.Outcome.Line, "\n\n")
	}
	fmt.Fprint(&text, taskTable(t.Status).Terminal())
	fmt.Fprint(&text, "\n", taskFacts(t, progress).Terminal())
	if allocation := cmp.Or(progress.Allocation, result.Allocation); allocation != nil {
		fmt.Fprint(&text, "\n", report.AllocationTable(allocation).Terminal())
	}
	if len(result.Rounds) > 0 {
		fmt.Fprintln(&text)
	}
	for _, round := range result.Rounds {
		fmt.Fprintln(&text, round)
	}
	if t.State == queue.Succeeded {
		fmt.Fprintln(&text, report.Summary(&result))
	}
	for _, remark := range t.Results().Remarks() {
		fmt.Fprintln(&text, remark)
	}
	_, err := io.WriteString(w, text.String()+report.Results{&result}.PhoneText())
	return err
}

// taskFacts returns a table of what a task needs, and how its current round is going.
func taskFacts(t queue.Task, progress runner.Snapshot) dashboards.Table {
	var needs []string
	for _, need := range t.Needs {
		needs = append(needs, resourceName(need.ResourceName)+" "+need.Resource.Format(need.Amount))
	}
	if len(needs) == 0 {
		needs = []string{"nothing"}
	}
	facts := dashboards.Table{Head: []string{"Needs", strings.Join(needs, ", ")}}
	add := func(name, value string) {
		if value != "" {
			facts.Rows = append(facts.Rows, []string{name, value})
		}
	}
	add("Waiting", t.Waiting)
	if t.Restarts > 0 {
		add("Restarts", fmt.Sprintf("%d, after the last finished round", t.Restarts))
	}
	add("Error", t.Error)
	add("Round "+strconv.Itoa(progress.Round), progress.Stage)
	for _, g := range progress.Grades {
		add("Grade "+g.Grade, fmt.Sprintf("%d of %d devices done, %d failed", g.Done, g.Devices, g.Failed))
	}
	if f := progress.Flow; f != nil {
		add("Flow", fmt.Sprintf("%d received, %d shelved, %d delivered, %d dropped", f.Received, f.Shelved, f.Delivered, f.Dropped))
	}
	return facts
}
