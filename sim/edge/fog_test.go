package edge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/sim/edge"
)

func TestEdgeWardPlacement(t *testing.T) {
	for _, c := range []struct {
		file, leaf       string
		gateways, leaves int
		want             string
	}{
		{"vr-game", "phone", 1, 4, "calculator:map[gateway:1] client:map[phone:4] connector:map[cloud:1]"},
		{"vr-game", "phone", 16, 4, "calculator:map[gateway:16] client:map[phone:64] connector:map[cloud:1]"},
		{"vr-game", "phone", 2, 5, "calculator:map[cloud:1] client:map[phone:10] connector:map[cloud:1]"},
		// iFogSim leaves this one on the proxy, having booked 1260 of its 3150 MIPS.
		{"vr-game", "phone", 1, 5, "calculator:map[cloud:1] client:map[phone:5] connector:map[cloud:1]"},
		{"cameras", "camera", 4, 4,
			"motion_detector:map[camera:16] object_detector:map[gateway:4] object_tracker:map[gateway:4] user_interface:map[cloud:1]"},
		{"cameras", "camera", 1, 5,
			"motion_detector:map[camera:5] object_detector:map[gateway:1] object_tracker:map[proxy:1] user_interface:map[cloud:1]"},
		// The detector passes the proxy, and must take the tracker from there.
		{"cameras", "camera", 1, 8,
			"motion_detector:map[camera:8] object_detector:map[cloud:1] object_tracker:map[cloud:1] user_interface:map[cloud:1]"},
	} {
		s := example(t, c.file)
		if c.file == "vr-game" {
			s.Fog.Modules[0].Pin = nil // the client must find its own way to the phones
		}
		counts := map[string]int{"gateway": c.gateways, c.leaf: c.leaves}
		r := run(t, s, edge.Overrides{Duration: 500 * time.Millisecond, Policies: []string{"edge_ward"}, Counts: counts})[0]
		if got := fmt.Sprint(r.Placement); got != "map["+c.want+"]" || len(r.Warnings) > 0 {
			t.Errorf("%s %s: got %s and warnings %q, want %s", c.file, r.Scenario, got, r.Warnings, c.want)
		}
		near(t, r, "failed_percent", 0, 0)
	}
}

func TestWhatFitsNowhereStaysAtTheRootWithAWarning(t *testing.T) {
	counts := map[string]int{"gateway": 1, "camera": 100}
	r := run(t, example(t, "cameras"), edge.Overrides{Duration: 200 * time.Millisecond, Policies: []string{"edge_ward"}, Counts: counts})[0]
	warned := len(r.Warnings) == 1 && strings.Contains(r.Warnings[0], "cloud is asked for 60500 MIPS")
	if r.Placement["object_detector"]["cloud"] != 1 || !warned {
		t.Errorf("got %v and warnings %q", r.Placement, r.Warnings)
	}
}

const twoBranches = `
duration: 10s
warm_up: 1s
fog:
	nodes:
		- {name: cloud, mips: 1000}
		- {name: meter, parent: cloud, count: 3, mips: 1000, uplink: {latency: 10ms, loss: %s},
				sensors: [{type: reading, every: 10ms, jitter: 5ms}]}
		- {name: switch, parent: cloud, mips: 1000, uplink: {latency: 20ms}, actuators: [{type: relay}]}
	modules: [%s]
	edges:
		- {from: reading, to: control, length: 0.001}
		- {tuple: order, from: control, to: relay, per: reading}
	loops: [{name: l, path: [reading, control, relay]}]`

func TestAModuleBetweenTwoBranchesIsPlacedWhereTheyMeet(t *testing.T) {
	r := run(t, parse(t, fmt.Sprintf(twoBranches, "0%", "control")), edge.Overrides{})[0]
	near(t, r, "loops.l.delay", 0.030101, 1e-6)
	near(t, r, "loops.l.network_delay", 0.030, 1e-6)
	near(t, r, "loops.l.finished", 3*900, 0.02)
}

func TestTuplesThatCannotArriveAreFailures(t *testing.T) {
	r := run(t, parse(t, fmt.Sprintf(twoBranches, "0%", "{name: control, pin: switch}")), edge.Overrides{})[0]
	near(t, r, "failures.stranded_percent", 100, 0)
	r = run(t, parse(t, fmt.Sprintf(twoBranches, "20%", "control")), edge.Overrides{})[0]
	near(t, r, "loops.l.finished", 0.8*3*900, 0.04)
}

