//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/task"
)

func TestTaskFilesInTheManualLoad(t *testing.T) {
	eachBlock(t, "yaml task", func(t *testing.T, block string) {
		// A fragment gets the required keys that it lacks.
		for key, value := range map[string]string{
			"operators": "[{use: logistic-regression}]",
			"datasets":  "{ads: {synthetic: {}}}",
			"fleet":     "[{grade: high, dataset: ads, devices: 1}]",
		} {
			if !strings.Contains("\n"+block, "\n"+key+":") {
				block += key + ": " + value + "\n"
			}
		}
		if _, err := task.Parse("block", []byte(block), "."); err != nil {
			t.Fatal(err)
		}
	})
}

// The paper's experiments run as written, but for one seed and without the largest fleets.
func TestThePapersCommandsDrawTheirCharts(t *testing.T) {
	t.Parallel()
	program.Need(t, "bash")
	page, err := os.ReadFile(repository + "/examples/paper/README.md")
	commands := regexp.MustCompile(`(?m)^\$ deviceflow (run examples/paper/(?:table2|fig8|fig9|fig10|fig11).*)$`).FindAllSubmatch(page, -1)
	if len(commands) < 8 {
		t.Fatalf("found %d commands (error: %v)", len(commands), err)
	}
	binary := rig.Binary(t)
	for _, command := range commands {
		args := strings.Replace(string(command[1]), ",10000,100000", "", 1)
		chart := filepath.Join(t.TempDir(), "chart.svg")
		if strings.Contains(args, "--repeats") {
			args += " --repeats 1 --vary rounds=2"
		}
		shell := exec.CommandContext(t.Context(), "bash", "-c", `"$0" `+args+` --out "$1"`, binary, chart)
		shell.Dir = repository
		out, err := shell.CombinedOutput()
		drawn, _ := os.ReadFile(chart)
		if err != nil || !strings.Contains(string(out), "┤") || !strings.Contains(string(drawn), "<svg") {
			t.Errorf("%s: %v\n%s", args, err, out)
		}
	}
}
