package flow_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

func onShelfOf(p *rig.Proxy, text string) string { return fmt.Sprintf("shelf: %q\n%s", p.Shelf, text) }

// reopen stops p, and starts another proxy on its shelf.
func reopen(t *testing.T, p *rig.Proxy, text string) *rig.Proxy {
	t.Helper()
	p.Stop()
	return rig.Open(t, onShelfOf(p, text))
}

func flowIDs(p *rig.Proxy) string {
	var list struct{ Flows []flow.Status }
	p.Get("/v1/flows", &list)
	var ids []string
	for _, f := range list.Flows {
		ids = append(ids, f.ID)
	}
	return strings.Join(ids, " ")
}

func TestTheFileWinsAtStartAndAPIFlowsSurvive(t *testing.T) {
	t.Parallel()
	const flows = "flows: [{id: filed, match: {path: /filed}, reply: ack, strategy: {batches: [1]}}]"
	p, up := start(t, flows)
	p.Call("PUT /v1/flows/filed", "{match: {path: /filed}, reply: ack, strategy: {batches: [9], max_wait: 1h}}", http.StatusOK)
	p.Call("PUT /v1/flows/z", "{match: {path: /z}, reply: ack, strategy: {batches: [2], max_wait: 1h}}", http.StatusCreated)
	p.Call("PUT /v1/flows/a", "{reply: ack, strategy: {batches: [1]}}", http.StatusCreated)
	p.Shelve("/filed", "filed")
	p.Shelve("/z", "before")
	up.Want()

	p = reopen(t, p, file(up.URL, flows))
	equal(t, "flows", flowIDs(p), "filed z a")
	p.Await("filed", rig.Counts{Received: 1, Delivered: 1})
	p.Await("z", rig.Counts{Received: 1, Shelved: 1})
	p.Shelve("/z", "after")
	p.Await("z", rig.Counts{Received: 2, Delivered: 2})
	up.Want("filed", "before", "after")
}

func TestFlowThatLeftTheFileDrainsToItsOldUpstream(t *testing.T) {
	t.Parallel()
	p, old := start(t, "flows: [{id: f, reply: ack, round: {messages: 9}, strategy: {points: [{at: 0s, send: 100%}]}}]")
	p.Shelve("/", "one", "two")
	release, next := old.Stall(), rig.NewUpstream(t)

	p = reopen(t, p, file(next.URL, "flows: [{id: g, match: {path: /g}, "+atOnce+"}]"))
	equal(t, "draining", p.Status("f").Draining, true)
	p.Say(rig.Request("POST /", "passes")).Answer(http.StatusOK)
	release()
	rig.Until(t, "the flow has gone", func() bool { return flowIDs(p) == "g" })
	old.Want("one", "two")
	next.Want("passes")
}

func TestClosedRoundKeepsItsStrategy(t *testing.T) {
	t.Parallel()
	const dropsAll = "{id: f, reply: ack, round: {messages: 4}, strategy: {points: [{at: 0s, send: 100%, dropout: 1}]}}"
	for name, change := range map[string]func(*testing.T, *rig.Proxy, *rig.Upstream) *rig.Proxy{
		"through the API": func(_ *testing.T, p *rig.Proxy, _ *rig.Upstream) *rig.Proxy {
			p.Call("PUT /v1/flows/f", dropsAll, http.StatusOK)
			return p
		},
		"in the file": func(t *testing.T, p *rig.Proxy, up *rig.Upstream) *rig.Proxy {
			return reopen(t, p, file(up.URL, "flows: ["+dropsAll+"]"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, up := start(t,
				"flows: [{id: f, reply: ack, round: {messages: 4}, strategy: {points: [{at: 0s, send: 1}, {at: 1h, send: 3}]}}]")
			p.Shelve("/", rig.Numbered("old", 4)...)
			p.Await("f", rig.Counts{Received: 4, Delivered: 1, Shelved: 3})

			p = change(t, p, up)
			p.Shelve("/", rig.Numbered("new", 4)...)
			p.Await("f", rig.Counts{Received: 8, Delivered: 1, Shelved: 3, Dropped: 4})
			p.Tell("f", flow.Flush)
			p.Await("f", rig.Counts{Received: 8, Delivered: 4, Dropped: 4})
			up.Want(rig.Numbered("old", 4)...)
		})
	}
}

func TestChangingTheReplyKeepsWhatWaits(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, strategy: {batches: [2], max_wait: 1h}}]")
	held := p.Hold("f", rig.Request("POST /", "held"))
	p.Call("PUT /v1/flows/f", "{reply: ack, strategy: {batches: [2], max_wait: 1h}}", http.StatusOK)
	p.Shelve("/", "acked")
	held.Answer(http.StatusOK)
	p.Await("f", rig.Counts{Received: 2, Delivered: 2})
	up.Want("held", "acked")
}

