// Package tasktest has the small task that the tests of several packages start from.
package tasktest

import (
	"testing"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

// SmallFile is a task file that runs in a few milliseconds.
const SmallFile = `
rounds: 3
model_size: 4096
operators: [{use: logistic-regression, with: {learning_rate: 0.02, epochs: 3}}]
datasets: {ads: {synthetic: {rows_per_device: 10}, test_devices: 100}}
fleet: [{grade: high, dataset: ads, devices: 60}, {grade: low, dataset: ads, devices: 40}]
`

// Changed applies changes such as "clock=virtual" to a task.
func Changed(t *testing.T, base *task.Task, changes ...string) *task.Task {
	t.Helper()
	variants, err := task.Vary([]task.Variant{{Task: base}}, changes...)
	if err != nil {
		t.Fatal(err)
	}
	return variants[0].Task
}

// Small returns the task of [SmallFile] with changes, in a temporary folder.
func Small(t *testing.T, changes ...string) *task.Task {
	t.Helper()
	base, err := task.Parse("task.yaml", []byte(SmallFile), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return Changed(t, base, changes...)
}

// Succeed runs a task, and checks that every message met a fate.
func Succeed(t *testing.T, job *task.Task) *runner.Result {
	t.Helper()
	result, err := runner.Run(t.Context(), job, runner.Options{})
	if err != nil {
		t.Fatal(err)
	}
	sent := 0
	for _, round := range result.Rounds {
		sent += round.Devices - round.Failed
	}
	if m := result.Messages; int(m.Received) != sent || m.Delivered+m.Dropped != m.Received {
		t.Errorf("%d messages were sent, and the flow counts %+v", sent, m)
	}
	return result
}
