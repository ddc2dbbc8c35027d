package edge_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/sim/edge"
	"github.com/simdc/deviceflow/sim/edge/offload"
)

func withPolicies(t *testing.T, policies string) *edge.Scenario {
	t.Helper()
	return parse(t, fmt.Sprintf(`
duration: 40s
offload:
	devices: 30
	architectures: two_tier_with_eo
	policies: %s
	applications: [{name: a, gap: 2s, length: 1000, upload: 100KB, cloud_share: 20%%, load: {edge: 25%%, cloud: 1%%}}]
	device: {mips: 500}
	sites: [{count: 2, hosts: [{count: 2, vms: [{count: 2, mips: 2000}]}]}]
	cloud: [{vms: [{count: 2, cores: 4, mips: 4000}]}]
	network: {wlan: {bandwidth: 100Mbit/s}, wan: {bandwidth: 50Mbit/s, latency: 100ms}, lan: 10ms}`, policies))
}

func same(t *testing.T, a, b edge.Result) {
	t.Helper()
	for _, path := range []string{"tasks", "service_time", "energy", "tiers.cloud.tasks"} {
		near(t, a, path, b.Get(path).Mean, 0)
	}
}

func TestExpressionsCanSpellTheBuiltInRules(t *testing.T) {
	all := run(t, withPolicies(t, `[greedy, {name: a, node: delay}, worst_fit, {name: b, vm: load}, cloud, {name: c, node: "-is_cloud"},
		{name: d, node: edge, vm: best_fit}, {name: e, node: "is_edge ? 0 : 1/0", vm: "-load"}]`), edge.Overrides{})
	for i := 0; i < 6; i += 2 {
		same(t, all[i+1], all[i])
	}
	// The expression refuses at once what the rule first uploads, so these two only come close.
	near(t, all[7], "service_time", all[6].Get("service_time").Mean, 0.1)
	near(t, all[7], "tiers.cloud.tasks", 0, 0)
}

func TestOnlyARemoteHostCostsTheLAN(t *testing.T) {
	all := run(t, withPolicies(t, `[{name: near, node: edge, vm: "is_remote ? 1/0 : load"},
		{name: far, node: edge, vm: "is_remote ? load : 1/0"}]`), edge.Overrides{})
	near(t, all[1], "network_delay", all[0].Get("network_delay").Mean+0.020, 0.02)
}

func TestRandomFitFailsWhereASearchWouldNot(t *testing.T) {
	all := run(t, withPolicies(t, "[first_fit, random_fit]"), edge.Overrides{})
	if searched, drawn := all[0].Get("failed_percent").Mean, all[1].Get("failed_percent").Mean; !(drawn > 5*searched+1) {
		t.Errorf("first fit fails %g%%, and random fit %g%%", searched, drawn)
	}
}

func python(script string) string {
	return fmt.Sprintf(`{name: p, timeout: 20s, run: [python3, -c, %q]}`, script)
}

func TestAProgramSeesWhatABuiltInPolicyDoes(t *testing.T) {
	program.Need(t, "python3")
	all := run(t, withPolicies(t, "[greedy, "+python(`
import json, sys
assert json.loads(input())["version"] == 1
under_way = set()
for line in sys.stdin:
    m = json.loads(line)
    if m["hook"] == "learn":
        under_way.remove(m["task"]["id"])
    elif m["hook"] == "sync":
        assert len(under_way) < 30
        print()
    else:
        under_way.add(m["task"]["id"])
        key = "delay" if m["hook"] == "node" else "load"
        fitting = [i for i, o in enumerate(m["offers"]) if o["fits"]]
        print(min(fitting, key=lambda i: m["offers"][i][key], default=-1))
`)+"]"), edge.Overrides{})
	same(t, all[1], all[0])
}

func TestAFaultyProgramStopsTheRun(t *testing.T) {
	program.Need(t, "python3")
	for policy, want := range map[string]string{
		python(`print("hello")`): `answered "hello" to the node hook, not a number from -1 to 2`,
		python(`print(3)`):       `answered "3"`,
		python(`exit(7)`):        "exit status 7",
		strings.Replace(python(`import time; time.sleep(60)`), "20s", "50ms", 1): "within 50ms",
		"{name: p, run: [./no-such-program]}":                                    "no-such-program",
	} {
		if _, err := withPolicies(t, "["+policy+"]").Run(t.Context(), edge.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", policy, err, want)
		}
	}
}

func TestTheBanditLearns(t *testing.T) {
	program.Need(t, "python3")
	s := example(t, "learning")
	all := run(t, s, edge.Overrides{Duration: 4 * time.Minute})
	if random, bandit := all[0].Get("failed_percent").Mean, all[1].Get("failed_percent").Mean; !(bandit < random/3) {
		t.Errorf("the bandit fails %g%%, and random %g%%", bandit, random)
	}
	same(t, run(t, s, edge.Overrides{Policies: []string{"bandit"}})[0], all[1])
}

type overreach struct{ nearby }

func (overreach) VM(_ *offload.Task, vms offload.VMs) (int, error) { return vms.Len(), nil }

func TestAChoiceThatDoesNotExistIsAnError(t *testing.T) {
	s := withPolicies(t, "[]")
	s.Offload.Policies = []offload.PolicySpec{{Name: "p", New: func(offload.Setting) offload.Policy { return overreach{} }}}
	if _, err := s.Run(t.Context(), edge.Options{}); err == nil || !strings.Contains(err.Error(), "the policy chose VM") {
		t.Fatal(err)
	}
}

func TestTheDefaultPolicyDoesWithoutAnEdge(t *testing.T) {
	for _, machines := range []string{"device: {mips: 1000}", "cloud: [{mips: 1000}]"} {
		text := "{duration: 1m, offload: {devices: 5, applications: [{name: a, gap: 1s, length: 1}], sites: [{}], " + machines + "}}"
		r := run(t, parse(t, text), edge.Overrides{})[0]
		near(t, r, "failed_percent", 0, 0)
	}
}
