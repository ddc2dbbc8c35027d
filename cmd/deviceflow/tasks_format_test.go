//go:build unix

package main_test

import (
	"math"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/sim/operator"
)

// testdata/tasks-format1 is the shelf of a server that was killed, with tasks in format 1. It must open for
// ever, so never make it again. It has one task file, of three rounds on an uploaded CSV file, under three
// ids: "done" has succeeded, "midway" was in its third round, and "waiting" was queued.
func TestTasksOfFormat1StillOpen(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/tasks-format1")); err != nil {
		t.Fatal(err)
	}
	p := rig.Start(t, rig.Command{Args: []string{"--tasks", "--cpu", "1", "--shelf", dir}})
	model := func(id string) operator.Model {
		return decode[operator.Model](t, []byte(p.Call("GET /v1/tasks/"+id+"/model", "", http.StatusOK)))
	}
	for id, restarts := range map[string]int{"done": 0, "midway": 1, "waiting": 0} {
		shown := awaitTaskUntil(t, p, id, succeeded)
		if result := shown.Result; shown.Restarts != restarts || len(result.Rounds) != 3 || result.Messages.Delivered != 12 {
			t.Errorf("%+v has the result %+v", shown.Status, shown.Result)
		}
		got, want := model(id), model("done")
		if got.Version != 3 || want.Weights[0] == 0 || math.Abs(float64(got.Weights[0]-want.Weights[0])) > 1e-6 {
			t.Errorf("%s has the model %v, want %v", id, got, want)
		}
		rig.Contains(t, p.Call("GET /v1/tasks/"+id+"/source", "", http.StatusOK), "clicks.csv")
		p.Call("GET /v1/tasks/"+id+"/report", "", http.StatusOK)
	}
	log := p.Call("GET /v1/tasks/midway/logs", "", http.StatusOK)
	if !strings.Contains(log, "from_round=3") || !strings.Contains(log, "round 1:") {
		t.Errorf("the log is %s", log)
	}
	wantNothingFrozen(t, p)
}
