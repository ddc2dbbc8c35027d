//go:build linux

package soak

import (
	"context"
	"flag"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
)

var (
	duration   = flag.Duration("soak.for", shortRun, "how long the devices send")
	binaryPath = flag.String("soak.binary", "", "the absolute `path` of the deviceflow to run (default: build one)")
)

// shortRun is the default duration.
const shortRun = 3 * time.Second

// longRun is the least duration in which caches fill early enough for the rest to show a leak.
const longRun = 10 * time.Minute

func TestMain(m *testing.M) { rig.Main(m) }

func TestSoak(t *testing.T) {
	if *duration == shortRun { // Whoever asks for another duration wants the test to run.
		program.Slow(t)
	}
	if *binaryPath != "" && !filepath.IsAbs(*binaryPath) {
		t.Fatal("-soak.binary needs an absolute path, since a test runs in its package's folder")
	}
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < *duration {
		t.Fatalf("-soak.for %v needs a longer -timeout", *duration)
	}
	var all sync.WaitGroup // t.Parallel would run them in turn on one core
	for _, setup := range setups {
		all.Go(func() { t.Run(setup.name, func(t *testing.T) { soak(t, setup) }) })
	}
	all.Wait()
}

// A setup says how one site differs from the others.
type setup struct {
	name     string
	replicas int
	redis    bool // is the shelf, and fails now and then
	tls      bool // towards the devices and the broker
	link     link
}

var setups = []setup{
	{name: "folder", replicas: 1},
	{name: "tls-and-links", replicas: 1, tls: true, link: link{bytesPerSecond: 20e6, latency: 30 * time.Millisecond}},
	{name: "redis", replicas: 2, redis: true},
}

// soak gives the proxies two long lives, in which a leak can show, with all the restarts between them.
func soak(t *testing.T, setup setup) {
	ledger := newLedger(setup.link)
	defer ledger.reportFaults(t)
	up, broker := startUpstream(t, ledger), startBroker(t, ledger)
	s := startSite(t, ledger, setup, upstreams{requests: up.address, streams: startEchoes(t, ledger), broker: broker.keys(setup.tls)})

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	devices := &devices{site: s, ledger: ledger, running: &running, room: make(chan struct{}, maxUnderWay)}
	for _, k := range requestKinds {
		running.Go(func() { devices.send(ctx, k) })
	}
	for _, k := range streamKinds {
		for device := range sendersPerKind {
			sender := &sender{site: s, ledger: ledger, kind: k, device: device}
			running.Go(func() { sender.run(ctx) })
		}
	}
	running.Go(func() { up.flap(ctx, min(4*time.Second, *duration/20)) })

	life, restarts := *duration*42/100, 4*(1+int(*duration/longRun))
	first := s.live(life, devices.burst)
	for i := range restarts {
		devices.burst()
		s.restart(i/2%setup.replicas, i%2 == 0)
		s.watch((*duration - 2*life) / time.Duration(restarts))
	}
	last := s.live(life, devices.burst)
	rig.Eventually(t, ledger.everyKindServed)

	cancel()
	running.Wait()
	counts := s.drain()
	broker.flush()
	t.Logf("%d restarts, every other one by SIGKILL; %d outages of Redis, likewise; the counts balanced at %d samples\n%s",
		restarts, s.outages, s.balanced, ledger.audit(counts))
	if *duration >= longRun {
		table, grown := judge(first, last)
		t.Logf("the least of each gauge, summed over the proxies\n%s", table)
		for _, complaint := range grown {
			t.Error(complaint)
		}
	}
	s.stop()
}
