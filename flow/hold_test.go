package flow_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

// heldUntilClosed holds requests until the API closes their round.
const heldUntilClosed = "flows: [{id: f, round: {manual: true}, strategy: {points: [{at: 0s, send: 100%}]}}]\n"

func TestHeldDevicesGetTheirOwnAnswersWhenTheBatchFills(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, strategy: {batches: [3], max_wait: 1h}}]")
	devices := map[string]*rig.Device{}
	for _, body := range []string{"small", noise(large)} {
		devices[body] = p.Hold("f", rig.Request("POST /", body))
	}
	p.Await("f", rig.Counts{Received: 2, Shelved: 2})
	up.Want()

	devices["last"] = p.Say(rig.Request("POST /", "last"))
	for body, device := range devices {
		sameBytes(t, "answer", device.Answer(http.StatusOK).Body, body)
	}
	p.Await("f", rig.Counts{Received: 3, Delivered: 3})
}

func TestHeldRequestOutlastsTheTimeouts(t *testing.T) {
	t.Parallel()
	p, _ := start(t, `
limits: {read_timeout: 1s, idle_timeout: 10ms}
flows: [{id: f, round: {messages: 1}, strategy: {points: [{at: 1300ms, send: 1}]}}]`)
	equal(t, "answer", p.Say(rig.Request("POST /", "patient")).Answer(http.StatusOK).Body, "patient")
}

func TestHeldRequestWhoseDeviceLeftIsAbandoned(t *testing.T) {
	t.Parallel()
	p, up := start(t, heldUntilClosed)
	p.Hold("f", rig.Request("POST /", "closes")).Close()
	p.Hold("f", rig.Request("POST /", "resets", "Idempotency-Key: a")).Reset()
	p.Hold("f", rig.Request("POST /", noise(large))).Close()
	stays := p.Hold("f", rig.Request("POST /", "stays"))

	p.Tell("f", flow.CloseRound)
	stays.Answer(http.StatusOK)
	p.Await("f", rig.Counts{Received: 4, Delivered: 1, Abandoned: 3})
	up.Want("stays")
}

func TestDeviceThatLeftFreesItsRoomBeforeItsTurn(t *testing.T) {
	t.Parallel()
	p, up := start(t, "limits: {held: 1}\n"+heldUntilClosed)
	p.Hold("f", rig.Request("POST /", "leaves")).Close()
	p.AwaitMetric(`deviceflow_held_requests{flow="f"}`, 0)
	next := p.Hold("f", rig.Request("POST /", "next"))

	p.Tell("f", flow.CloseRound)
	next.Answer(http.StatusOK)
	p.Await("f", rig.Counts{Received: 2, Delivered: 1, Abandoned: 1})
	up.Want("next")
}

func TestHeldRetryTakesOverItsPlace(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, round: {manual: true}, strategy: {points: [{at: 0s, send: 1}, {at: 1h, send: 1}]}}]")
	attempt := func(body string) string { return rig.Request("POST /", body, "Idempotency-Key: a") }
	first := p.Hold("f", attempt("first"))
	p.Hold("f", rig.Request("POST /", "behind", "Idempotency-Key: b"))
	second := p.Say(attempt("second"))
	first.Answer(http.StatusConflict)
	third := p.Say(attempt("third"))
	second.Answer(http.StatusConflict)
	equal(t, "counts", p.Status("f").Counts, rig.Counts{Received: 2, Shelved: 2})

	p.Tell("f", flow.CloseRound)
	equal(t, "answer", third.Answer(http.StatusOK).Body, "third")
	p.Await("f", rig.Counts{Received: 2, Delivered: 1, Shelved: 1})
	up.Want("third")

	p.Hold("f", attempt("a new message, now that the key's has left"))
}

func TestDropReply(t *testing.T) {
	t.Parallel()
	for setting, status := range map[string]int{"": 503, "drop_reply: 429,": 429, "drop_reply: 200,": 200, "drop_reply: 204,": 204} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			p, up := start(t, "flows: [{id: f, "+setting+" strategy: {dropout: 1}}]")
			device := p.Device()
			for range 2 { // the connection stays usable
				equal(t, "X-Deviceflow-Dropped",
					device.Say(rig.Request("POST /", "x")).Answer(status).Header.Get("X-Deviceflow-Dropped"), "true")
			}
			p.Await("f", rig.Counts{Received: 2, Dropped: 2})
			up.Want()
			equal(t, "warnings about keys", strings.Count(p.Log.String(), "have no key"), 1)
		})
	}
}

func TestDropByResetComesAtTheScheduledTime(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, drop_reply: reset, round: {manual: true}, strategy: {points: [{at: 0s, send: 1, dropout: 1}]}}]")
	device := p.Hold("f", rig.Request("POST /", "x"))
	equal(t, "counts before its time", p.Status("f").Counts, rig.Counts{Received: 1, Shelved: 1})
	p.Tell("f", flow.CloseRound)
	if heard, err := io.ReadAll(device); len(heard) > 0 || err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("heard %q (error: %v), want a reset", heard, err)
	}
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
	up.Want()
}

func TestHeldRequestIsDeliveredWhateverTheAnswer(t *testing.T) {
	t.Parallel()
	p, up := start(t, holding.flows)
	up.Handle(rig.Says(rig.Answer(http.StatusServiceUnavailable, "the upstream's own")))
	equal(t, "answer", p.Say(rig.Request("POST /", "x")).Answer(http.StatusServiceUnavailable).Body, "the upstream's own")
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	up.Want("x")
}

func TestNoUpstreamIsABadGateway(t *testing.T) {
	t.Parallel()
	each(t, relaying, func(t *testing.T, via path) {
		p := rig.Open(t, file(rig.Refusing(t), via.flows))
		answer := p.Say(rig.Request("POST /", "x")).Answer(http.StatusBadGateway)
		equal(t, "the device learns the upstream's address", strings.Contains(answer.Body, "127.0.0.1"), false)
		if via == holding {
			equal(t, "failed messages kept", p.Await("f", rig.Counts{Received: 1, Failed: 1}).FailedKept, 0)
		}
	})
}
