//go:build linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

var (
	duration = flag.Duration("soak.for", shortRun, "how long the devices send")
	binary   = flag.String("soak.binary", "", "the absolute `path` of the deviceflow to run (default: build one)")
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
	if *binary != "" && !filepath.IsAbs(*binary) {
		t.Fatal("-soak.binary needs an absolute path, since a test runs in its package's folder")
	}
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < *duration {
		t.Fatalf("-soak.for %v needs a longer -timeout", *duration)
	}
	var both sync.WaitGroup // t.Parallel would run them in turn on one core
	both.Go(func() { t.Run("folder", func(t *testing.T) { soak(t, nil, 1) }) })
	both.Go(func() { t.Run("redis", func(t *testing.T) { soak(t, redisrig.Start(t), 2) }) })
	both.Wait()
}

// soak gives the proxies two long lives, in which a leak can show, with all the restarts between them.
func soak(t *testing.T, redis *redisrig.Server, replicas int) {
	ledger := newLedger()
	defer ledger.reportFaults(t)
	up := startUpstream(t, ledger)
	s := startSite(t, ledger, up.address, redis, replicas)

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	devices := &devices{site: s, ledger: ledger, running: &running, room: make(chan struct{}, maxUnderWay)}
	for _, k := range kinds {
		running.Go(func() { devices.send(ctx, k) })
	}
	running.Go(func() { up.flap(ctx, min(4*time.Second, *duration/20)) })

	life, restarts := *duration*42/100, 4*(1+int(*duration/longRun))
	first := s.watch(life)
	for i := range restarts {
		devices.burst()
		s.restart(i/2%replicas, i%2 == 0)
		s.watch((*duration - 2*life) / time.Duration(restarts))
	}
	last := s.watch(life)
	rig.Eventually(t, ledger.everyKindServed)

	cancel()
	running.Wait()
	counts := s.drain()
	t.Logf("%d restarts, every other one by SIGKILL; the counts balanced at %d samples\n%s", restarts, s.balanced, ledger.audit(counts))
	if *duration >= longRun {
		table, grown := judge(first, last)
		t.Logf("the least of each gauge, summed over the proxies\n%s", table)
		for _, complaint := range grown {
			t.Error(complaint)
		}
	}
	s.stop()
}

type reply int

const (
	ack reply = iota
	hold
	pass
)

// A kind is one flow, or the pass-through, with the traffic that it gets.
type kind struct {
	id        string
	reply     reply
	perSecond int
	grpc      bool
	keyed     bool   // its devices name their messages, and retry
	lossy     bool   // it drops by device, so that the ledger can tell a drop from a loss
	settings  string // the rest of the flow
}

var kinds = []*kind{
	{id: "batches", perSecond: 12, settings: `max_rate: 200, strategy: {batches: [1, 7, 30], max_wait: 1s}`},
	{id: "rate", perSecond: 6, keyed: true, settings: `strategy: {rate: "60 + 20*sin(t/5)"}`},
	{id: "curve", perSecond: 7, lossy: true, settings: `round: {messages: 12, timeout: 2s},
     strategy: {curves: [{f: "sin(t) + 1", domain: [0, 2*pi], over: 1500ms}], dropout: {chance: 0.2, per: device}}`},
	{id: "delay", perSecond: 6, lossy: true, settings: `strategy: {delay: {uniform: {min: 0s, max: 1s}},
     dropout: {chance: 0.2, per: device}}`},
	{id: "grpc-ack", perSecond: 2, grpc: true, settings: `strategy: {batches: [3], max_wait: 1s}`},
	{id: "held", reply: hold, perSecond: 4, keyed: true, settings: `max_hold: 2s, strategy: {batches: [3], max_wait: 1s, dropout: 0.1}`},
	{id: "held-curve", reply: hold, perSecond: 3, settings: `round: {messages: 4, timeout: 1s},
     strategy: {curves: [{f: "t", domain: [0, 1], over: 1s}]}`},
	{id: "grpc-held", reply: hold, perSecond: 2, grpc: true, settings: `strategy: {delay: 100ms, dropout: 0.1}`},
	{id: "pass", reply: pass, perSecond: 6},
}

func (k *kind) path() string { return "/soak.Cloud/" + k.id }

func flowFile(upstream string) string {
	file := fmt.Sprintf("upstream: http://%s\nlimits: {upstream_timeout: 2s}\nflows:\n", upstream)
	for _, k := range kinds {
		settings := k.settings
		if k.grpc {
			settings += ", upstream: 'grpc://" + upstream + "'"
		}
		var reply string
		switch k.reply {
		case ack:
			reply = "ack"
		case hold:
			reply = "hold"
		case pass:
			continue // Traffic that passes through has no flow.
		}
		file += fmt.Sprintf("  - {id: %s, match: {path: %s}, reply: %s, %s}\n", k.id, k.path(), reply, settings)
	}
	return file
}
