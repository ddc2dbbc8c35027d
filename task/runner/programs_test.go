//go:build unix

package runner_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

// scripted returns a task whose operators are shell scripts. Each is run for a $line that names device
// number $n, and may call answer with members for its answer. The files `pids` get all their processes' ids.
func scripted(t *testing.T, scripts []string, changes ...string) *task.Task {
	const around = `echo $$ >> pids; sleep 600 >/dev/null & echo $! >> pids
answer() { printf '{"device": "ads/%%s"%%s}\n' "$n" "$1"; }
move() { answer ", \"update\": {\"samples\": 1, \"indices\": [$1], \"deltas\": [1]}"; }
while read -r line; do n=${line##*'"device":"ads/'}; n=${n%%%%'"'*}; %s; done`
	job := tasktest.Small(t, "datasets.ads.synthetic.rows_per_device=1", "rounds=1")
	var operators []string
	for i, script := range scripts {
		if err := os.WriteFile(filepath.Join(job.Dir, fmt.Sprint(i)), fmt.Appendf(nil, around, script), 0o600); err != nil {
			t.Fatal(err)
		}
		operators = append(operators, fmt.Sprintf("{run: [sh, ./%d]}", i))
	}
	t.Cleanup(func() { checkNoneLeft(t, job) })
	return tasktest.Changed(t, job, append([]string{"operators=[" + strings.Join(operators, ", ") + "]"}, changes...)...)
}

func pids(job *task.Task) []string {
	text, _ := os.ReadFile(filepath.Join(job.Dir, "pids"))
	return strings.Fields(string(text))
}

func checkNoneLeft(t *testing.T, job *task.Task) {
	if len(pids(job)) == 0 {
		t.Fatal("no program ran")
	}
	expect.Ended(t, pids(job)...)
}

// moved lists the weights that are not zero.
func moved(r *runner.Result) (indices []int) {
	for i, weight := range r.Model.Weights {
		if weight != 0 {
			indices = append(indices, i)
		}
	}
	return indices
}

func TestBothClocksDropTheSameDevices(t *testing.T) {
	for _, strategy := range []string{
		`{dropout: 0.3}`,
		`{curves: [{f: "t", domain: [0, 1], over: 20ms, discard: 30}]}`,
		`{points: [{at: 0s, send: 40, dropout: 0.5}, {at: 1ms, send: 50}], leftover: drop}`,
		`{curves: [{f: "1", domain: [0, 1], over: 20ms, dropout: "0.6*t"}]}`,
		`{stages: [{over: 20ms, rate: 1}], dropout: "t < 0.006 ? 1 : 0"}`,
		`{curves: [{f: "1", over: 20ms}], availability: {file: online.csv, offline: drop}}`,
		`{rate: 5000, delay: {exponential: {mean: 2ms}}, dropout: {chance: 0.3, per: device}}`,
	} {
		job := scripted(t, []string{`move $n`})
		online := []byte("device,from,until\n")
		for device := range 30 {
			online = fmt.Appendf(online, "ads/%d,1h,2h\n", device)
		}
		if err := os.WriteFile(filepath.Join(job.Dir, "online.csv"), online, 0o600); err != nil {
			t.Fatal(err)
		}
		job = tasktest.Changed(t, job, "strategy="+strategy)
		onSockets, virtual := moved(tasktest.Succeed(t, job)), moved(tasktest.Succeed(t, tasktest.Changed(t, job, "clock=virtual")))
		if !slices.Equal(onSockets, virtual) || len(virtual) < 55 || len(virtual) > 85 {
			t.Errorf("%s\nreal:    %v\nvirtual: %v", strategy, onSockets, virtual)
		}
	}
}

func TestABadOperatorFailsOnlyItsDevice(t *testing.T) {
	t.Parallel()
	job := scripted(t, []string{`case $n in
		1) echo "out of memory" >&2; exit 9 ;;
		2) wait ;;
		3) echo rubbish; move $n ;;
		4) move 999999 ;;
		5) answer ', "error": "no battery"' ;;
		*) move $n ;;
		esac`}, "operators[0].timeout=2s", "fleet[0].tolerate=5")
	result := tasktest.Succeed(t, job)
	if got := moved(result); len(got) != 95 || got[1] != 6 || result.Rounds[0].Failed != 5 {
		t.Errorf("%v, with the weights %v", result.Rounds[0], got)
	}
	want := map[string]string{
		"ads/1": "exit status 9|out of memory\n",
		"ads/2": "no answer within 2s",
		"ads/3": `"rubbish"`,
		"ads/4": "outside the model",
		"ads/5": "no battery",
	}
	for _, f := range result.Rounds[0].Failures {
		reason, stderr, _ := strings.Cut(want[f.Device], "|")
		if reason == "" || !strings.Contains(f.Error, reason) || f.Stderr != stderr {
			t.Errorf("got %+v, want %q", f, want[f.Device])
		}
	}

	result, err := runner.Run(t.Context(), tasktest.Changed(t, job, "fleet[0].tolerate=0"), runner.Options{})
	if err == nil || !strings.Contains(err.Error(), "more devices of grade high failed than the 0") || len(result.Failures) == 0 {
		t.Errorf("with no failure tolerated: %v", err)
	}
}

func TestAProgramThatNeverAnswersIsToldToFlush(t *testing.T) {
	t.Parallel()
	job := tasktest.Small(t, `operators=[{run: [sh, -c, "cat >/dev/null; exit"], timeout: 50ms}]`)
	_, err := runner.Run(t.Context(), job, runner.Options{})
	if err == nil || !strings.Contains(err.Error(), "no answer within 50ms; a program must answer each line as it comes, and flush") {
		t.Errorf("got %v", err)
	}
}

func TestAProgramStartsOncePerWorkerAndFeedsTheNext(t *testing.T) {
	job := scripted(t, []string{`answer ", \"data\": $((n + 1000))"`, `data=${line##*'"data":'}; move ${data%?}`},
		"rounds=3", "fleet[0].bundles=3", "fleet[1].bundles=1")
	if got := moved(tasktest.Succeed(t, job)); len(got) != 100 || got[0] != 1000 || got[99] != 1099 {
		t.Errorf("the weights %v moved", got)
	}
	if started := len(pids(job)) / 2; started > 2*4 {
		t.Errorf("%d programs were started for two operators and four workers", started)
	}
}

func TestAnInterruptedRunEndsItsPrograms(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err := runner.Run(ctx, scripted(t, []string{`echo working >&2; wait`}), runner.Options{Stderr: onWrite(interrupt)})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

type onWrite func()

func (do onWrite) Write(p []byte) (int, error) {
	do()
	return len(p), nil
}
