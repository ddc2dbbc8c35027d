//go:build unix

package main_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/runner"
)

// learning is a task that takes about half a second over each round, and loses a tenth of its messages.
const learning = `
rounds: 4
model_size: 4096
operators: [{use: logistic-regression, with: {learning_rate: 0.01}}, {use: payload, with: {compute: 2ms}}]
datasets: {ads: {synthetic: {rows_per_device: 5}, test_devices: 50}}
bundle: {cpu: 1, memory: 500MB}
fleet: [{grade: high, dataset: ads, devices: 400, bundles: 2}]
strategy: {batches: [1], dropout: 0.1}
`

// lasting is a longer task, so that a test on a busy machine has several rounds in which to catch it at work.
var lasting = strings.Replace(learning, "rounds: 4", "rounds: 8", 1)

func TestTasksCommand(t *testing.T) {
	t.Parallel()
	// A script's own folder is under the temporary one.
	p := rig.Start(t, rig.Command{Args: append(strings.Fields("--tasks --cpu 4 --memory 8GB --files"), os.TempDir())})
	scripts(t, "live/tasks.txtar", "DEVICEFLOW_TOKEN="+rig.Token, "DEVICEFLOW_ADMIN="+p.Admin, "REFUSING="+rig.Refusing(t))
}

func awaitTaskUntil(t *testing.T, p *rig.Process, id string, done func(queue.Task) bool) (shown queue.Task) {
	t.Helper()
	rig.Eventually(t, func() error {
		shown = queue.Task{}
		p.Get("/v1/tasks/"+id, &shown)
		if !done(shown) && !shown.State.Ended() {
			return fmt.Errorf("the task is %+v", shown.Status)
		}
		return nil
	})
	if !done(shown) {
		t.Fatalf("the task has ended: %+v\n%s", shown.Status, p.Call("GET /v1/tasks/"+id+"/logs", "", http.StatusOK))
	}
	return shown
}

func succeeded(t queue.Task) bool { return t.State == queue.Succeeded }

// midRound reports that some of a round's devices are done, but not half of them.
func midRound(from int) func(queue.Task) bool {
	return func(t queue.Task) bool {
		now := t.Progress
		return now != nil && now.Round >= from && now.Grades[0].Done > 0 && now.Grades[0].Done < now.Grades[0].Devices/2
	}
}

func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v: %.200s", err, data)
	}
	return value
}

// wantAsLocal compares a task that has succeeded with `deviceflow run` of a task file.
func wantAsLocal(t *testing.T, p *rig.Process, shown queue.Task, file string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "task.yaml"), []byte("id: "+shown.ID+file), 0o600); err != nil {
		t.Fatal(err)
	}
	local := decode[runner.Result](t, []byte(output(t, dir, "run", "task.yaml", "--json", "--model", "model.json")))
	got := shown.Result
	if got.Messages != local.Messages || got.Cloud.Repeats != 0 || len(got.Rounds) != len(local.Rounds) || local.Messages.Dropped == 0 {
		t.Errorf("got %+v and %+v in %d rounds, want %+v", got.Messages, got.Cloud, len(got.Rounds), local.Messages)
	}
	data, _ := os.ReadFile(filepath.Join(dir, "model.json"))
	want := decode[operator.Model](t, data)
	model := decode[operator.Model](t, []byte(p.Call("GET /v1/tasks/"+shown.ID+"/model", "", http.StatusOK)))
	// Updates are summed in the order of their arrival, so the last bit may differ.
	sameWeights := slices.EqualFunc(model.Weights, want.Weights, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-7 })
	if model.Version != want.Version || slices.Max(want.Weights) < 1e-3 || !sameWeights {
		t.Errorf("the model, at version %d, differs from that of a local run, at version %d", model.Version, want.Version)
	}
}

func wantNothingFrozen(t *testing.T, p *rig.Process) {
	t.Helper()
	var list api.ResourceList
	p.Get("/v1/resources", &list)
	if len(list.Resources) < 3 || slices.ContainsFunc(list.Resources, func(u queue.Usage) bool { return u.Frozen != 0 }) {
		t.Errorf("the pool has %+v", list)
	}
}

func TestATaskGoesOnAfterARestart(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	scratch := t.TempDir()
	upload := filepath.Join(scratch, "deviceflow-upload-1") // as a crash leaves it
	if err := errors.Join(os.Mkdir(upload, 0o700), os.Chtimes(upload, time.Time{}, time.Now().Add(-25*time.Hour))); err != nil {
		t.Fatal(err)
	}
	p := rig.Start(t, rig.Command{Args: strings.Fields("--tasks --cpu 2"), Env: []string{"TMPDIR=" + scratch}})
	p.Call("POST /v1/tasks?id=a", lasting, http.StatusCreated)
	p.Call("POST /v1/tasks?id=b", strings.Replace(learning, "rounds: 4", "rounds: 1", 1), http.StatusCreated)
	awaitTaskUntil(t, p, "a", midRound(2))
	p.Kill()
	p = rig.Start(t, p.Command)
	awaitTaskUntil(t, p, "a", midRound(3))
	p.Stop()
	p = rig.Start(t, p.Command)

	shown := awaitTaskUntil(t, p, "a", succeeded)
	wantAsLocal(t, p, shown, lasting)
	log := p.Call("GET /v1/tasks/a/logs", "", http.StatusOK)
	if shown.Restarts != 2 || strings.Count(log, "from_round=1") != 1 || strings.Count(log, "round 1:") != 1 {
		t.Errorf("%d restarts, and the log %s", shown.Restarts, log)
	}
	awaitTaskUntil(t, p, "b", succeeded)
	wantNothingFrozen(t, p)
	p.AwaitMetric(`deviceflow_tasks{state="succeeded"}`, 2)
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestReplicasRunEachTaskOnce(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	command := rig.Command{Args: strings.Fields("--tasks --cpu 2 --shelf " + redisrig.Start(t).URL())}
	first, second := rig.Start(t, command), rig.Start(t, command)
	ids := rig.Numbered("short", 6)
	for _, id := range ids {
		first.Call("POST /v1/tasks?id="+id, strings.Replace(learning, "rounds: 4", "rounds: 1", 1), http.StatusCreated)
	}
	for _, id := range ids {
		shown := awaitTaskUntil(t, second, id, succeeded)
		if starts := strings.Count(first.Log.String()+second.Log.String(), `"task started" task=`+id); starts != 1 || shown.Restarts != 0 {
			t.Errorf("%s started %d times", id, starts)
		}
	}
	second.AwaitLog("task succeeded")

	first.Call("POST /v1/tasks?id=long", lasting, http.StatusCreated)
	rig.Until(t, "a replica starts it", func() bool {
		first, second = second, first
		return strings.Contains(first.Log.String(), "task=long")
	})
	awaitTaskUntil(t, first, "long", midRound(2))
	first.Kill()
	wantAsLocal(t, second, awaitTaskUntil(t, second, "long", succeeded), lasting)
	wantNothingFrozen(t, second)
}
