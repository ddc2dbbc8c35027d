package edge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
)

// transfers has seven tasks a second, which take no time to run.
func transfers(sizes, more string) string {
	return fmt.Sprintf(`
duration: 2h
offload:
	devices: 7
	applications: [{name: a, gap: 1s, length: 1e-6, %s}]
	sites: [{hosts: [{mips: 1000}]}]
	cloud: [{mips: 1000}]
	%s`, sizes, more)
}

func runOne(t *testing.T, text string) edge.Result {
	t.Helper()
	return run(t, parse(t, text), edge.Overrides{})[0]
}

func TestAMeasuredLinkOfOneSpeedMatchesErlangsLossFormula(t *testing.T) {
	t.Parallel()
	const table = "[{transfers: 1, each: 1MB/s}, {transfers: 3, each: 1MB/s}]"
	const offered = 2.1
	top := offered * offered * offered / 6
	blocked := top / (1 + offered + offered*offered/2 + top)
	for tier, link := range map[string]string{"edge": "wlan", "cloud": "wan"} {
		network := fmt.Sprintf("policies: [%s]\n\tnetwork: {model: measured, throughput: {%s: %s", tier, link, table)
		r := runOne(t, transfers("upload: 300KB", network+"}}"))
		near(t, r, "failures.bandwidth_percent", 100*blocked, 0.04)
		near(t, r, "network_delay", 0.3, 0.02) // A task for the cloud does not also cross the WLAN.

		near(t, runOne(t, transfers("download: 300KB", network+"}}")), "failures.bandwidth_percent", 100*blocked, 0.04)
		near(t, runOne(t, transfers("download: 300KB", network+", uploads_only: true}}")), "failures.bandwidth_percent", 0, 0)
	}
}

func TestTwoChannelsMatchQueueingTheory(t *testing.T) {
	t.Parallel()
	const rho = 0.7
	r := runOne(t, transfers("upload: 200KB", "network: {model: mm2, wlan: {bandwidth: 1MB/s}, wan: {bandwidth: 1MB/s}}"))
	near(t, r, "network_delay", 0.2/(1-rho*rho), 1e-6)
}

func TestTheMANCarriesOnlyTasksThatRunAtAnotherSite(t *testing.T) {
	t.Parallel()
	const text = `
duration: 2h
offload:
	devices: 70
	architectures: single_tier_with_eo
	policies: [{name: away, vm: "1 - is_remote"}, {name: home, vm: is_remote}]
	applications: [{name: a, gap: 1s, length: 1e-6, upload: 10KB}]
	sites: [{count: 2, hosts: [{mips: 1000}]}]
	network: {man: {bandwidth: 2MB/s, latency: 10ms}, %s}`
	for _, model := range []string{"model: sized", "model: measured, throughput: {wlan: [{transfers: 1, each: 1000GB/s}]}"} {
		all := run(t, parse(t, fmt.Sprintf(text, model)), edge.Overrides{})
		near(t, all[0], "network_delay", 1.0/(200-70)+0.02, 0.01)
		if delay := all[1].Get("network_delay").Mean; !(delay < 1e-6) {
			t.Errorf("with %s, tasks at their own site took %g s", model, delay)
		}
	}
}

// All tasks are made while the VM is still empty, since they take long to get there.
func TestAVMThatWasChosenOnCreationTakesEveryTask(t *testing.T) {
	t.Parallel()
	const text = `
duration: 1h
offload:
	devices: 100
	choose_vm: %s
	applications: [{name: a, gap: 1s, active: 1s, idle: 10m, length: 100, fixed: true, load: {edge: 100%%}}]
	sites: [{hosts: [{mips: 1000}]}]
	network: {wlan: {latency: 5s}}`
	early := runOne(t, fmt.Sprintf(text, "on_creation"))
	near(t, early, "failed_percent", 0, 0)
	near(t, early, "tasks", 600, 0.15)
	if late := runOne(t, fmt.Sprintf(text, "on_arrival")).Get("failures.capacity_percent").Mean; !(late > 70) {
		t.Errorf("chosen on arrival, %g%% of the tasks found no room, and most should", late)
	}
}

func TestConditionsChooseTheTier(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string][3]float64{ // the shares of the device, the edge and the cloud
		`cloud_if: "upload > 1000"`:                          {0, 0.632, 0.368},
		`local_if: "chance < 0.2", cloud_if: "chance < 0.5"`: {0.2, 0.4, 0.4},
		`cloud_if: "wan_mbps > 7.9 and wan_mbps < 8.1"`:      {0, 0, 1},
		`local_if: "edge_fits and edge_load < 0.5"`:          {1, 0, 0},
		`cloud_if: "0/0"`:                                    {0, 1, 0},
	} {
		r := runOne(t, transfers("upload: 1KB", `device: {mips: 1000}
	network: {model: measured, throughput: {wan: [{transfers: 1, each: 8Mbit/s}, {transfers: 9, each: 8Mbit/s}]}}
	policies: [{name: p, node: edge, `+policy+"}]"))
		for i, tier := range []string{"device", "edge", "cloud"} {
			near(t, r, "tiers."+tier+".tasks", want[i]*r.Get("tasks").Mean, 0.03)
		}
	}
	r := runOne(t, transfers("upload: 1KB", "architectures: single_tier\n\tpolicies: [{name: p, cloud_if: 1}]"))
	near(t, r, "failed_percent", 0, 0)
}

func TestKeysThatWouldHaveNoEffectAreRefused(t *testing.T) {
	for _, c := range [][2]string{
		{"network: {model: measured, wlan: {bandwidth: 1MB/s}}", "leave out the bandwidth"},
		{"network: {throughput: {uploads_only: true}}", "network.throughput: it needs `model: measured`"},
		{"network: {even_spread: true}", "network.even_spread: only"},
		{"network: {lan: 1ms, man: {latency: 1ms}}", "lan or man, not both"},
		{"network: {model: measured, throughput: {wan: [{transfers: 2, each: 1MB/s}]}}", "wan[0]: the first row must be for 1"},
		{"network: {model: measured, throughput: {wan: [&a {transfers: 1, each: 1MB/s}, *a]}}", "wan[1].transfers: must be from 2"},
		{"policies: [{name: p, local_if: device_fits}]", "local_if: local needs devices"},
		{"policies: [{name: p, cloud_if: edge_lod > 1}]", "edge_load"},
		{"choose_vm: on_creaton", "did you mean on_creation?"},
		{"architectures: mine\n\tarchitecture_names: {mine: two_teir}", "did you mean two_tier?"},
	} {
		_, err := edge.Parse("s.yaml", []byte(strings.ReplaceAll(transfers("upload: 1KB", c[0]), "\t", "  ")))
		if err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("with %s: got %v, want %s", c[0], err, c[1])
		}
	}
}
