package main_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

var (
	crashSeed = flag.Uint64("crash.seed", 1, "seed of the moments at which the proxy is killed")
	crashes   = flag.Int("crash.kills", 6, "how often the proxy is killed")
)

// An ackLog has the body of every message that a proxy has acknowledged, by its id.
type ackLog struct {
	mu     sync.Mutex
	bodies map[string]string
}

// load posts from eight devices without pause, and kills p the moment that it has acknowledged
// quota messages, when the other seven are anywhere in their requests.
func (l *ackLog) load(t *testing.T, p *rig.Process, run, quota int) {
	var devices sync.WaitGroup
	for device := range 8 {
		c := p.Device()
		devices.Go(func() {
			for n := 0; ; n++ {
				body := fmt.Sprintf("run %d, device %d, message %d", run, device, n)
				if device == 0 && n%4 == 0 {
					body += strings.Repeat(".", 300<<10) // A body this large is stored apart from the log.
				}
				path := "/curve"
				if n%2 == 1 {
					path = "/batches"
				}
				answer, err := c.RoundTrip(rig.Request("POST "+path, body))
				if err != nil {
					return
				}
				l.mu.Lock()
				if _, taken := l.bodies[answer.ID()]; taken || answer.Status != http.StatusAccepted {
					t.Errorf("%.40q got %q, want 202 and a new id", body, answer.Head)
				}
				l.bodies[answer.ID()] = body
				quota--
				if quota == 0 {
					p.Kill()
				}
				l.mu.Unlock()
			}
		})
	}
	devices.Wait()
	if quota > 0 {
		t.Fatalf("the proxy broke off with %d messages to go", quota)
	}
}

func TestSIGKILLLosesNoAcknowledgedMessage(t *testing.T) {
	t.Parallel()
	const slots = 8 // A crash repeats at most this many messages of each flow.
	up := rig.NewUpstream(t)
	up.Handle(rig.Says(rig.Answer(http.StatusOK, "")))
	command := rig.Command{Dir: t.TempDir(), File: fmt.Sprintf(`
upstream: %s
limits: {repeats: %d}
flows:
  - id: curve
    match: {path: /curve}
    reply: ack
    round: {messages: 70}
    strategy: {curves: [{f: "sin(t) + 1", domain: [0, 2*pi], over: 300ms}]}
  - {id: batches, reply: ack, strategy: {batches: [7, 30], max_wait: 1h}}`, up.URL, slots)}

	random := rand.New(rand.NewPCG(*crashSeed, 0))
	acknowledged := &ackLog{bodies: map[string]string{}}
	for run := range *crashes {
		p := rig.Start(t, command)
		if received := p.Status("curve").Received + p.Status("batches").Received; received < uint64(len(acknowledged.bodies)) {
			t.Fatalf("after %d kills it counts %d messages, and has acknowledged %d", run, received, len(acknowledged.bodies))
		}
		acknowledged.load(t, p, run, 1+random.IntN(800))
	}

	p := rig.Start(t, command)
	counted := 0
	for _, id := range []string{"curve", "batches"} {
		p.Tell(id, flow.CloseRound)
		received := p.Status(id).Received
		p.Await(id, rig.Counts{Received: received, Delivered: received})
		p.AwaitMetric(fmt.Sprintf("deviceflow_shelved_bytes{flow=%q}", id), 0)
		counted += int(received)
	}

	checkArrivals(t, acknowledged.bodies, up.Received(), counted, *crashes*2*slots)
}

