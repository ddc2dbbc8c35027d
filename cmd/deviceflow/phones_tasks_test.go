package main_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/phonerig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task/runner"
)

var twoOfEachGrade = []phonerig.Profile{phonerig.Stock, phonerig.Guarded, phonerig.Milli, phonerig.Inverse}

func TestTasksOnPhones(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	locked := phonerig.Stock
	locked.Unauthorized = true
	lab, file := startPhones(t, append([]phonerig.Profile{locked}, twoOfEachGrade...)...)
	examples, _ := filepath.Abs("../../examples")
	scripts(t, "phones/tasks.txtar", "DEVICEFLOW_PHONES="+file, "EXAMPLES="+examples)
	t.Cleanup(func() { rig.Eventually(t, lab.Tidy) }) // the script runs after this function
}

// figure6 runs that example with a share of each grade on servers.
func figure6(t *testing.T, file, logical string) (result runner.Result, model operator.Model) {
	t.Helper()
	dir := t.TempDir()
	example, _ := filepath.Abs("../../examples/paper/fig6.yaml")
	printed := output(t, dir, "run", example, "--phones", file, "--json", "--model", "model.json", "--vary", "fleet[*].logical="+logical)
	stored, err := os.ReadFile(filepath.Join(dir, "model.json"))
	if err != nil || json.Unmarshal(stored, &model) != nil || json.Unmarshal([]byte(printed), &result) != nil {
		t.Fatalf("it printed %s (%v)", printed, err)
	}
	if result.Messages.Received != 2000 || result.Cloud.Updates != 2000 {
		t.Errorf("of 200 devices in 10 rounds there are %+v and %+v", result.Messages, result.Cloud)
	}
	return result, model
}

func sameModel(t *testing.T, got, want operator.Model) {
	t.Helper()
	var apart, largest float64
	for i, weight := range want.Weights {
		apart = max(apart, math.Abs(float64(weight-got.Weights[i])))
		largest = max(largest, math.Abs(float64(weight)))
	}
	t.Logf("the weights are up to %g apart", apart)
	if apart > 1e-5 || largest < 1e-2 {
		t.Errorf("the weights are up to %g apart, and the largest is %g", apart, largest)
	}
}

func TestFigure6EverySplitGivesTheSameModel(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	lab, file := startPhones(t, twoOfEachGrade...)
	_, want := figure6(t, file, "100%")
	for onPhones := 25; onPhones <= 100; onPhones += 25 {
		result, got := figure6(t, file, fmt.Sprint(100-onPhones, "%"))
		if len(result.Phones) != 2 || result.Phones[0].Played != 10*onPhones || result.Phones[1].Played != 10*onPhones {
			t.Errorf("with %d%% on phones, they did %+v", onPhones, result.Phones)
		}
		sameModel(t, got, want)
	}

	// One grade loses a phone, and the other loses both, so that its servers take over.
	for i, p := range lab.Phones[1:] {
		p.After("deviceflow-phone", 100_000*(i+1), p.Unplug)
	}
	result, got := figure6(t, file, "0%")
	lostOne, lostBoth := result.Phones[0], result.Phones[1]
	if len(lostOne.Losses) != 1 || lostOne.Played != 1000 || len(lostBoth.Losses) != 2 || lostBoth.Played >= 1000 {
		t.Errorf("with phones unplugged, they did %+v", result.Phones)
	}
	sameModel(t, got, want)
	rig.Eventually(t, lab.Tidy)
}

func TestServersTakeOverFromPhonesThatAreLostInTheTrial(t *testing.T) {
	t.Parallel()
	lab, file := startPhones(t, phonerig.Stock)
	lab.Phones[0].After("deviceflow-phone", 1, lab.Phones[0].Unplug)
	path := filepath.Join(t.TempDir(), "task.yaml")
	if err := os.WriteFile(path, []byte(untimedTask), 0o600); err != nil {
		t.Fatal(err)
	}
	var result runner.Result
	if printed := output(t, t.TempDir(), "run", path, "--phones", file, "--json"); json.Unmarshal([]byte(printed), &result) != nil {
		t.Fatalf("it printed %s", printed)
	}
	lostThePhone := len(result.Phones) == 1 && len(result.Phones[0].Losses) == 1
	if result.Cloud.Updates != 20 || result.Allocation.Fleet[0].Logical != 20 || !lostThePhone {
		t.Errorf("the cloud has %+v, from %+v and %+v", result.Cloud, result.Allocation.Fleet, result.Phones)
	}
}

