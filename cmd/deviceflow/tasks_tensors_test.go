//go:build unix

package main_test

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/tensor"
	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/runner"
)

// countingTask returns a task whose model is large enough to stay in files, and whose devices and optimizer have state.
func countingTask(t *testing.T, rounds int) string {
	return fmt.Sprintf(`
rounds: %d
model: {run: [%q, %q, "20000"]}
operators: [{run: [%[2]q, %[3]q, "20000"]}, {use: payload, with: {compute: 20ms, size: 1KB}}]
bundle: {cpu: 1, memory: 500MB}
fleet: [{grade: g, devices: 12, bundles: 2}]
cloud: {aggregate: {optimizer: yogi}}
`, rounds, program.NumPy(t), expect.Must(filepath.Abs("../../task/runner/testdata/counting_model.py")))
}

// wantTensorsAsLocal compares a task that has succeeded with `deviceflow run` of a task file.
func wantTensorsAsLocal(t *testing.T, p *rig.Process, shown queue.Task, file string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "task.yaml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	local := decode[runner.Result](t, []byte(output(t, dir, "run", "task.yaml", "--json", "--model", "model")))
	want := expect.Must(tensor.Parse(expect.Must(os.ReadFile(filepath.Join(dir, "model")))))
	got := expect.Must(tensor.Parse([]byte(p.Call("GET /v1/tasks/"+shown.ID+"/model", "", http.StatusOK))))
	differences := make([]float64, want.Layout.Len())
	if err := got.AddTo(differences, want.Layout, 1); err != nil || want.AddTo(differences, want.Layout, -1) != nil {
		t.Fatal(err)
	}
	for i, difference := range differences {
		if math.Abs(difference) > 1e-5 { // Updates are summed in the order of their arrival, so the last bits may differ.
			t.Fatalf("value %d differs by %v; the rounds are %v, and locally %v", i, difference, shown.Result.Rounds, local.Rounds)
		}
	}
}

func TestTensorsAndStateOutlastARestart(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	p, file := rig.Start(t, rig.Command{Args: strings.Fields("--tasks --cpu 2")}), countingTask(t, 20)
	p.Call("POST /v1/tasks?id=a", file, http.StatusCreated)
	awaitTaskUntil(t, p, "a", func(shown queue.Task) bool { return shown.Progress != nil && shown.Progress.Round >= 3 })
	p.Stop()
	p = rig.Start(t, p.Command)
	shown := awaitTaskUntil(t, p, "a", succeeded)
	if log := p.Call("GET /v1/tasks/a/logs", "", http.StatusOK); shown.Restarts != 1 || strings.Count(log, "round 1:") != 1 {
		t.Errorf("%d restarts, and the log %s", shown.Restarts, log)
	}
	wantTensorsAsLocal(t, p, shown, file)
}
