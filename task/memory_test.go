package task_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/alloc"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/tasktest"
)

func fitMemory(t *testing.T, changes ...string) (task.Demand, error) {
	t.Helper()
	job, pool := tasktest.Small(t, changes...), alloc.Bundle("", 8, 8e9, 0)
	demand, err := job.Demand(t.Context(), pool)
	if err != nil {
		t.Fatal(err)
	}
	return job.FitMemory(demand, pool)
}

func TestATaskMustFitItsMemory(t *testing.T) {
	const oneBundle = "fleet=[{grade: g, dataset: ads, devices: 100000000, bundles: 1}]"
	const fewDevices = "fleet=[{grade: g, dataset: ads, devices: 10, bundles: 1}]"
	for _, test := range []struct {
		changes []string
		says    string // empty if it fits
	}{
		{[]string{oneBundle}, "needs at least 14 GB of memory, and its bundles have 1.0 GB"},
		{[]string{oneBundle, "sample=0.01"}, ""},
		{[]string{oneBundle, "bundle={memory: 15GB}"}, ""},
		{[]string{fewDevices, "model_size=67108864"}, "needs at least 1.1 GB"},
		{[]string{fewDevices, "datasets={ads: {synthetic: {rows_per_device: 100}, test_devices: 1000000}}"}, "8.9 GB"},
		{[]string{"fleet=[{grade: g, dataset: ads, devices: 100000000, bundles: 0, phones: 1}]"}, "pool has 8.0 GB"},
	} {
		_, err := fitMemory(t, test.changes...)
		if (err == nil) != (test.says == "") || err != nil && !strings.Contains(err.Error(), test.says) {
			t.Errorf("%v: got %v, want %q", test.changes, err, test.says)
		}
	}
}

func TestATaskKeepsTheBundlesWhoseMemoryItNeeds(t *testing.T) {
	// It takes all 8 bundles of 1 GB, and needs 2.4 GB.
	demand, err := fitMemory(t, "fleet=[{grade: g, dataset: ads, devices: 17000000}]")
	if err != nil || demand.Slack.Count != 5 {
		t.Errorf("got %+v (error: %v), want 5 bundles to spare", demand.Slack, err)
	}
}
