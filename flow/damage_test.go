package flow_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf/embedded"
)

func TestDamagedStateStopsOnlyItsFlowOnEveryReplica(t *testing.T) {
	t.Parallel()
	const meta = "deviceflow:{f}:meta"
	for name, damage := range map[string][]string{
		"state":   {"HSET", meta, "state", `{"format": 3, "live": []}`, "version", "7"},
		"tail":    {"HSET", meta, "next", "x"},
		"version": {"HSET", meta, "version", "x"},
		"type":    {"SET", meta, "x"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testDamagedState(t, damage)
		})
	}
}

func testDamagedState(t *testing.T, damage []string) {
	redis := redisrig.Start(t)
	text := file(rig.NewUpstream(t).URL,
		"shelf: "+redis.URL()+"\nflows: [{id: f, match: {path: /f}, reply: ack, "+untilClosed+"}, "+matching("g", "")+"]")
	p := rig.Open(t, text)
	p.Shelve("/f", "waits")
	p.Stop()
	redis.Do(damage...)

	replicas := []*rig.Proxy{rig.Open(t, text), rig.Open(t, text)}
	replicas[0].AwaitLog("the flow has stopped")
	for _, p := range replicas {
		rig.Contains(t, p.Status("f").Error, "its stored state cannot be used", "force=true")
		rig.Contains(t, p.Say(rig.Request("POST /f", "m")).Answer(http.StatusServiceUnavailable).Body, "flow f has stopped")
		p.Shelve("/g", "m")
		p.AwaitMetric(`deviceflow_stopped{flow="f"}`, 1)
	}
	p = replicas[1]
	p.Await("g", rig.Counts{Received: 2, Delivered: 2})
	p.Call("POST /v1/flows/f/close", "", http.StatusServiceUnavailable)
	p.Call("DELETE /v1/flows/f", "", http.StatusConflict)
	p.Call("DELETE /v1/flows/f?force=true", "", http.StatusNoContent)
	equal(t, "flows", flowIDs(p), "g")
}

func TestDamagedSettingsStopOnlyTheirFlowAndKeepItsMessages(t *testing.T) {
	t.Parallel()
	up, dir := rig.NewUpstream(t), t.TempDir()
	text := file(up.URL, "shelf: "+dir+"\nflows: ["+matching("g", "path: /g")+"]")
	const waiting = "{match: {path: /f}, reply: ack, " + untilClosed + "}"
	p := rig.Open(t, text)
	p.Call("PUT /v1/flows/f", waiting, http.StatusCreated)
	p.Shelve("/f", "waits")
	p.Stop()

	store := expect.Must(embedded.Open(dir, slog.New(slog.DiscardHandler)))
	_, revision, err := store.Records(t.Context(), "flows", 0)
	equal(t, "damage",
		errors.Join(err, store.Swap(t.Context(), "flows", revision, map[string][]byte{"f": []byte(`{"form`)}), store.Close()), nil)

	p = rig.Open(t, text)
	rig.Contains(t, p.Status("f").Error, "its stored settings are damaged")
	p.Shelve("/g", "g")
	p.Await("g", rig.Counts{Received: 1, Delivered: 1})
	p.Call("PUT /v1/flows/f", waiting, http.StatusOK)
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
}

// flipInSegment flips one bit where a folder's segments have some text.
func flipInSegment(t *testing.T, dir, text string) {
	t.Helper()
	for _, name := range expect.Must(filepath.Glob(filepath.Join(dir, "segments", "*.seg"))) {
		data := expect.Must(os.ReadFile(name))
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			data[at] ^= 1
			expect.Must(0, os.WriteFile(name, data, 0o600))
			return
		}
	}
	t.Fatalf("no segment has %q", text)
}

func TestDamagedMessagesFailAndTheRestAreDelivered(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, reply: ack, "+untilClosed+"}]")
	p.Shelve("/", "first", "a small one, damaged", strings.Repeat("x", 4*large)+"a large one, damaged at its end", "last")
	p.Stop()
	flipInSegment(t, p.Shelf, "a small one")
	flipInSegment(t, p.Shelf, "a large one")

	p = rig.Open(t, file(up.URL, "shelf: "+p.Shelf+"\nflows: [{id: f, reply: ack, "+untilClosed+"}]"))
	p.AwaitLog("a file of the shelf is damaged")
	rig.Contains(t, p.Call("GET /readyz", "", http.StatusServiceUnavailable), "00000001.seg is damaged", "shelf check --repair")
	p.Shelve("/", "new")
	p.Tell("f", flow.CloseRound)
	p.Await("f", rig.Counts{Received: 5, Delivered: 3, Failed: 2})
	up.Want("first", "last", "new")
	equal(t, "causes", strings.Count(p.Call("GET /v1/flows/f/failed", "", http.StatusOK), "fail their checksum"), 2)
	rig.Contains(t, p.Call("GET /v1/flows/f/failed", "", http.StatusOK), `"number":1,"id":""`)

	p.Call("DELETE /v1/flows/f/failed", "", http.StatusOK)
	equal(t, "shelved bytes", p.Status("f").ShelvedBytes, 0)
	rig.Until(t, "the proxy is ready", func() bool { return p.Proxy.Ready() == nil })
}
