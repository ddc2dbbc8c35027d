//go:build unix

package main_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/program"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

// A replicaSet is three replicas of the binary on one Redis.
type replicaSet struct {
	t        *testing.T
	redis    *redisrig.Server
	up       *rig.Upstream
	file     string
	replicas []*rig.Process

	mu           sync.Mutex
	acknowledged map[string]string // bodies by id
	refusals     int
}

func startReplicas(t *testing.T, flows string) *replicaSet {
	rs := &replicaSet{t: t, redis: redisrig.Start(t), up: rig.NewUpstream(t), acknowledged: map[string]string{}}
	rs.file = fmt.Sprintf("upstream: %s\nshelf: %s\n%s", rs.up.URL, rs.redis.URL(), flows)
	for range 3 {
		rs.add()
	}
	return rs
}

func (rs *replicaSet) add() {
	rs.replicas = append(rs.replicas, rig.Start(rs.t, rig.Command{File: rs.file}))
}

func dispatches(p *rig.Process, id string) bool {
	_, reported := p.Metrics()[fmt.Sprintf("deviceflow_received_total{flow=%q}", id)]
	return reported
}

// takeOwner finds the replica that dispatches a flow, and takes it out of the list.
func (rs *replicaSet) takeOwner(id string) (owner *rig.Process) {
	rig.Until(rs.t, "one replica dispatches "+id, func() bool {
		owners := slices.DeleteFunc(slices.Clone(rs.replicas), func(p *rig.Process) bool { return !dispatches(p, id) })
		if len(owners) == 1 {
			owner = owners[0]
		}
		return owner != nil
	})
	rs.replicas = slices.DeleteFunc(rs.replicas, func(p *rig.Process) bool { return p == owner })
	return owner
}

// load posts to every replica, each until its connection breaks or stop is called.
func (rs *replicaSet) load() (stop func()) {
	var devices sync.WaitGroup
	var connections []*rig.Device
	for _, p := range slices.Repeat(rs.replicas, 2) {
		c, name := p.Device(), fmt.Sprint(p.Listen, " ", len(connections))
		connections = append(connections, c)
		devices.Go(func() {
			for n := 0; ; n++ {
				body := fmt.Sprint(name, " ", n)
				answer, err := c.RoundTrip(rig.Request("POST /", body))
				if err != nil {
					return
				}
				rs.record(answer, body)
				time.Sleep(3 * time.Millisecond) // leaves the cores to the other tests
			}
		})
	}
	stop = sync.OnceFunc(func() {
		for _, c := range connections {
			c.Close()
		}
		devices.Wait()
	})
	rs.t.Cleanup(stop)
	return stop
}

func (rs *replicaSet) record(answer *rig.Message, body string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	switch answer.Status {
	case http.StatusAccepted:
		rs.acknowledged[answer.ID()] = body
	case http.StatusServiceUnavailable:
		rs.refusals++
	default:
		rs.t.Errorf("a device got %q", answer.Head)
	}
}

func (rs *replicaSet) answers() (acknowledged, refused int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return len(rs.acknowledged), rs.refusals
}

// awaitProgress waits until many more messages have been both acknowledged and delivered.
func (rs *replicaSet) awaitProgress() {
	acknowledged, _ := rs.answers()
	rs.up.Await(len(rs.up.Received()) + 200)
	rig.Until(rs.t, "more are acknowledged", func() bool {
		now, _ := rs.answers()
		return now > acknowledged+200
	})
}

// awaitOutage waits until devices are refused and every replica says why, but still passes requests through.
func (rs *replicaSet) awaitOutage(why string) {
	_, refused := rs.answers()
	rig.Until(rs.t, "devices are refused", func() bool {
		_, now := rs.answers()
		return now > refused+20
	})
	for _, p := range rs.replicas {
		rig.Until(rs.t, "/readyz says "+why, func() bool {
			status, text, _ := p.Try("GET /readyz", "")
			return status == http.StatusServiceUnavailable && strings.Contains(text, why)
		})
		p.Say(rig.Request("GET /model", "")).Answer(http.StatusOK)
	}
}

