package flow_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

func TestAConnectionsMessagesKeepTheirOrderThroughAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, shelf string) {
		p := rig.Open(t, file(rig.Refusing(t), shelf+acking.flows))
		bodies := slices.Insert(rig.Numbered("put", 200), 100, noise(large))
		p.Shelve("/", bodies...)
		p.AwaitStatus("f", "all but one wait for it", func(s flow.Status) bool { return s.Queued == 200 && s.Retries > 0 })
		p.Stop()

		up := rig.NewUpstream(t)
		p = rig.Open(t, file(up.URL, shelf+acking.flows))
		p.Await("f", rig.Counts{Received: 201, Delivered: 201})
		for i, m := range up.Received() {
			sameBytes(t, fmt.Sprint("message ", i), m.Body, bodies[i])
		}
	})
}

func TestWhoCountsAsOneSender(t *testing.T) {
	t.Parallel()
	// Each case sends two messages, and sees whether the second waits for the first.
	for _, test := range []struct {
		name, settings string
		first, second  []string
		oneConnection  bool
		inFlight       uint64
	}{
		{"one connection", "", nil, nil, true, 1},
		{"two connections", "", nil, nil, false, 2},
		{"one device on two connections", "", []string{"X-Device-Id: a"}, []string{"x-device-id: a"}, false, 1},
		{"two devices on one connection", "", []string{"X-Device-Id: a"}, []string{"X-Device-Id: b"}, true, 2},
		{"the flow's own field", "device: X-Unit, ", []string{"X-Unit: a"}, []string{"X-Unit: a"}, false, 1},
		{"the whole flow", "order: Flow, ", []string{"X-Device-Id: a"}, []string{"X-Device-Id: b"}, false, 1},
		{"no order", "order: none, ", nil, nil, true, 2},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			up := rig.NewUpstream(t)
			p := inMemory(t, file(up.URL, "flows: [{id: f, reply: ack, "+test.settings+atOnce+"}]"))
			release := up.Stall()
			device := p.Say(rig.Request("POST /", "first", test.first...))
			device.Answer(http.StatusAccepted)
			if !test.oneConnection {
				device = p.Device()
			}
			device.Say(rig.Request("POST /", "second", test.second...)).Answer(http.StatusAccepted)
			p.AwaitStatus("f", "both have left their round", func(s flow.Status) bool {
				return s.InFlight == test.inFlight && s.InFlight+s.Queued == 2
			})
			release()
			p.Await("f", rig.Counts{Received: 2, Delivered: 2})
		})
	}
}

func TestStreamsOfOneConnectionAreOneSender(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := inMemory(t, file(up.URL, acking.flows))
	var refusals atomic.Int64
	up.Handle(func(c *rig.Conn, m *rig.Message) {
		if refusals.Add(1) <= 2 {
			_ = c.Send(rig.Answer(http.StatusServiceUnavailable, ""))
		} else {
			rig.Echo(c, m)
		}
	})
	send := dialHTTP2(t, p.Listen, nil)
	for _, body := range []string{"a", "b", "c"} {
		equal(t, body, send(body).verdict, succeeded)
	}
	var got []string
	for _, m := range up.Await(5) {
		got = append(got, m.Body)
	}
	equal(t, "attempts", strings.Join(got, ""), "aaabc")
}