func TestOfManyFlowsThatLeaveTheFileOnlyTheEmptyOnesGoAtOnce(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	text := "flows:\n  - {id: busy, match: {path: /busy}, reply: ack, strategy: {delay: 1h}}\n"
	for i := range 300 {
		text += "  - " + matching(fmt.Sprint("f", i), fmt.Sprint("path: /", i)) + "\n"
	}
	p := rig.Open(t, file(up.URL, text))
	p.Shelve("/busy", "waits")

	p = reopen(t, p, file(up.URL, "flows: ["+matching("new", "path: /new")+"]\n"))
	rig.Until(t, "the empty flows have gone", func() bool { return !strings.Contains(flowIDs(p), "f") })
	p.Tell("busy", flow.Flush)
	up.Await(1)
	rig.Until(t, "only the new flow is left", func() bool { return flowIDs(p) == "new" })
}

func TestRemovalIsRefusedUnlessForced(t *testing.T) {
	t.Parallel()
	const settings = "{id: f, reply: ack, strategy: {batches: [9], max_wait: 1h}}"
	p, up := start(t, "flows: ["+settings+"]")
	p.Shelve("/", "deleted", noise(large))
	rig.Contains(t, p.Call("DELETE /v1/flows/f", "", http.StatusConflict), "not_empty")
	p.Call("DELETE /v1/flows/f?force=false", "", http.StatusConflict)
	p.Call("DELETE /v1/flows/f?force", "", http.StatusNoContent)
	p.Say(rig.Request("POST /", "passes")).Answer(http.StatusOK)
	rig.Until(t, "the large body has gone", func() bool { return storedBodies(t, p, "f") == 0 })

	// The id can be used again, for a flow that starts from nothing.
	p.Call("PUT /v1/flows/f", settings, http.StatusCreated)
	p.Shelve("/", "anew")
	p.Tell("f", flow.Flush)
	p.Await("f", rig.Counts{Received: 1, Delivered: 1})
	p.Call("DELETE /v1/flows/f", "", http.StatusNoContent)
	equal(t, "flows after a restart", flowIDs(reopen(t, p, file(up.URL, ""))), "")
	up.Want("passes", "anew")
}

func TestForcedRemovalAnswersHeldRequests(t *testing.T) {
	t.Parallel()
	p, up := start(t, heldUntilClosed)
	device := p.Hold("f", rig.Request("POST /", "x"))
	p.Call("DELETE /v1/flows/f", "", http.StatusConflict)
	p.Call("DELETE /v1/flows/f?force=true", "", http.StatusNoContent)
	device.Answer(http.StatusServiceUnavailable)
	up.Want()
}

func TestFreshRepeatsTheDropsButNotTheIDs(t *testing.T) {
	t.Parallel()
	const flows = "flows: [{id: f, reply: ack, round: {messages: 30}, strategy: {points: [{at: 0s, send: 100%, dropout: 0.5}]}}]"
	p, first := start(t, flows)
	p.Shelve("/", rig.Numbered("m", 30)...)
	counts := p.AwaitSettled("f").Counts
	p.Stop()

	second := rig.NewUpstream(t)
	p = rig.OpenWith(t, onShelfOf(p, file(second.URL, flows)), flow.Options{Fresh: true})
	equal(t, "round", p.Await("f", rig.Counts{}).Round, 1)
	p.Shelve("/", rig.Numbered("m", 30)...)
	p.Await("f", counts)

	var survivors []string
	ids := map[string]bool{}
	for _, m := range first.Received() {
		survivors, ids[m.ID()] = append(survivors, m.Body), true
	}
	second.Want(survivors...)
	for _, m := range second.Received() {
		equal(t, m.ID()+" was used before", ids[m.ID()], false)
	}
}

func TestFreshRefusesToLoseMessages(t *testing.T) {
	t.Parallel()
	const flows = `
flows:
  - {id: empty, match: {path: /empty}, reply: ack, strategy: {batches: [1]}}
  - {id: f, reply: ack, strategy: {batches: [9], max_wait: 1h}}`
	p, up := start(t, flows)
	p.Shelve("/empty", "delivered")
	p.Shelve("/", "kept")
	p.AwaitSettled("empty")
	p.Stop()

	config, err := flow.Parse("flows.yaml", []byte(onShelfOf(p, file(up.URL, flows))))
	if err != nil {
		t.Fatal(err)
	}
	_, err = flow.Open(t.Context(), config, flow.Options{Fresh: true, Log: slog.New(slog.DiscardHandler)})
	rig.Contains(t, fmt.Sprint(err), "flow f", "still holds messages")

	p = reopen(t, p, file(up.URL, flows))
	equal(t, "the flow that held one", p.Status("f").Counts, rig.Counts{Received: 1, Shelved: 1})
	equal(t, "the other, after a start that was refused", p.Status("empty").Counts, rig.Counts{Received: 1, Delivered: 1})
}