// checkArrivals compares what the upstream got with what was acknowledged, by id, and with the proxy's count.
func checkArrivals(t *testing.T, acknowledged map[string]string, arrivals []*rig.Message, counted, mostRepeats int) {
	arrived := map[string]string{}
	for _, m := range arrivals {
		if body, again := arrived[m.ID()]; again && body != m.Body {
			t.Errorf("%s is the id of %.40q and of %.40q", m.ID(), body, m.Body)
		}
		arrived[m.ID()] = m.Body
	}
	for id, body := range acknowledged {
		if arrived[id] != body {
			t.Errorf("%.40q was acknowledged as %s, under which the upstream has %.40q", body, id, arrived[id])
		}
	}
	if len(arrived) != counted {
		t.Errorf("the proxy counts %d messages, and the upstream %d", counted, len(arrived))
	}
	repeats := len(arrivals) - len(arrived)
	if repeats > mostRepeats {
		t.Errorf("%d messages were repeated, want at most %d", repeats, mostRepeats)
	}
	t.Logf("%d acknowledged, %d delivered, %d repeated", len(acknowledged), counted, repeats)
}

func TestScheduleResumesWhereTheClockStands(t *testing.T) {
	t.Parallel()
	// Forty messages leave over two seconds, and the last ten after an hour.
	const gap = 50 * time.Millisecond
	up := rig.NewUpstream(t)
	p := rig.Start(t, rig.Command{File: "upstream: " + up.URL + `
flows:
  - id: f
    reply: ack
    round: {manual: true}
    strategy: {curves: [{f: "1", over: 2s}, {f: "1", start: 1h, over: 500ms}]}`})
	bodies := rig.Numbered("m", 50)
	p.Shelve("/", bodies...)
	closing := time.Now()
	p.Tell("f", flow.CloseRound)
	closed := time.Now()
	p.Shelve("/", "of the next round")
	up.Await(3)
	p.Kill()
	rig.Until(t, "a part of the curve has gone by", func() bool { return time.Since(closed) > 15*gap })

	p = rig.Start(t, p.Command)
	dueSince := func(start time.Time) uint64 { return uint64(min(40, (time.Since(start)+gap/2)/gap)) }
	least := dueSince(closed)
	status := p.Status("f")
	if most := dueSince(closing); status.Planned+1 < least || status.Planned > most+1 {
		t.Errorf("%d are due after the restart, want from %d to %d", status.Planned, least, most)
	}

	status = p.Await("f", rig.Counts{Received: 51, Delivered: 40, Shelved: 11})
	if start := status.NextDue.Add(-time.Hour - gap/2); start.Before(closing.Add(-gap)) || start.After(closed.Add(gap)) {
		t.Errorf("the schedule now counts from %v, but its round closed at %v", start, closed)
	}
	if status.Round != 2 || status.RoundMessages != 1 {
		t.Errorf("round %d is open with %d messages, want round 2 with 1", status.Round, status.RoundMessages)
	}
	seen := map[string]bool{}
	for _, m := range up.Received() {
		seen[m.Body] = true
	}
	for i, body := range bodies {
		if seen[body] != (i < 40) {
			t.Errorf("%s has arrived: %v", body, seen[body])
		}
	}
}

func TestRequestsHeldAtACrashDoNotFillTheNextRound(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := rig.Start(t, rig.Command{File: "upstream: " + up.URL + `
flows:
  - {id: sync, match: {path: /sync}, reply: ack, strategy: {dropout: 1}}
  - {id: f, round: {messages: 3}, strategy: {points: [{at: 0s, send: 100%}]}}`})
	request := func(device, body string) string { return rig.Request("POST /", body, "Idempotency-Key: "+device) }
	lost := []*rig.Device{p.Hold("f", request("a", "lost")), p.Hold("f", rig.Request("POST /", "lost"))}
	p.Shelve("/sync", "takes the tickets to the disk with it")
	p.Kill()
	for _, device := range lost {
		device.HearClose()
	}

	p = rig.Start(t, p.Command)
	abandoned := p.AwaitSettled("f").Abandoned
	for _, device := range []*rig.Device{p.Hold("f", request("a", "a")), p.Hold("f", request("b", "b")), p.Hold("f", request("c", "c"))} {
		device.Answer(http.StatusOK)
	}
	p.Await("f", rig.Counts{Received: abandoned + 3, Delivered: 3, Abandoned: abandoned})
	up.Want("a", "b", "c")
}
