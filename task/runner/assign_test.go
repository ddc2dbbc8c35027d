package runner_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/units"
	"github.com/simdc/deviceflow/sim/fleet"
	"github.com/simdc/deviceflow/sim/operator"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

// standIns play the part of phones, and count the devices that each kind is given in real rounds.
type standIns struct {
	startup time.Duration
	plays   operator.Spec
	lost    bool

	mu     sync.Mutex
	played map[bool]int // The key says whether the phones are measured.
}

type playFunc func(context.Context, fleet.Job, func(fleet.Result)) error

func (f playFunc) Play(ctx context.Context, job fleet.Job, report func(fleet.Result)) error {
	return f(ctx, job, report)
}

func (s *standIns) open(_ context.Context, r *runner.Runner, _ string, phones int, measured bool) (fleet.Executor, error) {
	time.Sleep(s.startup)
	local, err := fleet.NewLocal([]operator.Spec{s.plays}, operator.Env{}, phones)
	r.Defer(local.Close)
	return playFunc(func(ctx context.Context, job fleet.Job, report func(fleet.Result)) error {
		if s.lost && !measured {
			return errors.New("unplugged")
		}
		s.mu.Lock()
		s.played[measured] += len(job.Devices) * min(job.Round, 1)
		s.mu.Unlock()
		return local.Play(ctx, job, report)
	}), err
}

func TestATrialMeasuresWhatTheTaskLeavesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		phones := &standIns{startup: 3 * time.Second, played: map[bool]int{}}
		phones.plays.Use, phones.plays.With.Compute = operator.Payload, units.Duration(10*time.Millisecond)
		hybrid := tasktest.Small(t, "operators=[{use: payload, with: {compute: 500ms}}]",
			"fleet=[{grade: a, dataset: ads, devices: 500, bundles: 8, bundles_per_device: 2, phones: 2},"+
				" {grade: b, dataset: ads, devices: 3, times: {logical: 1s}}]")
		got, err := runner.Allocate(t.Context(), hybrid, runner.Options{Phones: phones.open})
		if err != nil {
			t.Fatal(err)
		}
		// By 5.3 s, 4 slots have played 10 devices each, and 2 phones 230 each.
		a := got.Fleet[0]
		want := runner.Times{
			Logical: units.Duration(500 * time.Millisecond),
			Phone:   phones.plays.With.Compute,
			Startup: units.Duration(phones.startup),
		}
		if a.Times != want || a.Logical != 40 || got.Seconds != 5.3 {
			t.Errorf("got %+v", got)
		}
		if len(a.Measured) != 3 || got.Fleet[1].Measured != nil || phones.played[false] > 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestATrialPlaysNoMoreAtOnceThanThereAreCores(t *testing.T) {
	program.Need(t, "sh")
	dir := t.TempDir()
	large := tasktest.Small(t, fmt.Sprintf(`operators=[{run: [sh, -c, 'touch "$0/$$"; exec cat', %q]}]`, dir),
		fmt.Sprintf("fleet=[{grade: a, dataset: ads, devices: 1000, bundles: %d}]", 5*runtime.GOMAXPROCS(0)))
	got, err := runner.Allocate(t.Context(), large, runner.Options{})
	if err != nil {
		t.Fatal(err)
	}
	started, _ := os.ReadDir(dir)
	if len(started) == 0 || len(started) > runtime.GOMAXPROCS(0) || got.Fleet[0].Slots != 5*runtime.GOMAXPROCS(0) {
		t.Errorf("%d programs were started for %+v", len(started), got.Fleet[0])
	}
}

func TestARunFollowsItsSplit(t *testing.T) {
	whole := tasktest.Succeed(t, tasktest.Small(t))
	for _, test := range []struct {
		entry    string
		lost     bool
		onPhones int
	}{
		{"times: {logical: 2s, phone: 1s}", false, 38},
		{"logical: 0", false, 57},
		{"logical: 100%", false, 0},
		{"logical: 7", true, 0},
	} {
		hybrid := tasktest.Small(t,
			"fleet[0]={grade: high, dataset: ads, devices: 60, bundles: 1, phones: 1, benchmark_phones: 3, "+test.entry+"}")
		phones := &standIns{plays: hybrid.Operators[0], lost: test.lost, played: map[bool]int{}}
		var started *runner.Runner
		got, err := runner.Run(t.Context(), hybrid, runner.Options{Phones: phones.open, Started: func(r *runner.Runner) { started = r }})
		if err != nil {
			t.Fatal(err)
		}
		if phones.played[false] != 3*test.onPhones || phones.played[true] != 3*3 {
			t.Errorf("%s: phones played %v in three rounds; the split is %+v", test.entry, phones.played, got.Allocation)
		}
		if !slices.EqualFunc(got.Model.Weights, whole.Model.Weights, func(a, b float32) bool { return max(a-b, b-a) < 1e-7 }) {
			t.Errorf("%s: the model differs from the all-logical one", test.entry)
		}
		if now := started.Snapshot(); now.Round != 3 || now.Grades[1] != (runner.GradeProgress{Grade: "low", Devices: 40, Done: 40}) {
			t.Errorf("%s: the last snapshot is %+v", test.entry, now)
		}
	}
}