const untimedTask = `
rounds: 1
operators: [{use: logistic-regression}]
datasets: {ads: {synthetic: {rows_per_device: 5}}}
fleet: [{grade: high, dataset: ads, devices: 20, phones: 1}]
`

// endlessTask has a binary that must be uploaded. It answers in the first round, and hangs in the second.
const endlessTask = `
id: endless
rounds: 2
operators: [{use: payload, phone: {binary: ["bin/work-{arch}"], timeout: 1h}}]
datasets: {ads: {synthetic: {rows_per_device: 1}}}
fleet: [{grade: high, dataset: ads, devices: 1, benchmark_phones: 1}]
`

const endlessWork = `#!/bin/sh
read -r question; echo "$question"; sleep 1000 & wait
`

func TestAServersPhones(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	lab, file := startPhones(t, phonerig.Stock)
	server := rig.Start(t, rig.Command{Args: []string{"--tasks", "--phones", file}})
	dir := t.TempDir()
	for name, text := range map[string]string{"task.yaml": endlessTask, "bin/work-amd64": endlessWork, "bin/work-arm64": endlessWork} {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write ", path)
		}
	}
	shows := func(path string, parts ...string) {
		t.Helper()
		rig.Eventually(t, func() error {
			_, body, _ := server.Try("GET "+path, "")
			for _, part := range parts {
				if !strings.Contains(body, part) {
					return fmt.Errorf("%s lacks %s:\n%.3000s", path, part, body)
				}
			}
			return nil
		})
	}
	submit := func(id string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), rig.Binary(t),
			"tasks", "submit", filepath.Join(dir, "task.yaml"), "--id", id, "--admin", server.Admin)
		cmd.Env = append(rig.Environment(dir), "DEVICEFLOW_TOKEN="+rig.Token)
		if printed, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, printed)
		}
	}

	submit("stopped")
	shows("/v1/tasks/stopped", `"rounds":[{"round":1`)
	shows("/v1/phones", `"state":"busy"`, `"task":"stopped"`, `"reading":{"seconds"`, `"current_ma":412`)
	shows("/v1/resources", `"grade":"high","capacity":1,"frozen":1`)
	shows("/metrics", `deviceflow_phone_stage{grade="high",phone="`+lab.Phones[0].Serial+`",simulated="true",stage="training"} 1`)
	server.Call("POST /v1/tasks/stopped/stop", "", http.StatusOK)
	shows("/v1/tasks/stopped", `"state":"stopped"`)
	shows("/v1/tasks/stopped/samples", ",training,1,battery,")
	shows("/v1/tasks/stopped/report", "Measured phones, by stage", "the samples end early")
	shows("/v1/phones", `"state":"free"`)
	rig.Eventually(t, lab.Tidy)

	second, err := lab.Add(t.Context(), phonerig.Milli)
	if err != nil {
		t.Fatal(err)
	}
	shows("/v1/resources", `"grade":"low","capacity":1`)
	second.Unplug()
	shows("/v1/phones", `"state":"offline"`)

	submit("killed")
	shows("/v1/tasks/killed", `"rounds":[{"round":1`)
	server.Kill()
	rig.Eventually(t, lab.Tidy)

	// The first round's samples outlast the crash, and those of the second join them.
	server = rig.Start(t, server.Command)
	shows("/v1/tasks/killed/samples", ",training,1,battery,", ",training,2,battery,", ",closed,0,battery,")
	shows("/v1/tasks/killed/report", "1 phone (simulated)", "some samples end with a round")
}
