//go:build unix

package main

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// withPython runs a shell command in a folder, with the built binary as deviceflow and a Python that has NumPy as python3.
func withPython(t *testing.T, dir, command string) string {
	t.Helper()
	path := strings.Join([]string{filepath.Dir(program.NumPy(t)), os.Getenv("PATH")}, ":")
	shell := exec.CommandContext(t.Context(), program.Need(t, "bash"), "-ec", `deviceflow() { "$0" "$@"; }; `+command, rig.Binary(t))
	shell.Dir, shell.Env = dir, append(shell.Environ(), "PATH="+path, "PYTHONDONTWRITEBYTECODE=1")
	out, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

// The study runs as written. Its figures may differ a little where NumPy rounds differently.
func TestTheStudyGivesTheTimesInTheManual(t *testing.T) {
	program.Slow(t)
	if rig.HasRaceDetector() {
		t.Skip("this test fills both cores, so .ci/run runs it in a step of its own")
	}
	page := string(expect.Must(os.ReadFile(repository + "/examples/digits/README.md")))
	command := regexp.MustCompile(`(?m)^\$ (deviceflow run examples/digits/fed.*) --report \S+$`).FindStringSubmatch(page)[1]
	out := withPython(t, repository, command)
	seconds := func(pattern, text string) float64 {
		found := regexp.MustCompile(`(?mi)^` + pattern + ` ([\d,.]+) ±`).FindStringSubmatch(text)
		if found == nil {
			t.Fatalf("nothing matches %s in\n%s", pattern, text)
		}
		return expect.Must(strconv.ParseFloat(strings.ReplaceAll(found[1], ",", ""), 64))
	}
	for _, method := range []string{"fedavg", "fedprox", "fedadam", "fedbuff"} {
		got := seconds(method+` (?:[^±\n]*±){2}[^±\n]*`, out) // The loss and the accuracy come first.
		if want := seconds(`\| `+method+` \|[^±\n]*`, page); math.Abs(got/want-1) > 0.15 {
			t.Errorf("%s took %v s, and the manual says %v", method, got, want)
		}
	}
}

func TestFigure11RunsOnTheDigits(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	page := string(expect.Must(os.ReadFile(repository + "/examples/digits/README.md")))
	command := regexp.MustCompile(`(?m)^\$ (deviceflow run examples/digits/fig11.*)$`).FindStringSubmatch(page)[1]
	out := withPython(t, repository, command+" --repeats 1 --vary rounds=3")
	if !strings.Contains(out, "Finished 8 runs. No device turns failed.") {
		t.Error(out)
	}
}

func TestFedScalesFilesBecomeTables(t *testing.T) {
	t.Parallel()
	// Ten samples take 3 s, and the trace is online for the second half of each 100 s.
	const files = `python3 -c 'import pickle
pickle.dump({1: {"computation": 100.0, "communication": 8e9}}, open("capacity", "wb"))
pickle.dump({7: {"active": [50], "inactive": [100], "finish_time": 100}}, open("trace", "wb"))'
echo '{rounds: 18, clock: virtual, operators: [{use: payload}], fleet: [{grade: d, devices: 2}],
  profiles: fleet.csv, strategy: {availability: online.csv}}' > task.yaml
`
	script := expect.Must(filepath.Abs(repository + "/examples/traces/fedscale.py"))
	out := withPython(t, t.TempDir(), files+"python3 "+script+" capacity trace 1 10 1; deviceflow run task.yaml")
	// The 17th turn ends offline, at 101 s, so its update waits until 150 s.
	if !strings.Contains(out, "round 1: 53.00 s, 2 updates") || !strings.Contains(out, "sent 36 messages in 153.00 s") {
		t.Error(out)
	}
}
