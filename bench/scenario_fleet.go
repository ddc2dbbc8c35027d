//go:build linux

package main

import (
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/sim/dataset"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/runner"
)

//go:embed scenario_fleet.py
var numpyLoop string

// Debian's NumPy is for Debian's Python, which need not be the first on the PATH.
var numpyPython = &tool{"python3", "--version", func(ctx context.Context, _ *lab) (string, error) {
	for _, candidate := range []string{"/usr/bin/python3", "python3"} {
		if cmd := command(ctx, candidate, "-c", "import numpy"); cmd.Run() == nil {
			return cmd.Path, nil
		}
	}
	return "", errors.New("NumPy is not installed; on Debian or Ubuntu, run `sudo apt-get install python3-numpy`")
}}

func init() {
	register(
		scenario{name: "fleet/round", needs: []*tool{deviceflow, numpyPython}, run: raceNumPy},
		scenario{name: "fleet/million", needs: []*tool{deviceflow}, run: growFleet},
		scenario{name: "fleet/aggregate", needs: []*tool{deviceflow}, run: timeAggregations},
		scenario{name: "fleet/csv", run: timeCSV},
		scenario{name: "fleet/python", needs: []*tool{deviceflow, numpyPython}, run: timePython},
	)
}

// paperTask is one round of the paper's workload: 20 rows, 10 epochs, and a learning rate of 0.001.
func paperTask(devices int) string {
	return fmt.Sprintf(`{operators: [{use: logistic-regression}], datasets: {ads: {synthetic: {}}}, `+
		`fleet: [{grade: any, dataset: ads, devices: %d}]}`, devices)
}

// runOnBothCores runs a tool in dir on both cores.
func (l *lab) runOnBothCores(ctx context.Context, dir string, t *tool, args ...string) ([]byte, usage, error) {
	cores := fmt.Sprintf("%d,%d", l.loadCore, l.proxyCore)
	cmd := command(ctx, l.paths[taskset], append([]string{"--cpu-list", cores, l.paths[t]}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "TMPDIR="+dir)
	return runToEnd(cmd)
}

// runTask runs dir's task.yaml a few times, and returns the median of each figure. Every device must be in the model.
func (l *lab) runTask(ctx context.Context, dir string, repeats int, args ...string) (usage, error) {
	var seconds, cpu, memory []float64
	for range repeats {
		out, u, err := l.runOnBothCores(ctx, dir, deviceflow, append([]string{"run", "task.yaml", "--json"}, args...)...)
		var result runner.Result
		if err == nil {
			err = json.Unmarshal(out, &result)
		}
		if err != nil {
			return u, err
		}
		if updates := result.Rounds[0].Updates; updates != result.Devices {
			return u, fmt.Errorf("%d of %d devices are in the model", updates, result.Devices)
		}
		seconds = append(seconds, u.seconds)
		cpu = append(cpu, u.cpu)
		memory = append(memory, u.memory)
	}
	return usage{seconds: median(seconds), cpu: median(cpu), memory: median(memory)}, nil
}

func raceNumPy(ctx context.Context, l *lab, _ scenario) error {
	devices, repeats := sized(l.options, 100_000, 500), min(l.repeats, 3)
	dir, err := l.folder(map[string]string{"task.yaml": paperTask(devices), "loop.py": numpyLoop})
	if err != nil {
		return err
	}
	defer discard(dir)
	peer, err := l.runNumPy(ctx, dir, devices, repeats)
	if err != nil {
		return err
	}
	rows := [][]string{
		{"One round", "Seconds", "CPU seconds", "Times as fast"},
		{"NumPy loop, computing only", fmt.Sprintf("%.2f", peer), "", "1.0"},
	}
	for _, c := range []struct {
		name   string
		target float64
		args   []string
	}{
		{"virtual clock, NumPy's arithmetic", 0, []string{
			"--vary=clock=virtual", "--vary=operators[0].with.batch_size=20", "--model=model.json",
		}},
		{"virtual clock", 8, []string{"--vary=clock=virtual"}},
		{"proxy and aggregator on sockets", 2, nil},
	} {
		u, err := l.runTask(ctx, dir, repeats, c.args...)
		if err != nil {
			return err
		}
		rows = append(rows, []string{
			"DeviceFlow, " + c.name, fmt.Sprintf("%.2f", u.seconds), fmt.Sprintf("%.2f", u.cpu), fmt.Sprintf("%.1f", peer/u.seconds),
		})
		if c.target > 0 {
			l.report.atLeast("A round against NumPy: "+c.name, "%.1f×", c.target, peer/u.seconds)
		}
	}
	apart, err := compareWeights(dir)
	if err != nil {
		return err
	}
	l.report.heading("A round of %s devices", whole(devices))
	l.report.paragraph("20 rows of 22 features each, for 10 epochs; medians of %d. "+
		"NumPy's loop runs on one core and DeviceFlow on two, so compare its time with DeviceFlow's CPU seconds too. "+
		"NumPy's time is its loop alone, with one step an epoch. DeviceFlow's is the whole process, "+
		"which also makes the data and scores the model, "+
		"with a step for each row unless the table says otherwise. On sockets, the task's temporary shelf is not synced to the disk. "+
		"With the same arithmetic, the weights differ by at most %.0e of the largest.", repeats, apart)
	l.report.table(rows)
	return nil
}

// runNumPy gives the peer the same devices' rows, and returns its median time.
func (l *lab) runNumPy(ctx context.Context, dir string, devices, repeats int) (float64, error) {
	options := dataset.Options{Name: "ads", Devices: devices, ModelSize: task.DefaultModelSize, Seed: 1}
	set, err := dataset.Spec{Synthetic: &dataset.Synthetic{}}.Open(ctx, options)
	if err != nil {
		return 0, err
	}
	rows := dataset.Gather(set, devices, func(i int) int { return i })
	features, err := binary.Append(nil, binary.NativeEndian, rows.Features)
	err = errors.Join(err, os.WriteFile(filepath.Join(dir, "features"), features, 0o600),
		os.WriteFile(filepath.Join(dir, "labels"), rows.Labels, 0o600))
	times := make([]float64, repeats)
	for i := 0; i < repeats && err == nil; i++ {
		var out []byte
		out, _, err = l.runOnBothCores(ctx, dir, numpyPython,
			"loop.py", ".", strconv.Itoa(devices), "20", strconv.Itoa(task.DefaultModelSize), "10", "0.001")
		if err == nil {
			times[i], err = strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		}
	}
	return median(times), err
}

// compareWeights returns how far the two models are apart, and an error if they did not do the same job.
func compareWeights(dir string) (float64, error) {
	var ours operator.Model
	theirs := make([]float64, task.DefaultModelSize)
	text, oursErr := os.ReadFile(filepath.Join(dir, "model.json"))
	raw, theirsErr := os.ReadFile(filepath.Join(dir, "weights"))
	_, decodeErr := binary.Decode(raw, binary.NativeEndian, theirs)
	if err := errors.Join(oursErr, theirsErr, decodeErr, json.Unmarshal(text, &ours)); err != nil {
		return 0, err
	}
	var apart, largest float64
	for i, weight := range theirs {
		apart = max(apart, math.Abs(weight-float64(ours.Weights[i])))
		largest = max(largest, math.Abs(weight))
	}
	apart /= largest
	if !(apart < 1e-5) { // This form also catches NaN.
		return 0, fmt.Errorf("the weights differ from NumPy's by %g of the largest", apart)
	}
	return apart, nil
}
