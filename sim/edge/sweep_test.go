package edge_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

// The properties meet the same cases on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func asJSON(t *testing.T, s *edge.Scenario, workers int) string {
	t.Helper()
	all, err := s.Run(t.Context(), edge.Options{Workers: workers})
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(all.Results)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var short = map[string]edge.Overrides{
	"city":       {Duration: 4 * time.Minute, Devices: []int{50, 100}},
	"offloading": {Duration: 90 * time.Second},
	"vr-game":    {Duration: 400 * time.Millisecond, Counts: map[string]int{"gateway": 2}},
	"cameras":    {Duration: 400 * time.Millisecond},
	"topology":   {Duration: time.Second},
	"rush":       {Duration: 2 * time.Second},
}

func TestASeedRepeatsExactly(t *testing.T) {
	for name, o := range short {
		s := example(t, name)
		o.Repeats = 3
		if s.Override(o) != nil {
			t.Fatal(name)
		}
		first := asJSON(t, s, 1)
		if asJSON(t, s, 5) != first {
			t.Errorf("%s differs with five workers", name)
		}
		text, err := s.YAML()
		if err != nil || asJSON(t, parse(t, string(text)), 2) != first {
			t.Errorf("%s differs once printed and read again (error: %v)", name, err)
		}
		s.Seed = new(int64(2))
		if asJSON(t, s, 2) == first {
			t.Errorf("%s is the same with another seed", name)
		}
	}
}

func TestPoliciesMeetTheSameLoad(t *testing.T) {
	all := run(t, example(t, "offloading"), short["offloading"])
	for _, r := range all[1:] {
		near(t, r, "created", all[0].Get("created").Mean, 0)
	}
}

// A witness chooses at random, and notes how often it hears of each task's end.
type witness struct {
	offload.Setting
	ends  *[]int
	due   map[int64]float64 // the deadlines of tasks under way
	fates map[offload.Fate]float64
}

func (w witness) Node(task *offload.Task, _ offload.Nodes) (offload.Tier, error) {
	*w.ends = append(*w.ends, 0)
	w.due[task.ID] = task.Time + task.Deadline
	return offload.Tier(w.Rand.IntN(4) - 1), nil
}

func (w witness) VM(_ *offload.Task, vms offload.VMs) (int, error) {
	return w.Rand.IntN(vms.Len()+1) - 1, nil
}

func (w witness) Learn(task *offload.Task, o *offload.Outcome) error {
	(*w.ends)[task.ID]++
	w.fates[o.Fate]++
	delete(w.due, task.ID)
	return nil
}

func TestEveryTaskHasOneFate(t *testing.T) {
	seen := map[offload.Fate]bool{}
	rapid.Check(t, func(rt *rapid.T) {
		s := parse(t, fmt.Sprintf(`
duration: 30s
seed: %d
offload:
	devices: %d
	architectures: %s
	applications: [{name: a, gap: 1s, active: 3s, idle: 1s, length: 1000, upload: 200KB, download: 50KB, deadline: 3s,
		cloud_share: 50%%, load: {edge: 30%%, device: 60%%}}]
	device: %s
	sites: [{stay: 9s}, {count: 2, stay: 5s, hosts: [{count: 2, vms: [{count: 2, mips: 900}]}, {mips: 500}]}]
	cloud: [{mips: 5000}]
	network: {model: %s, max_wait: 1s, lan: 5ms,
		wlan: {bandwidth: 1MB/s, loss: 5%%}, wan: {bandwidth: 200KB/s, latency: 50ms, jitter: 50ms}}`,
			rapid.Int32().Draw(rt, "seed"),
			rapid.IntRange(3, 30).Draw(rt, "devices"),
			rapid.SampledFrom(offload.Architectures).Draw(rt, "architecture"),
			rapid.SampledFrom([]string{"null", "{mips: 500}"}).Draw(rt, "device"),
			rapid.SampledFrom([]string{"mm1", "sized"}).Draw(rt, "model")))
		var ends []int
		due, fates := map[int64]float64{}, map[offload.Fate]float64{}
		newWitness := func(s offload.Setting) offload.Policy {
			return witness{Setting: s, ends: &ends, due: due, fates: fates}
		}
		s.Offload.Policies = []offload.PolicySpec{{Name: "witness", New: newWitness}}
		r := run(t, s, edge.Overrides{})[0]

		for _, deadline := range due {
			if deadline < 30 {
				fates[offload.Late]++
			}
		}
		tasks := r.Get("tasks").Mean
		if slices.Max(ends) > 1 || tasks+r.Get("unfinished").Mean != float64(len(ends)) || r.Get("created").Mean != float64(len(ends)) {
			rt.Fatalf("%d tasks, with ends %v, gave %v", len(ends), ends, r.Estimates)
		}
		for fate, n := range fates {
			seen[fate] = true
			if fate != offload.Completed {
				near(t, r, "failures."+fate.String()+"_percent", 100*n/tasks, 1e-9)
			}
		}
	})
	if len(seen) != 6 {
		t.Errorf("the test met only the fates %v", seen)
	}
}

