package task_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/task"
)

func TestRulesThatCannotWorkAreRefused(t *testing.T) {
	base, err := task.Parse("task.yaml", []byte("{operators: [{use: payload}], fleet: [{grade: d, devices: 20}]}"), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	const buffer, regression = "cloud.aggregate.updates=2", "operators[0].use=logistic-regression"
	for want, changes := range map[string][]string{
		"select.count: must be from 1 to 20":           {"select.count=21"},
		"select.concurrency: must be from 1 to 20":     {"select.concurrency=0"},
		"select: give count or concurrency":            {"select={count: 2, concurrency: 2}"},
		"select: takes the place of sample":            {"select.count=2", "sample=0.5"},
		"needs a rule that closes rounds":              {"select.concurrency=5"},
		"which points and curves wait for":             {"select.concurrency=5", buffer, "strategy={points: [{at: 1s, send: 100%}]}"},
		"too low to fill the strategy's batches of 6":  {"select.concurrency=5", buffer, "strategy.batches=[6]"},
		"is 2, and a round selects at most 1 devices":  {"select.count=1", buffer},
		"is 11, and a round selects at most 10":        {"sample=0.5", "cloud.aggregate.updates=11"},
		"fleet[0].dataset: is \"x\", and the task has": {"fleet[0].dataset=x"},
		"fleet[0].dataset: is missing":                 {"datasets.x.labels=x.csv"},
		"has only row numbers":                         {"datasets.x.labels=x.csv", "fleet[0].dataset=x", regression},
		"order: high_click_rate needs":                 {"order=high_click_rate"},
		"fleet[0].times.logical: \"soon\"":             {"fleet[0].times.logical=soon"},
		"times.logical.lognormal: needs a positive":    {"fleet[0].times.logical={lognormal: {median: 1s}}"},
		"times.logical.per: must be one of":            {"fleet[0].times.logical={fixed: 1s, per: year}"},
		"target.accuracy: must be a number":            {"target.accuracy=80%"},
		"target.loss: give a number":                   {"target.loss={at_least: 1, at_most: 2}"},
	} {
		if _, err := task.Vary([]task.Variant{{Task: base}}, changes...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %q", changes, err, want)
		}
	}
}

func TestAMetricsNameSaysWhichWayIsBetter(t *testing.T) {
	goal := task.Goal{Value: new(0.5)}
	falls := map[string]bool{"loss": true, "val_RMSE": true, "top5_error": true, "accuracy": false, "f1": false, "answer": false}
	for metric, want := range falls {
		if _, atMost := goal.Bound(metric); atMost != want {
			t.Errorf("%s is to fall: %v", metric, atMost)
		}
	}
}