func TestReplicasLoseNothingThroughFailures(t *testing.T) {
	program.Slow(t)
	t.Parallel()
	const slots = 8
	rs := startReplicas(t, fmt.Sprintf(`limits: {repeats: %d}
flows:
  - {id: f, reply: ack, round: {messages: 50, idle: 200ms}, strategy: {curves: [{f: "t", domain: [0, 1], over: 100ms}]}}`, slots))
	stop := rs.load()
	failures := []func(){
		func() { // the dispatching replica dies
			rs.takeOwner("f").Kill()
			rs.awaitProgress()
			rs.add()
		},
		func() { // it freezes past its lease, and wakes after another has taken over
			frozen := rs.takeOwner("f")
			frozen.Signal(syscall.SIGSTOP)
			rs.replicas = append(rs.replicas, rs.takeOwner("f"))
			rs.awaitProgress()
			frozen.Signal(syscall.SIGCONT)
			rs.replicas = append(rs.replicas, frozen)
		},
		func() { // Redis dies, and comes back after all leases have run out
			rs.redis.Kill()
			rs.awaitOutage("is away")
			time.Sleep(2500 * time.Millisecond)
			rs.redis.Restart()
		},
		func() { // Redis is full
			rs.redis.Do("config", "set", "maxmemory", "100kb")
			rs.awaitOutage("is full")
			rs.replicas[0].AwaitSettled("f")
			rs.redis.Do("config", "set", "maxmemory", "0")
		},
	}
	for _, fail := range failures {
		rs.awaitProgress()
		fail()
	}
	rs.awaitProgress()
	stop()

	var counts rig.Counts
	rig.Eventually(t, func() error { // a last append may land after its device has left
		counts = rs.replicas[0].AwaitSettled("f").Counts
		for _, p := range rs.replicas {
			if s := p.Status("f"); s.Counts != counts || s.Delivered != s.Received || s.ShelvedBytes != 0 {
				return fmt.Errorf("one replica counts %+v, and another %+v", counts, s.Status)
			}
		}
		return nil
	})
	arrivals := slices.DeleteFunc(rs.up.Received(), func(m *rig.Message) bool { return m.ID() == "" })
	checkArrivals(t, rs.acknowledged, arrivals, int(counts.Received), (len(failures)-1)*slots)
}

func TestReplicasShareOneRoundAndOneSchedule(t *testing.T) {
	t.Parallel()
	rs := startReplicas(t, `flows:
  - {id: f, max_rate: 20, round: {messages: 9}, strategy: {points: [{at: 0s, send: 100%, discard: 3}]}}`)
	var devices []*rig.Device
	for i := range 8 {
		devices = append(devices, rs.replicas[i%3].Hold("f", rig.Request("POST /", fmt.Sprint(i))))
	}
	rs.replicas[1].Await("f", rig.Counts{Received: 8, Shelved: 8})
	closing := time.Now()
	devices = append(devices, rs.replicas[2].Say(rig.Request("POST /", "8")))

	for i, device := range devices {
		if answer := expect.Must(device.ReadMessage()); answer.Body != fmt.Sprint(i) && answer.Header.Get("X-Deviceflow-Dropped") == "" {
			t.Errorf("device %d got %q", i, answer.Head+answer.Body)
		}
	}
	for _, p := range rs.replicas {
		p.Await("f", rig.Counts{Received: 9, Delivered: 6, Dropped: 3})
	}
	// Three caps would let six through in 50 ms.
	if took := rs.up.Await(6)[5].At.Sub(closing); took < 240*time.Millisecond {
		t.Errorf("six messages at 20 a second took %v", took)
	}
}

func TestADeadReplicasTicketsAreAbandoned(t *testing.T) {
	t.Parallel()
	rs := startReplicas(t, `flows: [{id: f, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}]`)
	doomed, other := rs.replicas[0], rs.replicas[1]
	keyed := func(key, body string) string { return rig.Request("POST /", body, "Idempotency-Key: "+key) }
	doomed.Hold("f", rig.Request("POST /", "lost"))
	doomed.Hold("f", keyed("a", "lost"))
	first := rs.replicas[2].Hold("f", keyed("b", "superseded"))
	doomed.Kill()

	retries := []*rig.Device{other.Say(keyed("a", "a")), other.Say(keyed("b", "b"))}
	first.Answer(http.StatusConflict)
	other.AwaitMetric(`deviceflow_held_requests{flow="f"}`, 2)
	other.Hold("f", rig.Request("POST /", "last")) // This is appended after the two retries, which took over their old tickets.
	other.Tell("f", flow.CloseRound)
	for _, device := range retries {
		device.Answer(http.StatusOK)
	}
	other.Await("f", rig.Counts{Received: 4, Delivered: 3, Abandoned: 1})
	rs.up.Want("a", "b", "last")
}

