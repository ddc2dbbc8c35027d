package runner_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/task"
	"github.com/simdc/deviceflow/task/internal/tasktest"
	"github.com/simdc/deviceflow/task/runner"
)

// journaled runs a task to its end, and returns its journal too.
func journaled(t *testing.T, job *task.Task, o runner.Options) (_ *runner.Result, journal []runner.JournalEntry) {
	t.Helper()
	o.Journal = func(entry runner.JournalEntry) { journal = append(journal, entry) }
	result, err := runner.Run(t.Context(), job, o)
	if err != nil {
		t.Fatal(err)
	}
	return result, journal
}

// withTables returns a task for a fleet without data, on the virtual clock, beside some files.
func withTables(t *testing.T, files map[string]string, changes ...string) *task.Task {
	t.Helper()
	const file = "{rounds: 3, clock: virtual, model_size: 250, operators: [{use: payload}], fleet: [{grade: d, devices: 4}]}"
	job, err := task.Parse("task.yaml", []byte(file), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(job.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return tasktest.Changed(t, job, changes...)
}

func ended(entry runner.JournalEntry) float64 {
	if entry.Ended == nil {
		return math.Inf(1)
	}
	return *entry.Ended
}

// checkTurns checks what holds of any run, and returns the most devices that were busy at once.
func checkTurns(t *testing.T, result *runner.Result, journal []runner.JournalEntry) (mostBusy int) {
	t.Helper()
	slices.SortStableFunc(journal, func(a, b runner.JournalEntry) int {
		return cmp.Or(cmp.Compare(a.Selected, b.Selected), cmp.Compare(a.Round, b.Round))
	})
	last := map[string]runner.JournalEntry{}
	for _, entry := range journal {
		before, again := last[entry.Device]
		if again && (ended(before) > entry.Selected || before.Round == entry.Round) || ended(entry) < entry.Selected {
			t.Fatalf("%+v, which ended at %v, follows %+v, which ended at %v", entry, ended(entry), before, ended(before))
		}
		last[entry.Device] = entry
		busy := 0
		for _, other := range last {
			if ended(other) > entry.Selected {
				busy++
			}
		}
		mostBusy = max(mostBusy, busy)
	}

	selected, inRounds := 0, 0
	for _, device := range result.Participation {
		selected += device.Selected
	}
	for _, round := range result.Rounds {
		inRounds += round.Devices
	}
	if turns := result.Work.Total().Turns; turns != len(journal) || selected != turns || inRounds != turns {
		t.Fatalf("the journal has %d turns, the work %d, the devices %d and the rounds %d", len(journal), turns, selected, inRounds)
	}
	return mostBusy
}

// randomChanges returns a way to select devices and close rounds, with the concurrency if it has one.
func randomChanges(random *rand.Rand) (changes []string, concurrency int) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	devices := 1 + random.IntN(30)
	n := 1 + random.IntN(devices)
	updates := 1 + random.IntN(n)
	rule := pick(fmt.Sprint("updates: ", updates), fmt.Sprintf("updates: %d, deadline: 9s", updates), "deadline: 4s", "every: 7s")
	strategy := pick("dropout: 0", "dropout: 0.4", "dropout: 1", "delay: {exponential: {mean: 5s}}, dropout: 0.2", "rate: 0.5")
	selection := "sample=0.7"
	switch random.IntN(5) {
	case 0, 1:
		selection, concurrency = fmt.Sprint("select.concurrency=", n), n
	case 2, 3:
		selection = fmt.Sprint("select.count=", n)
		strategy = pick(strategy, strategy, "batches: [3]", `curves: [{f: "1", over: 6s}]`, "points: [{at: 2s, send: 50%}], leftover: next")
	default:
		rule = pick("every: 7s", "deadline: 4s", "max_staleness: 1")
	}
	return []string{
		fmt.Sprint("seed=", random.Uint32()), "rounds=12", fmt.Sprint("fleet[0].devices=", devices), selection,
		"cloud.aggregate={" + rule + "}",
		"strategy={" + strategy + pick("", ", availability: {file: online.csv, repeat: 20s}") + "}",
		"fleet[0].times.logical=" + pick("0s", "3s", "{lognormal: {median: 3s, sigma: 1}}", "{pareto: {min: 1s, alpha: 1}, per: device}"),
	}, concurrency
}

func TestNoDeviceIsTwiceAtWorkOrOfflineAndNoMoreAreBusyThanTheConcurrency(t *testing.T) {
	t.Parallel()
	online := "device,from,until\n"
	for device := 0; device < 30; device += 2 {
		online += fmt.Sprintf("d/%d,%d,%d\n", device, device/2, device/2+5)
	}
	base := withTables(t, map[string]string{"online.csv": online})
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		changes, concurrency := randomChanges(random)
		t.Run(strings.Join(changes, " "), func(t *testing.T) {
			job := tasktest.Changed(t, base, changes...)
			result, journal := journaled(t, job, runner.Options{})
			if busy := checkTurns(t, result, journal); concurrency > 0 && busy > concurrency || len(result.Rounds) != 12 {
				t.Errorf("%d devices were busy at once, in %d rounds", busy, len(result.Rounds))
			}
			for _, entry := range journal {
				var device int
				_, _ = fmt.Sscanf(entry.Device, "d/%d", &device)
				intoWindow := math.Mod(entry.Selected, 20) - float64(device/2)
				if job.Strategy.Availability != nil && device%2 == 0 && (intoWindow < 0 || intoWindow >= 5) {
					t.Fatalf("%+v was offline", entry)
				}
			}
		})
	}
}

