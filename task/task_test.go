package task_test

import (
	"strings"
	"testing"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/tasktest"
)

func TestFaultsNameTheirPlace(t *testing.T) {
	for _, test := range []struct{ old, replacement, want string }{
		{"rounds: 3", "rounds: 0", "task.yaml:2: rounds: must be from 1"},
		{"rounds: 3", "round: 3", `task.yaml:2: unknown key "round"; did you mean "rounds"?`},
		{"rounds: 3", "clock: fast", "task.yaml:2: clock: must be one of real, virtual"},
		{"rounds: 3", "sample: 10", "task.yaml:2: sample: is the share"},
		{"rounds: 3", "duration: 1m", "needs `rounds`"},
		{"rounds: 3", "storage: here", "task.yaml:2: storage: needs `payload: reference`"},
		{"rounds: 3", "max_rate: -1", "task.yaml:2: max_rate: must be"},
		{"rounds: 3", "strategy: {batches: [0]}", "task.yaml:2: strategy.batches[0]: "},
		{"rounds: 3", "strategy: {trace: none.csv}", "task.yaml:2: strategy.trace: "},
		{"rounds: 3", "cloud: {connections: -1}", "task.yaml:2: cloud.connections: must be from 1"},
		{"rounds: 3", "cloud: {url: here}", "task.yaml:2: cloud.url: must be a URL"},
		{"rounds: 3", "clock: virtual\ncloud: {url: http://a}", "task.yaml:3: cloud.url: needs `clock: real`"},
		{"rounds: 3", "payload: reference\nstorage: ftp://a", "task.yaml:3: storage: must be a folder, or"},
		{"epochs: 3", "epochs: 0", "task.yaml:4: operators[0].with.epochs: must be 1 or more"},
		{"epochs: 3", "size: 3", "task.yaml:4: operators[0].with: logistic-regression takes"},
		{"use: logistic-regression", "use: svm", "task.yaml:4: operators[0].use: must be"},
		{"rows_per_device: 10", "groups: [{share: 0.5, click_rate: 0.1}]",
			"task.yaml:5: datasets.ads.synthetic.groups: the shares must add up to 1"},
		{"dataset: ads, devices: 40", "dataset: add, devices: 40",
			`task.yaml:6: fleet[1].dataset: there is no dataset "add"; did you mean "ads"?`},
		{"devices: 40", "tolerate: 1", "task.yaml:6: fleet[1].devices: must be from 1"},
	} {
		text := strings.Replace(tasktest.SmallFile, test.old, test.replacement, 1)
		if _, err := task.Parse("task.yaml", []byte(text), "."); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.replacement, err, test.want)
		}
	}
}

func TestVary(t *testing.T) {
	base := tasktest.Small(t, `strategy={curves: [{f: "1", domain: [0, 1], over: 1s}]}`)
	variants, err := task.Vary([]task.Variant{{Task: base}}, "strategy.curves[0].f=normal(t, 0, 1), 2^t")
	if err == nil {
		variants, err = task.Vary(variants, "Fleet.1.devices=5,6")
	}
	if err != nil || len(variants) != 4 {
		t.Fatal(variants, err)
	}
	v := variants[1]
	if v.Name != "f=normal(t, 0, 1), devices=6" {
		t.Errorf("the variant is called %s", v.Name)
	}
	if v.Task.Strategy.Curves[0].F != "normal(t, 0, 1)" || v.Task.Devices() != 66 || base.Devices() != 100 {
		t.Errorf("got %s: %+v", v.Name, v.Task)
	}
	for change, want := range map[string]string{
		"rounds":             "give a key and its values",
		"rounds=1,":          "empty",
		"rounds=1,0":         "rounds=0: rounds: must be from 1",
		"rounds=1,x":         "rounds=x: rounds: ",
		"strategy.dropuot=1": `did you mean "dropout"?`,
		"fleet[2].devices=1": "a list that has 2",
		"rounds.of=1":        "has no key of",
	} {
		if _, err := task.Vary([]task.Variant{{Task: base}}, change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", change, err, want)
		}
	}
}