func TestFlowsSpreadAndAreTheSameEverywhere(t *testing.T) {
	t.Parallel()
	const flows = 40 // all falling to two of three replicas would happen once in millions of runs
	rs := startReplicas(t, "")
	for i := range flows {
		id := fmt.Sprint("f", i)
		rs.replicas[i%3].Call("PUT /v1/flows/"+id, `{match: {path: /`+id+`}, reply: ack, strategy: {batches: [2]}}`, http.StatusCreated)
	}
	owned := map[*rig.Process]int{}
	for i := range flows {
		owner := rs.takeOwner(fmt.Sprint("f", i))
		owned[owner]++
		rs.replicas = append(rs.replicas, owner)
	}
	if len(owned) != 3 {
		t.Errorf("the flows went to %d replicas", len(owned))
	}

	leaving := rs.takeOwner("f0")
	a, b := rs.replicas[0], rs.replicas[1]
	a.Shelve("/f0", "one")
	b.Tell("f0", flow.Pause)
	b.Shelve("/f0", "two")
	a.Call("DELETE /v1/flows/f0", "", http.StatusConflict)
	leaving.Stop()
	if status := a.Status("f0"); !status.Paused || status.Shelved != 2 {
		t.Errorf("after a handover the flow has %+v", status.Status)
	}
	a.Tell("f0", flow.Resume)
	b.Await("f0", rig.Counts{Received: 2, Delivered: 2})
	a.Call("DELETE /v1/flows/f0", "", http.StatusNoContent)
	b.Call("GET /v1/flows/f0", "", http.StatusNotFound)
	b.Say(rig.Request("POST /f0", "passes through")).Answer(http.StatusOK)
}

func TestBothStoresGiveTheSameFates(t *testing.T) {
	t.Parallel()
	fates := func(shelf string, order func([]string)) (ids []string) {
		up := rig.NewUpstream(t)
		p := rig.Start(t, rig.Command{File: "upstream: " + up.URL + "\nshelf: " + shelf + `
flows: [{id: f, reply: ack, seed: 9, round: {messages: 100}, strategy: {curves: [{f: "1", over: 50ms, dropout: 0.5}]}}]`})
		keys, device := rig.Numbered("key", 100), p.Device()
		order(keys)
		for _, key := range keys {
			device.Say(rig.Request("POST /", key, "Idempotency-Key: "+key)).Answer(http.StatusAccepted)
		}
		p.AwaitSettled("f")
		for _, m := range up.Received() {
			ids = append(ids, m.Body+" "+m.ID())
		}
		return slices.Sorted(slices.Values(ids))
	}
	embedded, shared := fates(t.TempDir(), slices.Sort), fates(redisrig.Start(t).URL(), slices.Reverse)
	if len(embedded) < 30 || len(embedded) > 70 || !slices.Equal(embedded, shared) {
		t.Errorf("the folder delivered %v\nand Redis %v", embedded, shared)
	}
}

func TestARedisThatCanLoseMessagesIsRefused(t *testing.T) {
	t.Parallel()
	unsafe := redisrig.Start(t, "appendonly no", "maxmemory-policy allkeys-lru")
	file := func(shelf, reply string) rig.Command {
		const format = "upstream: %s\nshelf: %s\nflows: [{id: f, match: {path: /f}, reply: %s, strategy: {batches: [1]}}]"
		return rig.Command{File: fmt.Sprintf(format, rig.NewUpstream(t).URL, shelf, reply)}
	}
	refused := rig.Launch(t, file(unsafe.URL(), "ack"))
	if status := refused.Wait(); status != 2 {
		t.Errorf("exit status %d", status)
	}
	rig.Contains(t, refused.Log.String(), "`appendonly yes`", "`maxmemory-policy noeviction`", "accept_loss=true")

	holding := rig.Start(t, file(unsafe.URL(), "hold"))
	rig.Contains(t, holding.Call("PUT /v1/flows/g", "{reply: ack, strategy: {batches: [1]}}", http.StatusBadRequest), "appendonly yes")
	holding.Stop()

	rig.Start(t, file(redisrig.Start(t, `rename-command CONFIG ""`).URL(), "ack")).AwaitLog("will not say")

	// Once the loss has been accepted, even losing everything leaves the flow at work.
	accepting := rig.Start(t, file(unsafe.URL()+"?accept_loss=true", "ack"))
	accepting.Shelve("/f", "before")
	accepting.Await("f", rig.Counts{Received: 1, Delivered: 1})
	unsafe.Kill()
	unsafe.Restart()
	accepting.AwaitLog("lost its data")
	accepting.AwaitMetric("deviceflow_ready", 1)
	accepting.Shelve("/f", "after", "and after")
	accepting.Await("f", rig.Counts{Received: 2, Delivered: 2})
}