func TestWhenTrackedRoundsClose(t *testing.T) {
	// The four devices compute for 1, 2, 3 and 10 seconds.
	const (
		reliable = "compute\n1s\n2s\n3s\n10s\n"
		loses2s  = "compute,dropout\n1s,0\n2s,1\n3s,0\n10s,0\n"
		loses10s = "compute,dropout\n1s,0\n2s,0\n3s,0\n10s,1\n"
	)
	for _, c := range []struct {
		name, fleet, selection, rule string
		// want has each round's end, devices and updates, and then the turns that were stale, dropped and unfinished.
		want string
	}{
		{"the slowest sets the pace", reliable, "count: 4", "", "10:4:4 20:4:4 30:4:4 0/0/0"},
		{"over-selection leaves the straggler busy", reliable, "count: 4", "updates: 3", "3:4:3 6:3:3 9:3:3 0/0/1"},
		{"a deadline leaves it out", reliable, "count: 4", "deadline: 8s", "8:4:3 11:3:3 19:4:3 1/0/1"},
		{"so does a round that made no model", reliable, "count: 4", "deadline: 600ms", "0.6:4:0 1.6:1:0 2.6:2:0 3/0/4"},
		{"an update on the deadline counts", reliable, "count: 4", "deadline: 10s", "10:4:4 20:4:4 30:4:4 0/0/0"},
		{"a loss costs the whole deadline", loses2s, "count: 4", "deadline: 45s", "45:4:3 90:4:3 135:4:3 0/3/0"},
		{"or the time that the update would have taken", loses10s, "count: 4", "updates: 4", "10:4:3 20:4:3 30:4:3 0/3/0"},
		{"a buffer takes stale updates", reliable, "concurrency: 4", "updates: 2", "2:4:2 3:2:2 4:2:2 0/0/2"},
		{"unless told not to", reliable, "concurrency: 4", "updates: 2, max_staleness: 0", "2:4:2 4:3:2 6:2:2 2/0/1"},
		{"a lost device keeps its slot", loses2s, "concurrency: 4", "updates: 2, deadline: 45s", "3:4:2 6:2:2 9:2:2 0/1/1"},
	} {
		job := withTables(t, map[string]string{"fleet.csv": c.fleet},
			"profiles=fleet.csv", "select={"+c.selection+"}", "cloud.aggregate={"+c.rule+"}")
		result, journal := journaled(t, job, runner.Options{})
		checkTurns(t, result, journal)
		got := ""
		for _, round := range result.Rounds {
			got += fmt.Sprintf("%v:%d:%d ", round.At, round.Devices, round.Updates)
		}
		got += fmt.Sprintf("%d/%d/%d", result.Work.Stale.Turns, result.Work.Dropped.Turns, result.Work.Unfinished.Turns)
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestEachModelOfOneInstantEndsItsOwnRound(t *testing.T) {
	job := withTables(t, nil, "rounds=5", "fleet[0].times.logical=1s", "select.concurrency=4", "cloud.aggregate.updates=2")
	result, _ := journaled(t, job, runner.Options{})
	for i, round := range result.Rounds {
		if round.Version != i+1 || round.Updates != 2 || round.At != float64(i/2+1) {
			t.Errorf("%+v", round)
		}
	}
	if result.Model.Version != 5 || result.Cloud.Updates != 10 || result.Work.Used.Turns != 10 {
		t.Errorf("the model has version %d, after %+v and %+v", result.Model.Version, result.Cloud, result.Work)
	}
}

func TestTheRealSizesMeetEachDevicesLink(t *testing.T) {
	const fleet = "device,name,compute,up,down,latency\n0,near,2s,1kB/s,10kB/s,100ms\nd/1,,,500B/s,,\n"
	job := withTables(t, map[string]string{"fleet.csv": fleet}, "profiles=fleet.csv", "rounds=1", "fleet[0].times.logical=7s",
		"operators[0].with.size=3000")
	result, journal := journaled(t, job, runner.Options{})
	for _, entry := range journal {
		want := 7.0
		switch entry.Device {
		case "near":
			want = 0.1 + float64(result.Model.Size())/10_000 + 2 + float64(entry.Bytes)/1000
		case "d/1":
			want += float64(entry.Bytes) / 500
		}
		if math.Abs(*entry.Ended-want) > 1e-6 || entry.Bytes < 3000 || (entry.ID == "d/0") != (entry.Device == "near") {
			t.Errorf("%+v ended at %v, not %v", entry, *entry.Ended, want)
		}
	}
}

func TestATimeIsDrawnForEachTurnOrOnceForEachDevice(t *testing.T) {
	for per, want := range map[string]int{"": 12, ", per: device": 4} {
		job := withTables(t, nil, "fleet[0].times.logical={uniform: {min: 1s, max: 9s}"+per+"}")
		_, journal := journaled(t, job, runner.Options{})
		times := map[string]bool{}
		for _, entry := range journal {
			times[fmt.Sprintf("%.6f", *entry.Ended-entry.Selected)] = true
		}
		if len(times) != want {
			t.Errorf("with %q, 12 turns took %v", per, times)
		}
	}
}

func TestARoundWaitsForADeviceToComeOnline(t *testing.T) {
	tables := map[string]string{"online.csv": "device,from,until\n0,100,125\n1,100,115\n2,500,501\n3,500,501\n"}
	job := withTables(t, tables, "strategy.availability=online.csv", "fleet[0].times.logical=10s", "rounds=9")
	result, err := runner.Run(t.Context(), job, runner.Options{})
	got := ""
	for _, round := range result.Rounds {
		got += fmt.Sprintf("%v:%d:%d ", round.At, round.Devices, round.Updates)
	}
	if got != "110:2:2 120:2:1 130:1:0 510:2:0 " || !strings.Contains(fmt.Sprint(err), "round 5: at 510 s no device is online") {
		t.Errorf("got %s and then %v", got, err)
	}
	result, _ = journaled(t, tasktest.Changed(t, job, "duration=300s"), runner.Options{})
	if len(result.Rounds) != 3 || result.Seconds != 300 {
		t.Errorf("within a duration, %d rounds took %v s", len(result.Rounds), result.Seconds)
	}
}

// buffered are the changes that make the small task asynchronous, with stragglers and losses.
var buffered = []string{
	"rounds=20", "select.concurrency=12", "cloud.aggregate={updates: 4, deadline: 1m}", "strategy.dropout=0.1",
	"fleet[*].times.logical={lognormal: {median: 3ms, sigma: 1}}",
}

func TestOverlappingRoundsRepeatOnAnyNumberOfCores(t *testing.T) {
	job := tasktest.Small(t, append(buffered, "clock=virtual")...)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	first, firstJournal := journaled(t, job, runner.Options{})
	runtime.GOMAXPROCS(7)
	result, journal := journaled(t, job, runner.Options{})
	if !reflect.DeepEqual(result, first) || !reflect.DeepEqual(journal, firstJournal) {
		t.Errorf("7 cores gave %v\nand one gave %v", result.Rounds, first.Rounds)
	}
}

func TestABufferOnTheRealClock(t *testing.T) {
	t.Parallel()
	job := tasktest.Small(t, append(buffered, "cloud.aggregate={updates: 4}")...)
	result, journal := journaled(t, job, runner.Options{})
	if busy := checkTurns(t, result, journal); busy != 12 || result.Model.Version != 20 || result.Work.Used.Turns != 80 {
		t.Errorf("%d devices were busy at once, and version %d came of %+v", busy, result.Model.Version, result.Work)
	}
	if !slices.ContainsFunc(journal, func(entry runner.JournalEntry) bool { return entry.Staleness != nil && *entry.Staleness > 0 }) {
		t.Error("no update was stale")
	}
}

func TestOnTheRealClockAStragglerHoldsNobodyUpAndALossCostsTheDeadline(t *testing.T) {
	t.Parallel()
	tables := map[string]string{"slow.csv": "compute\n20ms\n20ms\n20ms\n1h\n", "lossy.csv": "dropout\n1\n"}
	job := withTables(t, tables, "clock=real", "profiles=slow.csv", "cloud.aggregate.updates=3")
	result, journal := journaled(t, job, runner.Options{})
	checkTurns(t, result, journal)
	if work := result.Work; work.Used.Turns != 9 || work.Unfinished.Turns != 1 || work.Used.Seconds < 9*0.02 {
		t.Errorf("with a straggler: %+v", work)
	}
	result, _ = journaled(t, tasktest.Changed(t, job, "profiles=lossy.csv", "cloud.aggregate.deadline=50ms"), runner.Options{})
	if result.Seconds < 3*0.05 || result.Model.Version != 0 {
		t.Errorf("with losses, version %d came after %v s", result.Model.Version, result.Seconds)
	}
}

func TestOverlappingRoundsGoOnFromACheckpoint(t *testing.T) {
	job := tasktest.Small(t, append(buffered, "clock=virtual", "target.auc=0.51")...)
	var checkpoints []runner.Checkpoint
	whole, _ := journaled(t, job, runner.Options{Finished: func(c runner.Checkpoint) error {
		checkpoints = append(checkpoints, c)
		return nil
	}})
	from := checkpoints[9]
	rest, journal := journaled(t, job, runner.Options{Resume: &from})
	if from.Work.Unfinished.Turns != from.Rounds[9].Busy || rest.Work.Total().Turns != from.Work.Total().Turns+len(journal) {
		t.Errorf("%+v and %d more turns made %+v", from.Work, len(journal), rest.Work)
	}
	first := slices.MinFunc(journal, func(a, b runner.JournalEntry) int { return cmp.Compare(a.Selected, b.Selected) })
	onTime := math.Abs(first.Selected-from.Rounds[9].At) < 1e-6
	if rest.Model.Version != 20 || !onTime || !reflect.DeepEqual(rest.Rounds[:10], whole.Rounds[:10]) {
		t.Errorf("it went on with %+v, to version %d", first, rest.Model.Version)
	}
}

func TestAFailedDeviceIsLostToTheServer(t *testing.T) {
	job := scripted(t, []string{`case $n in 0) answer ', "error": "no data"';; *) move $n;; esac`},
		"clock=virtual", "fleet=[{grade: d, dataset: ads, devices: 3, tolerate: 1}]", "cloud.aggregate.deadline=45s", "rounds=2")
	result, journal := journaled(t, job, runner.Options{})
	checkTurns(t, result, journal)
	if result.Seconds != 90 || result.Work.Failed.Turns != 2 || result.Rounds[1].Failures[0].Device != "ads/0" {
		t.Errorf("%+v", result)
	}
}
