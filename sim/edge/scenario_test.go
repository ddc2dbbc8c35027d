package edge_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/sim/edge"
)

func TestFaultsNameTheirCauseAndPlace(t *testing.T) {
	for name, faults := range map[string][][3]string{
		"city": {
			{"warm_up: 3m", "warm_up: 30m", ":4: warm_up: 30m0s leaves nothing"},
			{"duration: 30m", "", "duration: give the simulated time"},
			{"duration: 30m", "duration: -30m", ":3: duration: must be from 1ms"},
			{"start: 10s", "start: 1h", ":9: offload.start: 1h0m0s leaves nothing"},
			{"warm_up: 3m", "sample: 1ms", ":4: sample: must be from 180ms"},
			{"[100, 300", "[100, 1e8", ":6: offload.devices[1]: must be from 1 to 10000000"},
			{"two_tier,", "two_tyre,", `:7: offload.architectures[1]: "two_tyre" is unknown; did you mean two_tier?`},
			{"[next_fit]", "[next_fit, NEXT-FIT]", "is given twice"},
			{"[next_fit]", "[local]", ":8: offload.policies[0]: local needs devices that can run tasks"},
			{"[next_fit]", "[{name: mine, node: dealy}]", `unknown name "dealy"; did you mean delay?`},
			{"share: 30%", "share: 30", `:11: offload.applications[0].share: "30" is not a share`},
			{"share: 30%", "share: 40%", "the shares add up to 110%"},
			{"gap: 5s,", "", ":11: offload.applications[0].gap: must be from 1µs"},
			{"active: 45s,", "", "applications[0].active: give the length"},
			{"count: 8,", "count: 600000,", ":22: offload.sites[2]: the tier has more VMs than the limit"},
			{"- vms: [{count: 4", "- mips: 10\n      vms: [{count: 4", "cloud[0].vms: they need 160000 MIPS, and the host has 10"},
			{"wlan: {bandwidth: 200Mbit/s}", "", "network.wlan: the mm1 model needs its bandwidth"},
			{"latency: 100ms", "latency: 100ms, jitter: 1s", "network.wan.jitter: must be from 0s to 100ms"},
		},
		"offloading": {
			{"8.7*u^2", "300*u^2", "cloud[0].power.f: it gives -"},
			{"idle: 0.5, busy: 4", "idle: 5", "device.power.busy: 0 W is less than the 5 W of idle"},
			{"{table: [", "{busy: 1, table: [", "give only one of"},
		},
		"vr-game": {
			{"start: 50ms", "start: 50s", ":5: fog.start: 50s leaves nothing"},
			{"parent: proxy", "parent: phone", ":9: fog.nodes[2].parent: name one of the nodes above"},
			{"count: 4", "count: 4000000", "is over the limit of 20000000"},
			{"pin: phone", "pin: fone", `fog.modules[0].pin[0]: the node "fone" is unknown; did you mean phone?`},
			{"- calculator", "- calculator\n    - eeg", "is also the type of a sensor"},
			{"from: EEG", "from: ECG", `:23: fog.edges[0].from: "ECG" is unknown; did you mean EEG?`},
			{"sensors: [", "sensors: [{type: EGG, every: 1s}, ", `fog.edges: none starts at the sensors of type "EGG"`},
			{"actuators: [", "actuators: [{type: dipslay}, ", `fog.edges: none ends at the actuators of type "dipslay"`},
			{"per: EEG,", "", "fog.edges[1]: give either per"},
			{"per: EEG,", "per: signal,", "signal goes to calculator, so it cannot make client send"},
			{"per: EEG,", "per: [EEG, concentration],", "the causes of signal run in a circle"},
			{"EEG, client, calculator, client", "EEG, client, calculator, connector", `no tuple goes from "calculator" to "connector"`},
			{"cloud_only]", "{name: mine, modules: {calculatr: proxy}}]", "did you mean calculator?"},
			{"fog:", "fog:\n  topology: topology.json", "give nodes or a topology file, not both"},
		},
	} {
		sound, err := os.ReadFile(examples + name + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range faults {
			_, err := edge.Parse(name, []byte(strings.Replace(string(sound), c[0], c[1], 1)))
			if fault, ok := errors.AsType[*strict.Error](err); !ok || fault.File != name || !strings.Contains(err.Error(), c[2]) {
				t.Errorf("%s with %q: got %v, want %s", name, c[1], err, c[2])
			}
		}
	}
}
