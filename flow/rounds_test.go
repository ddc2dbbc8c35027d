package flow_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

func TestRoundsClose(t *testing.T) {
	t.Parallel()
	for round, by := range map[string]string{"messages: 1": "messages", "idle: 50ms": "idle", "timeout: 50ms": "timeout",
		"manual: true": "api"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			p, _ := start(t, "flows: [{id: f, reply: ack, round: {"+round+"}, strategy: {points: [{at: 0s, send: 100%}]}}]")
			p.Shelve("/", "m")
			if by == "api" {
				p.Tell("f", flow.CloseRound)
			}
			equal(t, "the open round", p.Await("f", rig.Counts{Received: 1, Delivered: 1}).Round, 2)
			rig.Contains(t, p.Log.String(), `"round closed" flow=f round=1 messages=1 by=`+by, `"round ended" flow=f round=1 delivered=1`)
		})
	}
}

func TestBatchesLeaveInTheirCycle(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, reply: ack, strategy: {batches: [2, 3], max_wait: 1h}}]")
	bodies := rig.Numbered("m", 8)
	for i, delivered := range []uint64{0, 2, 2, 2, 5, 5, 7, 7} {
		p.Shelve("/", bodies[i])
		received := uint64(i + 1)
		p.Await("f", rig.Counts{Received: received, Delivered: delivered, Shelved: received - delivered})
		up.Want(bodies[:delivered]...)
	}
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 8, Delivered: 8})
}

// A busy machine can make a message late, but nothing may make it early.
func TestNoMessageLeavesBeforeItsTime(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		settings string
		earliest func(i int) time.Duration
	}{
		"curve": {`strategy: {curves: [{f: "1", start: 100ms, over: 200ms}]}`,
			func(i int) time.Duration { return 104*ms + time.Duration(i)*10*ms }},
		"points": {"strategy: {points: [{at: 100ms, send: 10}, {at: 200ms, send: 50%}]}",
			func(i int) time.Duration { return time.Duration(1+i/10) * 100 * ms }},
		"max_rate": {"max_rate: 50, strategy: {points: [{at: 0s, send: 100%}]}",
			func(i int) time.Duration { return time.Duration(i-1) * 20 * ms }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, up := start(t, "flows: [{id: f, reply: ack, round: {manual: true}, "+test.settings+"}]")
			bodies := rig.Numbered("m", 20)
			p.Shelve("/", bodies...)
			closed := time.Now()
			p.Tell("f", flow.CloseRound)
			for _, m := range up.Await(20) {
				if after, earliest := m.At.Sub(closed), test.earliest(slices.Index(bodies, m.Body)); after < earliest {
					t.Errorf("%s arrived %v after the close, before its %v", m.Body, after, earliest)
				}
			}
			up.Want(bodies...)
		})
	}
}

func TestPauseHoldsMessagesBackAcrossARestart(t *testing.T) {
	t.Parallel()
	p, up := start(t, acking.flows)
	p.Tell("f", flow.Pause)
	p.Shelve("/", "flushed")
	p.Tell("f", flow.Flush)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	p.Shelve("/", "resumed")

	p = reopen(t, p, file(up.URL, acking.flows))
	equal(t, "paused", p.Await("f", rig.Counts{Received: 2, Delivered: 1, Shelved: 1}).Paused, true)
	up.Want("flushed")
	p.Tell("f", flow.Resume)
	equal(t, "paused", p.Await("f", rig.Counts{Received: 2, Delivered: 2}).Paused, false)
}

