package runner_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

// checkClose compares a model with weights that must not all be zero.
func checkClose[T float32 | float64](t *testing.T, got *operator.Model, want []T) {
	t.Helper()
	if max(slices.Max(want), -slices.Min(want)) < 0.01 {
		t.Fatal("nothing was learned, so any tolerance would do")
	}
	for i, weight := range want {
		if math.Abs(float64(got.Weights[i])-float64(weight)) > 1e-5 {
			t.Fatalf("weight %d is %v, not %v", i, got.Weights[i], weight)
		}
	}
}

// plainFedAvg is the textbook: each device trains a whole copy of the model, and the copies are averaged.
func plainFedAvg(devices []operator.Rows, size, rounds, epochs int, rate float64) []float64 {
	global := make([]float64, size)
	for range rounds {
		next, samples := make([]float64, size), 0.0
		for _, rows := range devices {
			local := slices.Clone(global)
			for range epochs {
				for i, label := range rows.Labels {
					logit := 0.0
					for _, f := range rows.Row(i) {
						logit += local[f]
					}
					for _, f := range rows.Row(i) {
						local[f] -= rate * (1/(1+math.Exp(-logit)) - float64(label))
					}
				}
			}
			for f := range next {
				next[f] += float64(rows.Len()) * local[f]
			}
			samples += float64(rows.Len())
		}
		for f := range next {
			global[f] = next[f] / samples
		}
	}
	return global
}

func TestWeightsMatchAPlainImplementation(t *testing.T) {
	// The grades have different numbers of rows, so the average must be weighted.
	base := tasktest.Small(t, "datasets.few={synthetic: {rows_per_device: 3}, test_devices: 1}", "fleet[1].dataset=few")
	data, err := base.OpenData(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var devices []operator.Rows
	for _, g := range data.Grades {
		for i := range g.Devices {
			devices = append(devices, operator.Rows{})
			g.Data.Rows(g.First+i, &devices[len(devices)-1])
		}
	}
	want := plainFedAvg(devices, 4096, 3, 3, 0.02)
	train, _ := filepath.Abs("../../examples/tasks/train.py")
	for name, changes := range map[string][]string{
		"real":      nil,
		"virtual":   {"clock=virtual", "strategy={delay: {lognormal: {median: 2s, sigma: 1}}}"},
		"json":      {"cloud.format=json", "cloud.aggregate.samples=720", "strategy.batches=[7]"},
		"reference": {"payload=reference"},
		"python":    {fmt.Sprintf(`operators=[{run: [python3, %q, --learning-rate, "0.02", --epochs, "3"]}]`, train)},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "python" {
				program.Need(t, "python3")
			}
			checkClose(t, tasktest.Succeed(t, tasktest.Changed(t, base, changes...)).Model, want)
		})
	}
}

func TestAUCRisesWellAboveChance(t *testing.T) {
	job := tasktest.Small(t, "clock=virtual", "rounds=20", "model_size=65536", "datasets.ads.test_devices=500", "fleet[0].devices=500")
	rounds := tasktest.Succeed(t, job).Rounds
	if first, last := rounds[0], rounds[19]; *last.AUC < 0.67 || *last.AUC < *first.AUC+0.03 || *last.Loss >= *first.Loss {
		t.Errorf("from %v\nto %v", first, last)
	}
}

func TestTheVirtualClockRepeatsOnAnyNumberOfCores(t *testing.T) {
	job := tasktest.Small(t, "clock=virtual", "fleet[0].devices=700", "sample=0.8", "fleet[1].times.logical=2s", "fleet[1].bundles=8",
		`strategy={curves: [{f: "t", domain: [0, 1], over: 1h, discard: 5%}], delay: {lognormal: {median: 9s, sigma: 1}}}`,
		"cloud.aggregate={every: 25m, max_staleness: 2}")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var first *runner.Result
	for _, cores := range []int{1, 2, 7} {
		runtime.GOMAXPROCS(cores)
		if result := tasktest.Succeed(t, job); first == nil {
			first = result
		} else if !reflect.DeepEqual(result, first) {
			t.Errorf("%d cores gave %v\nand one gave %v", cores, result.Rounds, first.Rounds)
		}
	}
	if other := tasktest.Succeed(t, tasktest.Changed(t, job, "seed=2")); reflect.DeepEqual(other.Model, first.Model) {
		t.Error("another seed gave the same model")
	}
}