func TestAHeldDeviceIsAnsweredWhenItsTicketMayBeGone(t *testing.T) {
	t.Parallel()
	for name, disrupt := range map[string]func(rs *replicaSet, replica *rig.Process){
		"its replica was frozen": func(rs *replicaSet, replica *rig.Process) {
			replica.Signal(syscall.SIGSTOP)
			rig.Until(rs.t, "its lease has run out", func() bool { return rs.redis.Do("zcard", "deviceflow:living") == "2" })
			rs.replicas[1].Tell("f", flow.CloseRound)
			rs.replicas[1].Await("f", rig.Counts{Received: 1, Abandoned: 1})
			replica.Signal(syscall.SIGCONT)
		},
		"Redis was emptied": func(rs *replicaSet, _ *rig.Process) { rs.redis.Do("flushall") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rs := startReplicas(t, `flows: [{id: f, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}]`)
			device := rs.replicas[0].Hold("f", rig.Request("POST /", "x"))
			disrupt(rs, rs.replicas[0])
			device.Answer(http.StatusServiceUnavailable)
			rs.up.Want()
		})
	}
}

func TestAHandoverKeepsTheFateOfASlowRequest(t *testing.T) {
	t.Parallel()
	rs := &replicaSet{t: t, up: rig.NewUpstream(t)}
	rs.file = fmt.Sprintf("upstream: %s\nshelf: %s\nlimits: {stop_timeout: 50ms}\nflows:", rs.up.URL, redisrig.Start(t).URL())
	const flows = 24
	for i := range flows {
		rs.file += fmt.Sprintf("\n  - {id: f%d, match: {path: /%[1]d}, strategy: {batches: [1]}}", i)
	}
	rs.add()
	release := rs.up.Stall()
	for i := range flows {
		rs.replicas[0].Say(rig.Request(fmt.Sprint("POST /", i), "x"))
	}
	rs.up.Await(flows)
	rs.add()
	rig.Until(t, "a flow has moved", func() bool {
		return strings.Contains(rs.replicas[1].Call("GET /metrics", "", http.StatusOK), "deviceflow_in_flight{")
	})
	for i := range flows {
		rs.replicas[1].Await(fmt.Sprint("f", i), rig.Counts{Received: 1, InFlight: 1})
	}
	release()
	for i := range flows {
		rs.replicas[1].Await(fmt.Sprint("f", i), rig.Counts{Received: 1, Delivered: 1})
	}
}

func TestALoneProxyOnRedisAbandonsItsOwnStaleTickets(t *testing.T) {
	t.Parallel()
	p := rig.Start(t, rig.Command{File: fmt.Sprintf(`upstream: %s
shelf: %s
flows: [{id: f, round: {messages: 2}, strategy: {points: [{at: 0s, send: 100%%}]}}]`, rig.NewUpstream(t).URL, redisrig.Start(t).URL())})
	p.Hold("f", rig.Request("POST /", "lost"))
	p.Kill()
	rig.Start(t, p.Command).Await("f", rig.Counts{Received: 1, Abandoned: 1})
}

func TestOrderSurvivesATakeover(t *testing.T) {
	t.Parallel()
	rs := startReplicas(t, "flows: [{id: f, reply: ack, strategy: {delay: {exponential: {mean: 100ms}}}}]")
	var attempts atomic.Int64
	var accepted sync.Map
	rs.up.Handle(func(c *rig.Conn, m *rig.Message) {
		if attempts.Add(1)%10 == 0 {
			_ = c.Send(rig.Answer(http.StatusServiceUnavailable, ""))
			return
		}
		accepted.Store(m, true)
		rig.Echo(c, m)
	})
	owner := rs.takeOwner("f")
	const each = 40
	for n := range each {
		for _, device := range []string{"a", "b", "c"} {
			request := rig.Request("POST /", fmt.Sprint(n), "X-Device-Id: "+device)
			rs.replicas[n%2].Say(request).Answer(http.StatusAccepted)
		}
		if n == each/2 {
			rs.up.Await(10)
			owner.Kill()
		}
	}
	rs.replicas[0].Await("f", rig.Counts{Received: 3 * each, Delivered: 3 * each})

	// A takeover may repeat a sender's last messages, but none may come before all earlier ones have.
	next := map[string]int{}
	for _, m := range rs.up.Received() {
		device, n := m.Header.Get("X-Device-Id"), expect.Must(strconv.Atoi(m.Body))
		if n > next[device] {
			t.Fatalf("message %d of %s came before message %d", n, device, next[device])
		}
		if _, ok := accepted.Load(m); ok {
			next[device] = max(next[device], n+1)
		}
	}
}
