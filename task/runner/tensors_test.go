package runner_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/aggregator"
	"github.com/simdc/deviceflow/sim/tensor"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/cloud"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

// The sizes of testdata/counting_model.py. The updates of the large one stay in files.
const (
	smallModel = "3"
	largeModel = "140000"
)

// countingModel returns the command of testdata/counting_model.py, as YAML.
func countingModel(t *testing.T, arguments string) string {
	return fmt.Sprintf("[%q, %q, %s]", program.NumPy(t), expect.Must(filepath.Abs("testdata/counting_model.py")), arguments)
}

// dense returns a task of eight devices that train the counting model for three rounds.
func dense(t *testing.T, arguments string, changes ...string) *task.Task {
	run := countingModel(t, arguments)
	return tasktest.Small(t, append([]string{
		"model={run: " + run + "}", "operators=[{run: " + run + "}]", "fleet=[{grade: g, dataset: ads, devices: 8, bundles: 1}]",
	}, changes...)...)
}

func modelBytes(r *runner.Result) []byte {
	var file bytes.Buffer
	expect.Must(r.Model.WriteTo(&file))
	return file.Bytes()
}

// wantAlike compares the metrics of two runs. On the real clock, updates are summed in any order, so the last bits may differ.
func wantAlike(t *testing.T, got, want *runner.Result) {
	t.Helper()
	alike := func(a, b runner.Round) bool {
		differs := func(name string) bool { return !(math.Abs(a.Metrics[name]-b.Metrics[name]) < 1e-5) }
		return slices.Equal(a.Names(), b.Names()) && !slices.ContainsFunc(a.Names(), differs)
	}
	if !slices.EqualFunc(got.Rounds, want.Rounds, alike) {
		t.Errorf("got %v, want %v", got.Rounds, want.Rounds)
	}
}

// serveCloud runs a task's cloud as a service of its own, and returns its URL.
func serveCloud(t *testing.T, job *task.Task) string {
	service := expect.Must(cloud.ForTask(t.Context(), job, aggregator.Rule{Updates: 8}, ""))
	l := expect.Must(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() {
		if err := service.Serve(t.Context(), l, func(cloud.Version) error { return nil }); err != nil {
			t.Error(err)
		}
	})
	return "http://" + l.Addr().String()
}

func TestTensorsGiveOneModelByEveryWay(t *testing.T) {
	for _, size := range []string{smallModel, largeModel} {
		t.Run(size, func(t *testing.T) {
			if t.Parallel(); size == smallModel {
				program.Slow(t)
			}
			want := tasktest.Succeed(t, dense(t, size, "clock=virtual"))
			last := want.Rounds[2]
			if m := last.Metrics; m["turns"] != 3 || m["counter"] != 9 || m["held_out"] != 1000 || len(m) != 4 || *last.Loss != m["loss"] {
				t.Errorf("the metrics are %v", m)
			}
			if last.Accuracy != nil || last.Train.Loss != nil || want.Baseline != nil {
				t.Errorf("scores that the program did not give: %+v", want)
			}
			for _, change := range []string{"fleet[0].bundles=3", "payload=reference"} {
				if got := tasktest.Succeed(t, dense(t, size, "clock=virtual", change)); !bytes.Equal(modelBytes(got), modelBytes(want)) {
					t.Errorf("with %s, the model is not the same bit for bit", change)
				}
			}
			wantAlike(t, tasktest.Succeed(t, dense(t, size)), want)

			stored := dense(t, size, "payload=reference", "storage="+t.TempDir())
			wantAlike(t, tasktest.Succeed(t, tasktest.Changed(t, stored, "cloud.url="+serveCloud(t, stored))), want)
		})
	}
}

