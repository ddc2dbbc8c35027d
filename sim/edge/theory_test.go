package edge_test

import (
	"fmt"
	"testing"

	"github.com/simdc/deviceflow/sim/edge"
)

// queue has seven tasks a second, each a tenth of a second's work on one core unless it says otherwise.
func queue(t *testing.T, application, host, network string) edge.Result {
	t.Helper()
	return run(t, parse(t, fmt.Sprintf(`
duration: 5h
warm_up: 100s
offload:
	devices: 7
	applications: [{name: a, gap: 1s, %s}]
	sites: [{hosts: [{mips: 1000, power: {idle: 10, busy: 110}, price: {per_second: 2}, %s}]}]
	network: {max_wait: 1h, %s}`, application, host, network)), edge.Overrides{})[0]
}

func TestProcessorSharingMatchesQueueingTheory(t *testing.T) {
	t.Parallel()
	const rho, counted = 0.7, 5*3600 - 100
	// Under processor sharing only the mean of the length matters.
	for _, fixed := range []string{"false", "true"} {
		r := queue(t, "length: 100, fixed: "+fixed, "", "")
		near(t, r, "service_time", 0.1/(1-rho), 0.04)
		near(t, r, "tasks", 7*counted, 0.01)
		near(t, r, "tiers.edge.utilisation_percent", 100*rho, 0.01)
		near(t, r, "energy", (10+100*rho)*counted, 0.01)
		near(t, r, "cost", 2*rho*counted, 0.01)
	}
	near(t, queue(t, "length: 200", "cores: 2", ""), "service_time", 0.2/(1-rho*rho), 0.04)       // M/M/2
	near(t, queue(t, "length: 100, cores: 2", "cores: 2", ""), "service_time", 0.1/(1-rho), 0.04) // one wide server
}

func TestAdmissionMatchesErlangsLossFormula(t *testing.T) {
	t.Parallel()
	const offered = 2.1
	r := queue(t, "length: 300, load: {edge: 33%}", "cores: 3", "")
	top := offered * offered * offered / 6
	blocked := top / (1 + offered + offered*offered/2 + top)
	near(t, r, "failures.capacity_percent", 100*blocked, 0.02)
	near(t, r, "tiers.edge.load_percent", 33*offered*(1-blocked), 0.02)
}

func TestASizedLinkMatchesQueueingTheory(t *testing.T) {
	t.Parallel()
	const link, rho = "wlan: {bandwidth: 8Mbit/s}", 0.7
	near(t, queue(t, "length: 0.001, upload: 100KB", "", link), "network_delay", 0.1/(1-rho), 0.04)                        // M/M/1
	near(t, queue(t, "length: 0.001, upload: 100KB, fixed: true", "", link), "network_delay", 0.1+0.1*rho/2/(1-rho), 0.04) // M/D/1
}

func TestLossAndJitterActOnEachWay(t *testing.T) {
	t.Parallel()
	r := queue(t, "length: 0.001, deadline: 250ms", "", "wlan: {latency: 100ms, jitter: 50ms, loss: 10%}")
	near(t, r, "failures.lost_percent", 19, 0.02)
	// The sum of two even spreads is a triangle from 100 to 300 ms, with an eighth above 250.
	near(t, r, "failures.deadline_percent", 81.0/8, 0.03)
}

func TestATaskFailsIfItsDeviceHasMovedOn(t *testing.T) {
	t.Parallel()
	r := run(t, parse(t, `
duration: 1h
offload:
	devices: 50
	applications: [{name: a, gap: 2s, length: 1000, fixed: true}]
	sites: [{count: 2, stay: 10s, hosts: [{cores: 1000, mips: 1000}]}]`), edge.Overrides{})[0]
	near(t, r, "failures.mobility_percent", 9.063, 0.04) // an odd number of moves in a second: (1 − e^−0.2)/2
}
