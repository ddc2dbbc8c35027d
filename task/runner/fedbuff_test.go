package runner_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/task/runner"
)

func TestFedBuffAgreesWithItsPaper(t *testing.T) {
	t.Parallel()
	python, script := program.NumPy(t), expect.Must(filepath.Abs("testdata/fedbuff.py"))
	run := fmt.Sprintf("{run: [%q, %q]}", python, script)
	job := withTables(t, nil, "model="+run, "operators=["+run+"]", "rounds=25", "strategy.dropout=0.1",
		"fleet=[{grade: d, devices: 30, times: {logical: {lognormal: {median: 5s, sigma: 1}}}}]", "select.concurrency=8",
		"cloud.aggregate={updates: 3, weighting: equal, optimizer: {average: {learning_rate: 0.7}}}")
	result, journal := journaled(t, job, runner.Options{})

	var arrivals [][]any
	var staleness []int
	for _, entry := range journal {
		if entry.Fate == runner.Delivered {
			arrivals = append(arrivals, []any{entry.Device, entry.Selected, entry.Ended})
			staleness = append(staleness, *entry.Staleness)
		}
	}
	replay := exec.CommandContext(t.Context(), python, "-B", script, "replay")
	replay.Env = append(replay.Environ(), "PYTHONPATH=../../sim/python")
	replay.Stdin = bytes.NewReader(expect.Must(json.Marshal(arrivals)))
	var want struct {
		W         []float64 `json:"w"`
		Staleness []int     `json:"staleness"`
	}
	if out, err := replay.CombinedOutput(); err != nil || json.Unmarshal(out, &want) != nil {
		t.Fatalf("%v: %s", err, out)
	}

	if len(staleness) != 75 || slices.Max(staleness) < 4 || !slices.Equal(staleness, want.Staleness) {
		t.Errorf("the staleness was %v, and should be %v", staleness, want.Staleness)
	}
	got := result.Rounds[24].Metrics
	for i := range 5 {
		if weight := got[fmt.Sprint("w", i)]; math.Abs(weight-want.W[i]) > 1e-12 {
			t.Errorf("weight %d is %v, and should be %v", i, weight, want.W[i])
		}
	}
}