func TestAShortCutDoesNotFinishALoop(t *testing.T) {
	r := run(t, parse(t, `
duration: 1s
fog:
	nodes:
		- {name: cloud, mips: 1000}
		- {name: car, parent: cloud, mips: 1000, uplink: {latency: 50ms}, sensors: [{type: radar, every: 10ms}], actuators: [{type: brake}]}
	modules: [{name: reflex, pin: car}, {name: planner, pin: cloud}]
	edges:
		- {from: radar, to: reflex}
		- {tuple: scene, from: reflex, to: planner, per: radar}
		- {tuple: plan, from: planner, to: reflex, per: scene, down: true}
		- {tuple: order, from: reflex, to: brake, per: [radar, plan]}
	loops:
		- {name: planned, path: [radar, reflex, planner, reflex, brake]}
		- {name: direct, path: [radar, reflex, brake]}`), edge.Overrides{})[0]
	near(t, r, "loops.planned.delay", 0.1003, 1e-6) // the link twice, and three hand-offs
	near(t, r, "loops.direct.delay", 0.0001, 1e-6)
}

func TestAPlacementOnManyKindsOfNodeIsCutShort(t *testing.T) {
	text := "{duration: 1s, fog: {modules: [m], edges: [{from: s, to: m}], nodes: [{name: cloud, mips: 1}"
	for i := range 9 {
		text += fmt.Sprintf(", {name: n%d, parent: cloud, mips: 1, sensors: [{type: s, every: 1s}]}", i)
	}
	all, err := parse(t, text+"]}}").Run(t.Context(), edge.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := all.Details()[0].Rows[0]; !slices.Equal(got, []string{"m", "n0, n1, n2, n3, n4, and 4 more"}) {
		t.Errorf("got %q", got)
	}
}

func TestRoutedRepliesAreNotCopied(t *testing.T) {
	s := example(t, "vr-game")
	o := edge.Overrides{Policies: []string{"cloud_only"}, Counts: map[string]int{"gateway": 2}}
	flooded := run(t, s, o)[0]
	s.Fog.Replies = "routed"
	routed := run(t, s, o)[0]
	near(t, flooded, "discarded", 7*flooded.Get("tuples.concentration.executed").Mean, 0.01)
	near(t, routed, "discarded", 0, 0)
	near(t, routed, "loops.reaction.finished", flooded.Get("loops.reaction.finished").Mean, 0.01)
}

func TestATopologyFileGivesWhatTheSameNodesDo(t *testing.T) {
	imported := run(t, example(t, "topology"), edge.Overrides{})[0]
	s := example(t, "topology")
	s.Fog.Nodes = parse(t, `
duration: 1s
fog:
	nodes:
		- {name: cloud, mips: 20000, downlink: 10MB/s, power: {idle: 83.4333, busy: 107.339}, price: {per_mi: 1}}
		- {name: router, parent: cloud, mips: 2000, downlink: 10MB/s, uplink: {bandwidth: 1MB/s, latency: 50ms}}
		- {name: room-1, parent: router, mips: 200, uplink: &link {bandwidth: 250KB/s, latency: 2ms},
				actuators: &valve [{type: VALVE, latency: 1ms}],
				sensors: [{type: TEMP, every: 10ms, latency: 3ms}, {type: TEMP, every: 20ms, deviation: 2ms, latency: 3ms}]}
		- {name: room-2, parent: router, mips: 200, uplink: *link, actuators: *valve,
				sensors: [{type: TEMP, every: 10ms, jitter: 5ms, latency: 3ms}]}
	modules: [m]
	edges: [{from: TEMP, to: m}]`).Fog.Nodes
	written := run(t, s, edge.Overrides{})[0]
	sameMean := func(a, b edge.Estimate) bool { return a.Key == b.Key && a.Mean == b.Mean }
	if !slices.EqualFunc(imported.Estimates, written.Estimates, sameMean) {
		t.Errorf("imported: %v\nwritten: %v", imported.Estimates, written.Estimates)
	}
}