func TestAWrongTensorFailsItsDeviceWithTheCause(t *testing.T) {
	for size, rows := range map[string]int{smallModel: 3, largeModel: 140000} {
		t.Run(size, func(t *testing.T) {
			t.Parallel()
			result := tasktest.Succeed(t, dense(t, size+", faulty", "clock=virtual", "rounds=2", "fleet[0].tolerate=6"))
			causes := map[string]string{}
			for _, failure := range result.Rounds[0].Failures {
				causes[failure.Device] = strings.TrimPrefix(failure.Error, "its update is unusable: ")
			}
			want := map[string]string{
				"ads/0": `the model has no tensor named "v"`,
				"ads/1": fmt.Sprintf(`tensor "w" has shape [2 %d], and the model's has [%[1]d 2]`, rows),
				"ads/2": `tensor "w" has type F64, and the model's has F32`,
				"ads/3": fmt.Sprintf(`tensor "w" is not finite: value %d is NaN`, 2*rows-1),
				"ads/4": `the model's tensor named "counter" is missing`,
				"ads/5": "ValueError: out of luck",
			}
			if !reflect.DeepEqual(causes, want) || result.Rounds[0].Updates != 2 {
				t.Errorf("got %q", causes)
			}
			// The six that failed kept no state, so they count one turn, with 21 of the 36 samples. The others count two.
			if turns := result.Rounds[1].Metrics["turns"]; math.Abs(turns-(21+2*15)/36.0) > 1e-9 {
				t.Errorf("the devices have counted %v turns", turns)
			}
		})
	}
}

