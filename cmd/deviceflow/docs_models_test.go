//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

// duckClient has the methods of Flower's NumPyClient, around the model that `new` writes.
const duckClient = `
import types, numpy, first
class MyClient:
    def __init__(self, rows): self.data = types.SimpleNamespace(rows=rows, rng=numpy.random)
    def named(self, parameters): return dict(zip(first.init(0), parameters))
    def get_parameters(self, config): return list(first.init(0).values())
    def fit(self, parameters, config):
        assert config["epochs"] == 1 and config["server_round"] > 0
        return list(first.train(self.named(parameters), self.data).values()), len(self.data.rows), {}
    def evaluate(self, parameters, config):
        metrics = first.evaluate(self.named(parameters), self.data)
        return metrics.pop("loss"), len(self.data.rows), {**metrics, "note": "text is no metric"}
`

func TestTheGuideToModelsRuns(t *testing.T) {
	t.Parallel()
	page, dir := manual(t)[repository+"/docs/models.md"], t.TempDir()
	run := func(line string) string {
		t.Helper()
		out, _ := shell(t, dir, `PATH=$PYTHON_DIR:$PATH; `+line, "PYTHON_DIR="+filepath.Dir(program.NumPy(t))).CombinedOutput()
		return string(out)
	}
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, "study", name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var shown strings.Builder
	for _, s := range stepsOf(blocksOf(page, "console")...) {
		shown.WriteString(run(s.command))
	}
	rig.Contains(t, shown.String(), "Wrote task.yaml", "accuracy ≥ 0.8, was reached")
	run("deviceflow new --module >deviceflow.py")
	rig.Contains(t, run(`python3 -c 'import deviceflow; print(*deviceflow.load("last.safetensors"))'`), "w1 b1 w2 b2")
	rig.Contains(t, run("deviceflow new study"), "task.yaml: file already exists")

	program.Slow(t)
	run("mv study/model.py study/first.py")
	write("my_app.py", duckClient)
	write("model.py", blocksOf(page, "python flower")[0])
	rig.Contains(t, run("deviceflow run study/task.yaml"), "accuracy ≥ 0.8, was reached")

	write("model.py", blocksOf(page, "python")[0])
	write("server.py", blocksOf(page, "python server")[0])
	out := run(`deviceflow run study/task.yaml --vary 'target={loss: 0.1}' --vary 'cloud.aggregate={run: [python3, server.py]}'`)
	if !regexp.MustCompile(`round 20: .*loss 0\.0\d+\n`).MatchString(out) {
		t.Errorf("the median did not fit the line:\n%s", out)
	}
}
