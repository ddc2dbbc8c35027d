package flow_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
)

func TestBytesThatAreOnlyDeclaredTakeNoRoom(t *testing.T) {
	t.Parallel()
	each(t, []path{holding, acking}, func(t *testing.T, via path) {
		p, _ := start(t, "limits: {shelved_bytes: 1MB}\n"+via.flows)
		for range 3 {
			device := p.Say(rig.Head("POST / HTTP/1.1", "Host: a", "Content-Length: 900000", "Expect: 100-continue"))
			device.Answer(http.StatusContinue)
			device.Say("x")
		}
		p.Say(rig.Request("POST /", noise(large))).Answer(via.status)
		p.Say(rig.Head("POST / HTTP/1.1", "Host: a", "Content-Length: 1000001")).Answer(http.StatusTooManyRequests)
		p.AwaitLog("limit=shelved_bytes")
	})
}

func TestTicketsOfDepartedDevicesAreBounded(t *testing.T) {
	t.Parallel()
	p, up := start(t, "limits: {held: 2}\n"+heldUntilClosed)
	for left := 2.0; left <= 4; left += 2 {
		for _, device := range []*rig.Device{p.Hold("f", rig.Request("POST /", "a")), p.Hold("f", rig.Request("POST /", "b"))} {
			device.Close()
		}
		p.AwaitMetric(`deviceflow_departed_requests{flow="f"}`, left)
		p.AwaitMetric(`deviceflow_held_requests{flow="f"}`, 0)
	}
	rig.Contains(t, p.Say(rig.Request("POST /", "c")).Answer(http.StatusTooManyRequests).Body, "limits.held")

	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 4, Abandoned: 4})
	p.AwaitMetric(`deviceflow_departed_requests{flow="f"}`, 0)
	p.Hold("f", rig.Request("POST /", "d"))
	up.Want()
}

func TestHeldBodiesOfAllReplicasShowInShelvedBytes(t *testing.T) {
	t.Parallel()
	text := file(rig.NewUpstream(t).URL, "shelf: "+redisrig.Start(t).URL()+"\n"+heldUntilClosed)
	first, second := rig.Open(t, text), rig.Open(t, text)
	first.Hold("f", rig.Request("POST /", noise(large)))
	second.Hold("f", rig.Request("POST /", "small"))
	first.AwaitStatus("f", "both bodies count", func(s flow.Status) bool { return s.ShelvedBytes == large+5 })
	rig.Until(t, "the metric has both", func() bool {
		const metric = `deviceflow_shelved_bytes{flow="f"}`
		return first.Metrics()[metric]+second.Metrics()[metric] == large+5
	})
	first.Tell("f", flow.CloseRound)
	second.AwaitStatus("f", "neither counts", func(s flow.Status) bool { return s.ShelvedBytes == 0 })
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

func TestAPackedBodyIsSearchedWithinItsLimits(t *testing.T) {
	t.Parallel()
	text := "limits: {body: 4MB}\nflows:\n"
	for _, member := range []string{"a", "b", "kind"} {
		text += fmt.Sprintf("  - {id: %s, match: {json: {%[1]s: train}}, strategy: {dropout: 1}}\n", member)
	}
	p, _ := start(t, text)
	send := func(weights int) *rig.Device {
		body := `{"w": "` + strings.Repeat("0", weights) + `", "kind": "train"}`
		return p.Say(rig.Request("POST /", gzipped(body), "Content-Encoding: gzip"))
	}
	send(3e6).Answer(http.StatusServiceUnavailable)
	p.Await("kind", rig.Counts{Received: 1, Dropped: 1})
	rig.Contains(t, send(5e6).Answer(http.StatusRequestEntityTooLarge).Body, "limits.body")

	whole := gzipped(`{"w": "` + strings.Repeat("0", 1e6) + `", "kind": "train"}`)
	p.Say(rig.Request("POST /", whole[:len(whole)/2], "Content-Encoding: gzip")).Answer(http.StatusOK)
	p.AwaitLog("a body cannot be searched")
}