func TestTheModuleNamesWhatItCannotSend(t *testing.T) {
	t.Parallel()
	const script = `import deviceflow, numpy as np
deviceflow.run(lambda seed: {"q": np.int8([100])}, lambda weights, device: {"q": np.int8([%d])}, lambda weights, test: {"f1": [1, 2]})`
	for trained, want := range map[int]string{
		-100: "tensor 'q' moved further than its type, int8, can hold",
		-28:  "the metric 'f1' must be one number, not [1, 2]",
	} {
		run := fmt.Sprintf("{run: [%q, model.py]}", program.NumPy(t))
		job := withTables(t, map[string]string{"model.py": fmt.Sprintf(script, trained)}, "model="+run, "operators=["+run+"]")
		if _, err := runner.Run(t.Context(), job, runner.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAModelWithNoRowsToBeScoredOnSaysSo(t *testing.T) {
	t.Parallel()
	const script = `import deviceflow, numpy as np
deviceflow.run(lambda seed: {"w": np.zeros(1)}, lambda weights, device: weights, lambda weights, test: {"row": test.rows.mean()})`
	run := fmt.Sprintf("{run: [%q, model.py]}", program.NumPy(t))
	job := withTables(t, map[string]string{"model.py": script, "labels.csv": "label\na\nb\n"},
		"model="+run, "operators=["+run+"]", "datasets={d: {labels: labels.csv}}", "fleet=[{grade: g, dataset: d, devices: 2}]")
	if why := tasktest.Succeed(t, job).Unscored; !strings.Contains(why, "no rows are held out") {
		t.Errorf("got %q", why)
	}
}

func TestStateOutlastsACheckpoint(t *testing.T) {
	t.Parallel()
	var results []*runner.Result
	for _, server := range []string{"optimizer=momentum", "run=" + countingModel(t, smallModel)} {
		job := dense(t, smallModel, "clock=virtual", "cloud.aggregate."+server)
		var second bytes.Buffer
		var kept runner.Checkpoint
		whole := expect.Must(runner.Run(t.Context(), job, runner.Options{
			KeepsCheckpoints: true,
			Finished: func(c runner.Checkpoint) error {
				if len(c.Rounds) == 2 {
					kept = c
				}
				return nil
			},
			Ended: func() { // A checkpoint must not change while the run goes on.
				if err := kept.WriteModel(&second); err != nil {
					t.Error(err)
				}
			},
		}))
		from := kept
		from.Model, from.State = nil, runner.State{}
		if err := from.ReadModel(bytes.NewReader(second.Bytes()), expect.Must(tensor.NewFolder(t.TempDir()))); err != nil {
			t.Fatal(err)
		}
		rest := expect.Must(runner.Run(t.Context(), job, runner.Options{Resume: &from}))
		if !bytes.Equal(modelBytes(rest), modelBytes(whole)) {
			t.Errorf("%s: resumed %v, whole %v", server, rest.Rounds, whole.Rounds)
		}
		alone := expect.Must(tensor.Parse(expect.Must(io.ReadAll(expect.Must(runner.StoredModel(&second))))))
		if alone.Metadata["version"] != "2" {
			t.Errorf("the stored model has %v", alone.Metadata)
		}
		results = append(results, whole)
	}
	wantAlike(t, results[1], results[0])
}

// Every later build must read this checkpoint, which is that of the test above with momentum.
func TestACheckpointOfFormat1Opens(t *testing.T) {
	var c runner.Checkpoint
	stored := expect.Must(os.ReadFile("testdata/checkpoint-1.tar"))
	if err := c.ReadModel(bytes.NewReader(stored), expect.Must(tensor.NewFolder(t.TempDir()))); err != nil {
		t.Fatal(err)
	}
	moments := make([]float32, c.Model.Tensors.Layout.Len())
	err := c.State.Server.ReadVector("momentum", moments)
	if err != nil || c.Model.Version != 2 || len(c.State.Devices) != 8 || c.State.Devices["ads/7"].Layout[0].Name != "turns" {
		t.Errorf("got version %d, with %+v: %v", c.Model.Version, c.State, err)
	}
}

func TestAFailingProgramOfTheCloudEndsTheTask(t *testing.T) {
	t.Parallel()
	program.Need(t, "sh")
	faulty := "cloud.aggregate={updates: 4, run: " + countingModel(t, smallModel+", faulty") + "}"
	for want, changes := range map[string][]string{
		`cloud.aggregate.run: its model is unusable: the model's tensor named "w" is missing`: {faulty, "clock=virtual"},
		`cloud.aggregate.run: its model is unusable`:                                          {faulty},
		"gave no first weights: sh: ended without an answer":                                  {"model.run=[sh, -c, 'exit 3']"},
		`its model must be the path of a file in the folder`: {
			`model.run=[sh, -c, 'read line; echo "{\"model\": {\"path\": \"$PWD/mine\"}}"']`,
		},
		`no operator answered with "update"`: {"operators=[{run: [cat]}]"},
	} {
		_, err := runner.Run(t.Context(), dense(t, smallModel, changes...), runner.Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStoppingDoesNotWaitForTheServersProgram(t *testing.T) {
	t.Parallel()
	program.Need(t, "sh")
	job := dense(t, smallModel, "clock=virtual", "cloud.aggregate.run=[sh, -c, 'echo asked >&2; exec sleep 600']")
	ctx, stop := context.WithCancel(t.Context())
	if _, err := runner.Run(ctx, job, runner.Options{Stderr: onText{"asked", stop}}); ctx.Err() == nil || err == nil {
		t.Errorf("the run ended with %v", err)
	}
}

// onText is a writer that calls a function when it is given a text.
type onText struct {
	text string
	call func()
}

func (w onText) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(w.text)) {
		w.call()
	}
	return len(p), nil
}

func TestOnlyLogisticRegressionIsScoredWithoutAProgram(t *testing.T) {
	t.Parallel()
	program.Need(t, "sh")
	answering := func(members string) string {
		const script = `while read -r line; do d=${line##*\"device\":}; echo "{\"device\":${d%%%%[,\}]*},%s}"; done`
		return fmt.Sprintf("{run: [sh, -c, '"+script+"']}", strings.ReplaceAll(members, `"`, `\"`))
	}
	bias := answering(`"update":{"samples":1,"indices":[0],"deltas":[1]}`)
	packed := answering(`"update":{"samples":1,"indices":[0,1,2,3,4,5],"deltas":[1,1,1,1,1,1]}`)
	for _, c := range []struct {
		operators, model string
		scored           bool
	}{
		{"{use: logistic-regression}, {use: payload}", "{}", true},
		{bias, "{}", true},
		{packed, "{}", false},
		{packed, "{use: logistic-regression}", true},
		{answering(`"features":[[1,2,3]],"labels":[1]`) + ", {use: logistic-regression}", "{}", false},
		{answering(`"data":[0.5]`), "{}", false},
		{"{use: payload}", "{}", false},
	} {
		result := tasktest.Succeed(t, tasktest.Small(t, "clock=virtual", "rounds=1", "operators=["+c.operators+"]", "model="+c.model))
		round := result.Rounds[0]
		if (round.Accuracy != nil) != c.scored || (round.Train.Loss != nil) != c.scored || (result.Baseline != nil) != c.scored {
			t.Errorf("%s with the model %s: %v", c.operators, c.model, round)
		}
	}
}
