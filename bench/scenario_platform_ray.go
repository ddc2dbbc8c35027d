//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/simdc/deviceflow/internal/rig/fence"
	"github.com/simdc/deviceflow/internal/rig/rayrig"
	"github.com/simdc/deviceflow/task/runner"
)

var rayTool = &tool{"ray", "--version", func(context.Context, *lab) (string, error) {
	for _, name := range rayrig.Programs {
		if _, err := exec.LookPath(name); err != nil {
			return "", fmt.Errorf("%s is not on the PATH; .ci/run shows how to install it", name)
		}
	}
	return exec.LookPath("ray")
}}

func init() {
	if fence.Inside() {
		if err := runBesideRay(os.Args[1], os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	register(scenario{name: "platform/ray", needs: []*tool{deviceflow, rayTool}, run: raceRay})
}

// runBesideRay is what this program does when it runs itself inside rayrig's fence. It starts a cluster, and runs each task file.
func runBesideRay(binary string, files []string) error {
	if err := rayrig.Start(context.Background(), os.Getenv("RAY_FOLDER"), 1, 1); err != nil {
		return err
	}
	for _, file := range files {
		cmd := exec.Command(binary, "run", file, "--json")
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return err
		}
	}
	return nil
}

func raceRay(ctx context.Context, l *lab, _ scenario) error {
	devices, rounds := sized(l.options, 100_000, 500), sized(l.options, 4, 2)
	text := fmt.Sprintf("{rounds: %d, %s", rounds, paperTask(devices)[1:])
	dir, err := l.folder(map[string]string{"local.yaml": text, "ray.yaml": fmt.Sprintf("{ray: %q, %s", rayrig.Address, text[1:])})
	if err != nil {
		return err
	}
	defer discard(dir)
	var files []string
	for range min(l.repeats, 3) {
		files = append(files, "local.yaml", "ray.yaml")
	}
	results, err := l.besideRay(ctx, dir, files)
	if err != nil {
		return err
	}
	var first, later [2][]float64
	for i, result := range results {
		where := i % 2 // The runs are local and on Ray in turn.
		for r, round := range result.Rounds {
			if round.Updates != devices {
				return fmt.Errorf("%s: %d of %d devices are in round %d", files[i], round.Updates, devices, round.Round)
			}
			if r == 0 {
				first[where] = append(first[where], round.Seconds)
			} else {
				later[where] = append(later[where], round.Seconds)
			}
		}
	}
	rows := [][]string{{"Devices played", "First round, seconds", "Later rounds, seconds"}}
	for i, name := range []string{"In the task's process", "By two workers on Ray"} {
		rows = append(rows, []string{name, fmt.Sprintf("%.2f", median(first[i])), fmt.Sprintf("%.2f", median(later[i]))})
	}
	l.report.heading("A round of %s devices on Ray", whole(devices))
	l.report.paragraph("Two Ray nodes, the workers and the task all share this machine's two cores, "+
		"so this is Ray's cost and not its gain. "+
		"The first round includes the start of the jobs and the transfer of the data. "+
		"Ray idles during the local runs. Medians of %d runs of %d rounds.", len(files)/2, rounds)
	l.report.table(rows)
	l.report.atMost("A later round on Ray, against a local one", "%.2f×", 1.3, median(later[1])/median(later[0]))
	return nil
}

func (l *lab) besideRay(ctx context.Context, dir string, files []string) (results []runner.Result, err error) {
	short, err := os.MkdirTemp("", "ray") // the paths of its sockets must be short
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(short)
	fenced, err := fence.Command(ctx, append([]string{l.paths[deviceflow]}, files...)...)
	if err != nil {
		return nil, err
	}
	cmd := command(ctx, l.paths[taskset], append([]string{"--cpu-list", fmt.Sprintf("%d,%d", l.loadCore, l.proxyCore)}, fenced.Args...)...)
	cmd.Dir = dir
	cmd.Env = slices.Concat(fenced.Env, []string{"TMPDIR=" + dir, "RAY_FOLDER=" + short})
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%w\n%s", err, exit.Stderr)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		results = append(results, runner.Result{})
		err = decoder.Decode(&results[len(results)-1])
	}
	return results, err
}