func TestABacklogIsNotHidden(t *testing.T) {
	const swamped = `{duration: 100s,
		offload: {devices: 50, applications: [{name: a, gap: 1s, length: 1000, %s}], sites: [{hosts: [{mips: 1000}]}]}}`
	all, err := parse(t, fmt.Sprintf(swamped, "")).Run(t.Context(), edge.Options{})
	if err != nil {
		t.Fatal(err)
	}
	near(t, all.Results[0], "unfinished_percent", 98, 0.01) // one task a second ends, of fifty
	if !slices.Contains(all.Summary().Head, "unfinished %") {
		t.Errorf("the summary has only %q", all.Summary().Head)
	}
	// With a deadline, only the last two seconds' tasks could still succeed.
	r := run(t, parse(t, fmt.Sprintf(swamped, "deadline: 2s")), edge.Overrides{})[0]
	near(t, r, "unfinished", 100, 0.3)
	near(t, r, "failures.deadline_percent", 100, 0.01)
}

func TestEveryTupleHasOneFate(t *testing.T) {
	for _, name := range []string{"vr-game", "cameras", "topology"} {
		s := example(t, name)
		s.WarmUp = s.Duration / 100
		s.Fog.Nodes[1].Uplink.Loss, s.Fog.Nodes[1].Downlink = 0.1, 1e4
		for _, r := range run(t, s, short[name]) {
			near(t, r, "created", r.Get("tasks").Mean+r.Get("discarded").Mean+r.Get("unfinished").Mean, 0)
		}
	}
}

func TestConfidenceIntervalsHoldTheTruthNineteenTimesInTwenty(t *testing.T) {
	s := parse(t, `{duration: 100s, sample: 100s,
		offload: {devices: 1, applications: [{name: a, gap: 1s, length: 1}], sites: [{hosts: [{mips: 1000}]}]}}`)
	held := 0
	for seed := range int64(400) {
		if e := run(t, s, edge.Overrides{Seed: &seed, Repeats: 3})[0].Get("created"); math.Abs(e.Mean-100) <= e.Margin {
			held++
		}
	}
	if held < 367 || held > 393 { // 380, give or take three deviations
		t.Errorf("%d of 400 intervals hold the true mean", held)
	}
}

func TestWhatWasNotMeasuredIsAbsent(t *testing.T) {
	s := example(t, "offloading")
	o := edge.Overrides{Duration: 70 * time.Second, Repeats: 2, Policies: []string{"local"}, Architectures: []string{"single_tier"}}
	if err := s.Override(o); err != nil {
		t.Fatal(err)
	}
	all, err := s.Run(t.Context(), edge.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	if err := errors.Join(json.NewEncoder(&text).Encode(all), all.Sheet().WriteCSV(&text)); err != nil {
		t.Fatal(err)
	}
	tiers := all.Details()[1].Terminal()
	if strings.Contains(text.String()+tiers, "NaN") || strings.Contains(tiers, "cloud") || !strings.Contains(tiers, "–") ||
		!strings.Contains(text.String(), `"avgCloudUtilization":null`) || !strings.Contains(text.String(), `"service_time":null`) {
		t.Errorf("%s\n%s", tiers, &text)
	}
}

func TestArrivalsAreThoseAtTheCloud(t *testing.T) {
	for name, path := range map[string]string{"rush": "tiers.cloud.tasks", "topology": "tuples.change.executed"} {
		s := example(t, name)
		if s.Fog != nil {
			s.Fog.Placements = s.Fog.Placements[1:]
		}
		var trace bytes.Buffer
		all, err := s.Run(t.Context(), edge.Options{Arrivals: &trace})
		if err != nil {
			t.Fatal(err)
		}
		rows := strings.Fields(trace.String())
		var times []float64
		for _, row := range rows[1:] {
			times = append(times, number(t, row))
		}
		if rows[0] != "time" || len(times) != *all.Arrivals || !slices.IsSorted(times) || slices.Max(times) > all.Duration {
			t.Errorf("%s: %d arrivals, and the trace begins %q", name, *all.Arrivals, rows[:5])
		}
		ended, unfinished := all.Results[0].Get(path).Mean, all.Results[0].Get("unfinished").Mean
		if n := float64(len(times)); !(n >= ended && n <= ended+unfinished) {
			t.Errorf("%s: %g arrived, but %g ended there and %g are under way", name, n, ended, unfinished)
		}
	}
}

func TestProgressRisesToOneAndCancellingStops(t *testing.T) {
	s := example(t, "cameras")
	var shares []float64
	record := func(share float64) { shares = append(shares, share) }
	if _, err := s.Run(t.Context(), edge.Options{Workers: 1, Progress: record}); err != nil {
		t.Fatal(err)
	}
	if !slices.IsSorted(shares) || math.Abs(shares[len(shares)-1]-1) > 1e-3 {
		t.Errorf("progress ended at %g", shares[len(shares)-1])
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.Run(ctx, edge.Options{Progress: func(float64) { cancel() }})
	if !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "devices") {
		t.Errorf("a cancelled run gave %v", err)
	}
}