func TestWhenRoundsEnd(t *testing.T) {
	// Of each round's 100 messages, one leaves each second: at 0.5 s, 1.5 s, and so on. A device whose message still waits
	// is not selected, so a later round may have fewer, further apart.
	const even = `strategy={curves: [{f: "1", over: 100s}]}`
	for _, c := range []struct {
		changes []string
		want    string // each round's end and updates, and then the task's end and its stale updates
	}{
		{[]string{even}, "99.5:100 199:100 298.5:100 298.5:0"},
		{[]string{even, "duration=150s"}, "99.5:100 199:100 199:0"},
		{[]string{even, "cloud.aggregate.samples=300"}, "29.5:30 127.8:30 157.3:30 227.3:140"},
		{[]string{even, "cloud.aggregate.every=40s"}, "40:40 80:16 120:22 179.1:118"},
		{[]string{even, "cloud.aggregate={every: 40s, max_staleness: 9}"}, "40:40 80:56 120:58 179.1:0"},
		{[]string{"cloud.aggregate.every=1m"}, "60:100 120:100 180:100 180:0"},
		{[]string{"cloud.aggregate.every=1m", "strategy.dropout=1"}, "0:0 0:0 0:0 0:0"},
		{[]string{"cloud.aggregate.samples=1500"}, "0:0 0:150 0:0 0:50"},
		{[]string{"strategy={rate: 10}", "rounds=1"}, "9.9:100 9.9:0"},
		{[]string{"strategy={points: [{at: 5s, send: 70}], leftover: next}"}, "5:70 10:40 15:40 15:90"},
		{[]string{"fleet[0].times.logical=2s", "fleet[0].bundles=40", "fleet[0].bundles_per_device=2", "rounds=2"}, "6:100 12:100 12:0"},
		{[]string{"operators=[{use: payload, with: {compute: 1h}}]", "rounds=1"}, "3600:100 3600:0"},
	} {
		result := tasktest.Succeed(t, tasktest.Small(t, append(c.changes, "clock=virtual")...))
		got := ""
		for _, round := range result.Rounds {
			got += fmt.Sprintf("%.4g:%d ", round.At, round.Updates)
		}
		got += fmt.Sprintf("%.4g:%d", result.Seconds, result.Cloud.Stale)
		if got != c.want {
			t.Errorf("%v: got %s, want %s", c.changes, got, c.want)
		}
	}
	_, err := runner.Run(t.Context(), tasktest.Small(t, "cloud.aggregate.samples=3001"), runner.Options{})
	if err == nil || !strings.Contains(err.Error(), "no model was made") {
		t.Errorf("a threshold out of reach: %v", err)
	}
}

func TestARunGoesOnFromACheckpoint(t *testing.T) {
	job := tasktest.Small(t, "clock=virtual", "sample=0.5", "strategy={points: [{at: 10s, send: 100%}], dropout: 0.2}")
	var stored [][]byte
	whole, err := runner.Run(t.Context(), job, runner.Options{Finished: func(c runner.Checkpoint) error {
		text, err := json.Marshal(c)
		stored = append(stored, text)
		return err
	}})
	var from runner.Checkpoint
	if err != nil || json.Unmarshal(stored[0], &from) != nil {
		t.Fatal(err)
	}
	rest, err := runner.Run(t.Context(), job, runner.Options{Resume: &from})
	if err != nil {
		t.Fatal(err)
	}
	sameCounts := rest.Messages == whole.Messages && reflect.DeepEqual(rest.Usage, whole.Usage)
	if !reflect.DeepEqual(rest.Rounds, whole.Rounds) || !reflect.DeepEqual(rest.Model, whole.Model) || !sameCounts {
		t.Errorf("resumed: %+v\nwhole: %+v", rest, whole)
	}
}

func TestAnyIDCanNameAStoredResult(t *testing.T) {
	job := tasktest.Small(t, "payload=reference", "datasets.ads={csv: ids.csv}", "fleet=[{grade: any, dataset: ads, devices: 5}]")
	csv := fmt.Appendf(nil, "device_id,click\n..,1\n../b,0\nAnn Lee,1\n%s1,0\n%[1]s2,1\n", strings.Repeat("é", 100))
	if err := os.WriteFile(job.Path("ids.csv"), csv, 0o600); err != nil {
		t.Fatal(err)
	}
	if result := tasktest.Succeed(t, job); result.Cloud.Updates != 15 {
		t.Errorf("the cloud counts %+v", result.Cloud)
	}
}

func TestARunLeavesOnlyItsNamedStorage(t *testing.T) {
	named := tasktest.Small(t, "storage=results", "payload=reference")
	unnamed := tasktest.Small(t, "payload=reference")
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	tasktest.Succeed(t, named)
	tasktest.Succeed(t, unnamed)
	kept, _ := filepath.Glob(filepath.Join(named.Dir, "results", "task", "[123]", "ads", "*"))
	if left, err := os.ReadDir(temporary); len(kept) != 300 || len(left) > 0 || err != nil {
		t.Errorf("the storage has %d results, and the temporary folder %v (%v)", len(kept), left, err)
	}
}
