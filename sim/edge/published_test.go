package edge_test

import (
	"cmp"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/edge"
)

func number(t *testing.T, text string) float64 {
	t.Helper()
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

// A measurement is a row of a file in testdata.
type measurement struct {
	runs    float64
	figures map[string]string // by path: the mean, and perhaps ± the deviation
}

// readMeasurements returns the measurements by their setting, such as "TWO_TIER/100".
func readMeasurements(t *testing.T, name string) map[string][]measurement {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	var head []string
	all := map[string][]measurement{}
	for line := range strings.Lines(string(text)) {
		cells := strings.Fields(line)
		if cells[0] == "#" {
			continue
		}
		if head == nil {
			head = cells
			continue
		}
		m := measurement{runs: number(t, cells[2]), figures: map[string]string{}}
		for i := 3; i < len(cells); i++ {
			m.figures[head[i]] = cells[i]
		}
		setting := cells[0] + "/" + cells[1]
		all[setting] = append(all[setting], m)
	}
	return all
}

const repeats = 20

// allowance returns how far a figure may be from the original's mean. The original takes no seed, so only distributions can agree.
// A figure may be off by 3%, or by three standard errors of the difference. Times get 5%, because the original's
// processor sharing is not exact.
func allowance(path string, mean, deviation, runs float64) float64 {
	share := 0.03
	if strings.HasSuffix(path, "_time") || strings.HasSuffix(path, "_delay") {
		share = 0.05
	}
	if mean == 0 {
		return 0.005 // what the table prints as 0.00
	}
	return max(share*mean, 3*deviation*math.Sqrt(1/runs+1.0/repeats))
}

// Two figures miss that rule as it stands, and so do twenty further runs of the original itself: the
// deviations of their three and two runs came out too small, at 0.02 and 0.00. They take those of the twenty.
var deviationOfTwentyRuns = map[string]float64{
	"TWO_TIER_WITH_EO/2000 failures.mobility_percent": 0.029,
	"TWO_TIER_WITH_EO/4000 failures.mobility_percent": 0.015,
}

// manyTasks marks a test that simulates millions of tasks.
func manyTasks(t *testing.T) {
	t.Helper()
	program.Slow(t)
	if racing || testing.Short() {
		t.Skip("millions of tasks take minutes under the race detector: run `go test ./sim/edge` without -race or -short")
	}
}

func TestAsPublishedMatchesEdgeCloudSim(t *testing.T) {
	for setting, measurements := range readMeasurements(t, "edgecloudsim-results.txt") {
		t.Run(setting, func(t *testing.T) {
			architecture, count, _ := strings.Cut(setting, "/")
			devices := int(number(t, count))
			if devices > 100 {
				manyTasks(t)
			}
			o := edge.Overrides{AsPublished: true, Repeats: repeats, Architectures: []string{architecture}, Devices: []int{devices}}
			r := run(t, example(t, "city"), o)[0]
			for _, m := range measurements {
				for path, cell := range m.figures {
					mean, noted, _ := strings.Cut(cell, "±")
					want, got := number(t, mean), r.Get(path).Mean
					if path == "sent_to_cloud_percent" {
						got = 100 * r.Get("tiers.cloud.tasks").Mean / r.Get("tasks").Mean
					}
					deviation := cmp.Or(deviationOfTwentyRuns[setting+" "+path], number(t, cmp.Or(noted, "0")))
					if allowed := allowance(path, want, deviation, m.runs); !(math.Abs(got-want) <= allowed) {
						t.Errorf("%s is %.5g, want the %v of %v runs within %.3g", path, got, want, m.runs, allowed)
					}
				}
			}
			if architecture != "SINGLE_TIER" {
				// This is what exact sharing gives. The original's lost timers make it 0.186 to 0.226.
				near(t, r, "tiers.cloud.processing_time", 0.181, 0.03)
			}
		})
	}
}

// The figures are from the original with its two faulty constants mended.
func TestCorrectionsHaveTheirMeasuredEffect(t *testing.T) {
	r := run(t, example(t, "city"), edge.Overrides{Repeats: 5, Architectures: []string{"two_tier"}, Devices: []int{300}})[0]
	near(t, r, "network_delay", 0.3897, 0.05)
	near(t, r, "tiers.cloud.network_delay", 1.537, 0.03)
	near(t, r, "service_time", 2.271, 0.05)
}

func TestOnlyAsPublishedSendsToTheCloudAtAShareOfZero(t *testing.T) {
	const text = `
duration: 1000s
offload:
	devices: 100
	applications: [{name: a, gap: 1s, length: 1}]
	sites: [{hosts: [{mips: 1000}]}]
	cloud: [{mips: 1000}]`
	near(t, run(t, parse(t, text), edge.Overrides{})[0], "tiers.cloud.tasks", 0, 0)
	near(t, run(t, parse(t, text), edge.Overrides{AsPublished: true})[0], "tiers.cloud.tasks", 100_000.0/101, 0.1)
}

// The figures come from a separate implementation of iFogSim's rules with a correct scheduler, in
// iFogSim's units: milliseconds, and millijoules for each node.
func TestFogExamplesMatchIFogSimWithACorrectScheduler(t *testing.T) {
	for _, c := range []struct {
		file, leaf, placement                    string
		gateways, leaves                         int
		delay, cloud, gateway, each, cost, usage float64
	}{
		{"vr-game", "phone", "cloud_only", 2, 5, 223.89, 2_746_289, 166_867, 170_829, 116_663, 196_708},
		{"vr-game", "phone", "edge_ward", 2, 4, 19.41, 2_665_016, 208_578, 170_832, 1_440, 16_043},
		{"cameras", "camera", "cloud_only", 1, 4, 105.14, 2_695_386, 166_867, 168_840, 44_496, 161_520},
		{"cameras", "camera", "edge_ward", 4, 4, 5.26, 2_665_035, 206_618, 168_840, 1_468, 44_121},
	} {
		counts := map[string]int{"gateway": c.gateways, c.leaf: c.leaves}
		r := run(t, example(t, c.file), edge.Overrides{Repeats: 20, Policies: []string{c.placement}, Counts: counts})[0]
		near(t, r, "service_time", c.delay/1000, 0.03)
		near(t, r, "nodes.cloud.energy", c.cloud/1000, 0.03)
		near(t, r, "nodes.gateway.energy", c.gateway/1000*float64(c.gateways), 0.03)
		near(t, r, "nodes."+c.leaf+".energy", c.each/1000*float64(c.gateways*c.leaves), 0.03)
		near(t, r, "nodes.cloud.cost", c.cost, 0.03)
		near(t, r, "network_usage", c.usage, 0.03)
	}
}

func TestCameraLoopsTakeExactlyWhatTheirStepsAddUpTo(t *testing.T) {
	r := run(t, example(t, "cameras"), edge.Overrides{Policies: []string{"edge_ward"}, Counts: map[string]int{"gateway": 1}})[0]
	near(t, r, "loops.steering.delay", 0.00311, 1e-9) // hand-off, 100 bytes, the link, the motor
	near(t, r, "loops.detection.finished", 1552, 0)   // as in iFogSim
}

func TestPoliciesRankAsInTheOffloadingArticle(t *testing.T) {
	all := run(t, example(t, "offloading"), edge.Overrides{Repeats: 3, Policies: []string{"local", "random", "greedy"}})
	for i, r := range all[1:] {
		worse, better := all[i].Get("taskSuccessRate"), r.Get("taskSuccessRate")
		if !(worse.Mean+worse.Margin < better.Mean-better.Margin) {
			t.Errorf("%s succeeds %v, and %s %v", all[i].Policy, worse, r.Policy, better)
		}
	}
	near(t, all[0], "deviceTaskExecuted", all[0].Get("tasks").Mean, 0)
	for _, tier := range []string{"device", "edge", "cloud"} {
		near(t, all[1], tier+"TaskExecuted", all[1].Get("tasks").Mean/3, 0.03)
	}
}