func TestPauseShiftsTheSchedule(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "flows: [{id: f, reply: ack, round: {manual: true}, strategy: {points: [{at: 1h, send: 1}]}}]")
	p.Shelve("/", "m")
	p.Tell("f", flow.CloseRound)
	due := p.Status("f").NextDue

	beforePause := time.Now()
	p.Tell("f", flow.Pause)
	paused := time.Now()
	rig.Until(t, "the pause is long enough to show", func() bool { return time.Since(paused) > 100*time.Millisecond })
	least := time.Since(paused)
	p.Tell("f", flow.Resume)
	if shift, most := p.Status("f").NextDue.Sub(due), time.Since(beforePause); shift < least || shift > most {
		t.Errorf("the schedule moved by %v, want from %v to %v", shift, least, most)
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	p, up := start(t, `
limits: {body: 1KB}
flows: [{id: f, reply: ack, round: {messages: 10},
  strategy: {points: [{at: 0s, send: 2, dropout: 1}, {at: 1ms, send: 5}, {at: 1h, send: 3}]}}]`)
	up.Handle(func(c *rig.Conn, m *rig.Message) {
		if m.Body == "m-004" {
			_ = c.Send(rig.Answer(400, ""))
		} else {
			rig.Echo(c, m)
		}
	})
	p.Say(rig.Request("GET /", "")).Answer(200)
	p.Say(sized(2000)).Answer(413)
	p.Shelve("/", rig.Numbered("m", 10)...)
	p.Await("f", rig.Counts{Received: 10, Dropped: 2, Delivered: 4, Failed: 1, Shelved: 3})

	samples := p.Metrics()
	for name, want := range map[string]float64{
		"received_total": 10, "shelved": 3, "in_flight": 0, "delivered_total": 4, "dropped_total": 2, "failed": 1, "abandoned_total": 0,
		"planned_total": 7, "released_total": 7, "rounds_total": 1, "paused": 0, "lateness_seconds_count": 5, "upstream_seconds_count": 5,
	} {
		if got, ok := samples["deviceflow_"+name+`{flow="f"}`]; !ok || got != want {
			t.Errorf("%s is %v (present: %v), want %v", name, got, ok, want)
		}
	}
	equal(t, "has shelved bytes", samples[`deviceflow_shelved_bytes{flow="f"}`] > 0, true)
	equal(t, "passed", samples["deviceflow_passed_total"], 1)
	equal(t, "refused", samples[`deviceflow_refused_total{status="413"}`], 1)
	equal(t, "ready", samples["deviceflow_ready"], 1)

	p.Call("DELETE /v1/flows/f?force", "", 204)
	equal(t, "a removed flow is still shown", strings.Contains(p.Call("GET /metrics", "", 200), `flow="f"`), false)
}

func TestDevicesDataNeverReachesLogsOrMetrics(t *testing.T) {
	t.Parallel()
	const secret = "s3cr3t"
	p, up := start(t, `
flows:
  - {id: acked, match: {path: /ack*}, reply: ack, max_attempts: 2, strategy: {batches: [1]}}
  - {id: held, match: {path: /hold*}, strategy: {batches: [1]}}
  - {id: dropped, match: {path: /drop*}, strategy: {dropout: 1}}`)
	for _, handler := range []rig.Handler{
		func(c *rig.Conn, m *rig.Message) { saysAndCloses(m.Head)(c, m) }, // no answer, and full of the secret
		rig.Says(rig.Answer(400, secret, "X-Echo: "+secret)),
		rig.Echo,
	} {
		up.Handle(handler)
		for _, target := range []string{"/ack", "/hold", "/drop", "/pass"} {
			request := rig.Request("POST "+target+"/"+secret+"?task_id="+secret, secret, "Authorization: "+secret,
				"Idempotency-Key: "+secret)
			for _, sent := range []string{request, strings.Replace(request, "Length: ", "Length: "+secret, 1)} {
				if _, err := p.Device().RoundTrip(sent); err != nil {
					t.Fatal(err)
				}
			}
		}
		p.AwaitSettled("acked")
	}
	rig.Contains(t, p.Log.String(), "cannot forward requests", "a message failed")
	for what, text := range map[string]string{"the log": p.Log.String(), "the metrics": p.Call("GET /metrics", "", 200)} {
		equal(t, "the secret is in "+what, strings.Contains(text, secret), false)
		equal(t, "the token is in "+what, strings.Contains(text, rig.Token), false)
	}
}
