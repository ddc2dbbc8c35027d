//go:build linux

package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/sim/python"
	"github.com/simdc/deviceflow/task/runner"
)

var (
	//go:embed scenario_tensors_mlp.py
	mlpProgram string
	//go:embed scenario_tensors_wide.py
	wideProgram string
)

func init() {
	register(
		scenario{name: "tensors/loop", needs: []*tool{deviceflow, numpyPython}, run: racePlainLoop},
		scenario{name: "tensors/wide", needs: []*tool{deviceflow, numpyPython}, run: timeWideModel},
	)
}

// selectedDevices is how many of 1,000 devices play in a round.
const selectedDevices = 100

// modelFolder makes a folder with a model's program, and a task that runs it with some arguments.
func (l *lab) modelFolder(program string, rounds int, args ...string) (string, error) {
	run, err := json.Marshal(append([]string{l.paths[numpyPython], "model.py"}, args...))
	if err != nil {
		return "", err
	}
	return l.folder(map[string]string{
		"model.py":        program,
		python.ModuleName: string(python.Module), // The plain loop imports it too.
		"task.yaml": fmt.Sprintf(`{clock: virtual, rounds: %d, model: {run: %s}, operators: [{run: %[2]s}], `+
			`fleet: [{grade: any, devices: 1000}], select: {count: %d}}`, rounds, run, selectedDevices),
	})
}

// runOn runs a tool in dir, on one core or on both.
func (l *lab) runOn(ctx context.Context, cores int, dir string, t *tool, args ...string) ([]byte, usage, error) {
	if cores == 1 {
		args = append([]string{"--cpu-list", strconv.Itoa(l.proxyCore), l.paths[t]}, args...)
		t = taskset
	}
	return l.runOnBothCores(ctx, dir, t, args...)
}

// runModel runs dir's task, and returns the metrics of its last model.
func (l *lab) runModel(ctx context.Context, cores int, dir string, args ...string) (map[string]float64, usage, error) {
	out, u, err := l.runOn(ctx, cores, dir, deviceflow, append([]string{"run", "task.yaml", "--json"}, args...)...)
	var result runner.Result
	if err == nil {
		err = json.Unmarshal(out, &result)
	}
	if err != nil {
		return nil, u, err
	}
	if want := selectedDevices * len(result.Rounds); result.Cloud.Updates != want {
		return nil, u, fmt.Errorf("%d of %d updates are in the model", result.Cloud.Updates, want)
	}
	return result.Rounds[len(result.Rounds)-1].Metrics, u, nil
}

// An mlpRace is one size of scenario_tensors_mlp.py.
type mlpRace struct {
	name   string
	args   []string
	rounds int
}

// time returns the median seconds of the plain loop and of DeviceFlow, which take turns.
func (r mlpRace) time(ctx context.Context, l *lab, cores int) (loop, ours float64, err error) {
	dir, err := l.modelFolder(mlpProgram, r.rounds, r.args...)
	if err != nil {
		return 0, 0, err
	}
	defer discard(dir)
	loopArgs := slices.Concat([]string{"model.py"}, r.args, []string{strconv.Itoa(r.rounds)})
	var loopTimes, ourTimes []float64
	for range min(l.repeats, 3) {
		out, theirs, err := l.runOn(ctx, cores, dir, numpyPython, loopArgs...)
		if err != nil {
			return 0, 0, err
		}
		metrics, u, err := l.runModel(ctx, cores, dir)
		if err != nil {
			return 0, 0, err
		}
		// The two draw different devices, so their models are only alike.
		accuracy, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		if err != nil || math.Abs(accuracy-metrics["accuracy"]) > 0.1 {
			return 0, 0, fmt.Errorf("the loop's accuracy is %s, and DeviceFlow's %v", out, metrics["accuracy"])
		}
		loopTimes, ourTimes = append(loopTimes, theirs.seconds), append(ourTimes, u.seconds)
	}
	return median(loopTimes), median(ourTimes), nil
}

func racePlainLoop(ctx context.Context, l *lab, _ scenario) error {
	rows := [][]string{{"MLP", "Rounds", "Cores", "Plain loop, seconds", "DeviceFlow, seconds", "Ratio"}}
	for _, r := range []mlpRace{
		{"64-64-10, 30 rows, 5 epochs", []string{"64", "64", "30", "5"}, sized(l.options, 20, 1)},
		{"784-200-10, 60 rows, 1 epoch", []string{"784", "200", "60", "1"}, sized(l.options, 5, 1)},
	} {
		for _, cores := range []int{2, 1} {
			loop, ours, err := r.time(ctx, l, cores)
			if err != nil {
				return err
			}
			rows = append(rows, []string{
				r.name, whole(r.rounds), whole(cores), fmt.Sprintf("%.2f", loop), fmt.Sprintf("%.2f", ours), fmt.Sprintf("%.2f", ours/loop),
			})
			if cores == 2 {
				l.report.atMost("Time against a plain Python loop on both cores: "+r.name, "%.2f×", 1.3, ours/loop)
			}
		}
	}
	l.report.heading("A model of one's own, against a plain loop")
	l.report.paragraph("The same NumPy code trains %d of 1,000 devices a round, in batches of 10. Times are of whole processes. "+
		"The loop is one process that only trains and averages. DeviceFlow runs a program on each core, and also checks each update "+
		"and scores each model, so the rows for one core show all that it adds. A faster BLAS makes that a larger share.", selectedDevices)
	l.report.table(rows)
	return nil
}

func timeWideModel(ctx context.Context, l *lab, _ scenario) error {
	large := sized(l.options, 11_000_000, 200_000)
	rows := [][]string{{"Weights", "Optimizer", "Seconds", "GB of updates a second", "Peak memory", "Times the model"}}
	slowest, mostMemory := math.Inf(1), 0.0
	for _, c := range []struct {
		weights   int
		optimizer string
	}{{large / 10, "average"}, {large, "average"}, {large, "adam"}} {
		const rounds = 2
		dir, err := l.modelFolder(wideProgram, rounds, strconv.Itoa(c.weights))
		if err != nil {
			return err
		}
		metrics, u, err := l.runModel(ctx, 2, dir, "--vary=cloud.aggregate.optimizer="+c.optimizer)
		if discard(dir); err != nil {
			return err
		}
		if least := metrics["least"]; least != metrics["most"] || least <= 0 || c.optimizer == "average" && least != rounds {
			return fmt.Errorf("with %s, the weights are not what the updates make them: %v", c.optimizer, metrics)
		}
		modelBytes := 4 * float64(c.weights)
		speed := rounds * selectedDevices * modelBytes / 1e9 / u.seconds
		rows = append(rows, []string{
			whole(c.weights), c.optimizer, fmt.Sprintf("%.2f", u.seconds), fmt.Sprintf("%.2f", speed),
			megabytes(u.memory), fmt.Sprintf("%.1f", u.memory/modelBytes),
		})
		if c.weights == large {
			slowest, mostMemory = min(slowest, speed), max(mostMemory, u.memory/modelBytes)
		}
	}
	l.report.heading("A wide model")
	l.report.paragraph("Two rounds of %d devices on the virtual clock and both cores, with a Python program that adds 1 to every weight. "+
		"The time is that of the whole process, the programs' work included. "+
		"The memory is the peak of DeviceFlow or of any one of its programs, whichever is higher.", selectedDevices)
	l.report.table(rows)
	l.report.atLeast(whole(large)+" weights: updates aggregated", "%.2f GB/s", 1, slowest)
	l.report.atMost(whole(large)+" weights: peak memory, against the model's size", "%.1f×", 10, mostMemory)
	return nil
}
