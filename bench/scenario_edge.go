//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/simdc/deviceflow/sim/edge"
)

func init() { register(scenario{name: "edge", needs: []*tool{deviceflow}, run: timeEdge}) }

// An edgeTrial is one call of `deviceflow edge`, and its targets.
type edgeTrial struct {
	label, file, flags string
	runs               int
	// seconds and bytes are the most that a call may take. Zero sets no target.
	seconds, bytes float64
}

func timeEdge(ctx context.Context, l *lab, _ scenario) error {
	module, err := command(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("find the examples: %w", err)
	}
	examples := filepath.Join(strings.TrimSpace(string(module)), "examples", "edge")
	city := filepath.Join(examples, "city.yaml")
	game := filepath.Join(examples, "vr-game.yaml")
	offloading := filepath.Join(examples, "offloading.yaml")
	trials := []edgeTrial{
		{
			label: "City with an orchestrator, 1,000 devices, as published", runs: 11, seconds: 0.1,
			file: city, flags: "--architecture two_tier_with_eo --devices 1000 --as-published",
		},
		{
			label: "City with an orchestrator, 1,000 devices, corrected", runs: 11, seconds: 0.1,
			file: city, flags: "--architecture two_tier_with_eo --devices 1000",
		},
		{
			label: "VR game at 16×4, edge-ward", runs: 11, seconds: 0.1,
			file: game, flags: "--count gateway=16 --policy edge_ward",
		},
		{
			label: "VR game at 16×4, in the cloud", runs: 11, seconds: 0.1,
			file: game, flags: "--count gateway=16 --policy cloud_only",
		},
		{
			label: "Offloading by an expression, 200 devices", runs: 11,
			file: offloading, flags: "--policy frugal",
		},
	}
	for _, times := range sized(l.options, []int{10, 100}, []int{2}) {
		file, err := l.enlarge(city, times)
		if err != nil {
			return err
		}
		label := fmt.Sprintf("City with an orchestrator, %s devices on %s sites", whole(1000*times), whole(14*times))
		flags := "--architecture two_tier_with_eo --devices " + strconv.Itoa(1000*times)
		trials = append(trials, edgeTrial{label: label, file: file, flags: flags, runs: 3})
	}
	trials[len(trials)-1].seconds, trials[len(trials)-1].bytes = 30, 500e6

	rows := [][]string{{"Scenario", "Tasks or tuples", "Seconds", "Peak memory"}}
	for _, trial := range trials {
		tasks, seconds, memory, err := trial.measure(ctx, l)
		if err != nil {
			return fmt.Errorf("%s: %w", trial.label, err)
		}
		rows = append(rows, []string{trial.label, whole(tasks), fmt.Sprintf("%.3f", seconds), megabytes(memory)})
		if trial.seconds > 0 {
			l.report.atMost(trial.label+": time", "%.3f s", trial.seconds, seconds)
		}
		if trial.bytes > 0 {
			l.report.atMost(trial.label+": peak memory", "%.0f MB", trial.bytes/1e6, memory/1e6)
		}
	}
	l.report.heading("Edge and fog simulation")
	l.report.paragraph("Medians of whole calls of `deviceflow edge` on one core, each with another seed. " +
		"A larger city has more of everything, the cloud included.")
	l.report.table(rows)
	return nil
}

// enlarge writes a scenario with so many times the sites and the cloud hosts of another.
func (l *lab) enlarge(path string, times int) (string, error) {
	s, err := edge.Load(path)
	if err != nil {
		return "", err
	}
	for _, site := range s.Offload.Sites {
		*site.Count *= times
	}
	s.Offload.Cloud[0].Count = &times
	text, err := s.YAML()
	if err != nil {
		return "", err
	}
	dir, err := l.folder(map[string]string{"large.yaml": string(text)})
	return filepath.Join(dir, "large.yaml"), err
}

func (t edgeTrial) measure(ctx context.Context, l *lab) (tasks, seconds, memory float64, err error) {
	var counts, times []float64
	for seed := range sized(l.options, t.runs, 1) {
		args := append([]string{"edge", t.file, "--json", "--seed", strconv.Itoa(seed)}, strings.Fields(t.flags)...)
		cmd := l.pinned(ctx, l.proxyCore, deviceflow, args...)
		out, used, err := runToEnd(cmd)
		if err != nil {
			return 0, 0, 0, err
		}
		var printed struct{ Results [1]struct{ Tasks float64 } }
		if err := json.Unmarshal(out, &printed); err != nil {
			return 0, 0, 0, err
		}
		counts = append(counts, printed.Results[0].Tasks)
		times = append(times, used.seconds)
		memory = max(memory, used.memory)
	}
	return median(counts), median(times), memory, nil
}
