package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/redisrig"
	"github.com/simdc/deviceflow/shelf"
)

// matching returns the settings of a flow that acknowledges what fits a match.
func matching(id, match string) string {
	return fmt.Sprintf("{id: %s, match: {%s}, reply: ack, %s}", id, match, atOnce)
}

func TestAFlowGoesBeforeOneThatWouldHideIt(t *testing.T) {
	t.Parallel()
	flows := "flows: [" + matching("first", "path: /first") + ", " + matching("default", "") + "]"
	p, up := start(t, flows)
	put := func(id, match string, status int) string {
		return p.Call("PUT /v1/flows/"+id, matching(id, match), status)
	}
	put("logs", "path: /logs/*", http.StatusCreated)
	put("errors", "path: /logs/errors", http.StatusCreated)
	put("reads", "methods: [GET]", http.StatusCreated)
	put("mixed", "path: /mixed", http.StatusCreated)
	put("mixed", "path: /mixed, methods: [GET, POST]", http.StatusOK) // no single flow would hide it now
	const order = "first errors logs mixed default reads"
	equal(t, "flows", flowIDs(p), order)

	rig.Contains(t, put("twin", "path: /logs/*", http.StatusBadRequest), "no requests for flow logs")
	rig.Contains(t, put("split", "path: /x, methods: [GET, PUT]", http.StatusBadRequest), "between them")
	rig.Contains(t, put("first", "path: /*", http.StatusBadRequest), "no requests for flow errors")

	p = reopen(t, p, file(up.URL, flows))
	equal(t, "flows after a restart", flowIDs(p), order)
	for _, id := range []string{"errors", "logs", "mixed", "default"} {
		paths := map[string]string{"errors": "/logs/errors", "logs": "/logs/a", "mixed": "/mixed", "default": "/a"}
		p.Shelve(paths[id], id)
		p.Await(id, rig.Counts{Received: 1, Delivered: 1})
	}

	put("reads", "path: /logs/slow", http.StatusOK)
	equal(t, "flows after a change", flowIDs(p), "first errors reads logs mixed default")
}

func TestANewFileHidesNoFlowOfTheAPIs(t *testing.T) {
	t.Parallel()
	p, up := start(t, "")
	for _, id := range []string{"logs", "same"} {
		p.Call("PUT /v1/flows/"+id, matching(id, "path: /"+id+"*"), http.StatusCreated)
	}
	p = reopen(t, p, file(up.URL, fmt.Sprintf("flows: [%s, %s, %s]",
		matching("narrow", "path: /logs/a"), matching("twin", "path: /same*"), matching("default", ""))))
	p.AwaitLog("drains and is then removed\" flow=same")
	rig.Until(t, "the hidden flow has gone", func() bool { return flowIDs(p) == "narrow twin logs default" })
}

func TestAnUnchangedFileKeepsTheFlowsAndTheirOrder(t *testing.T) {
	t.Parallel()
	paths := []string{"", "path: /*", "path: /a", "path: /a*", "path: /b", "paths: [/a, /b]"}
	methods := []string{"[]", "[POST]", "[PUT]", "[POST, PUT]", "[PUT, PATCH]", "[GET, POST]"}
	random := rand.New(rand.NewPCG(1, 2))
	for _, filed := range [][]string{{""}, {"paths: [/a, /b]"}, {"path: /a, methods: [POST]", "path: /a*", "methods: [PUT]"}} {
		var flows []string
		for i, match := range filed {
			flows = append(flows, matching(fmt.Sprint("file", i), match))
		}
		text := "flows: [" + strings.Join(flows, ", ") + "]"
		p, up := start(t, text)
		config := expect.Must(flow.Parse("flows.yaml", []byte(file(up.URL, onShelfOf(p, text)))))
		for range 60 {
			id := fmt.Sprint("api", random.IntN(5))
			match := "methods: " + methods[random.IntN(len(methods))] + ", " + paths[random.IntN(len(paths))]
			_, _, _ = p.Try("PUT /v1/flows/"+id, matching(id, match)) // some are refused, as hidden
			before := flowIDs(p)
			equal(t, "reload", p.Proxy.Reload(t.Context(), config), nil)
			equal(t, "the flows after "+match, flowIDs(p), before)
		}
		if strings.Count(flowIDs(p), "api") < 3 || strings.Contains(p.Log.String(), "drains") {
			t.Errorf("the flows are %s, and the log says %s", flowIDs(p), p.Log.String())
		}
	}
}

func TestAProxyThatIsGivenNoFlowsChangesNone(t *testing.T) {
	t.Parallel()
	store := "shelf: " + redisrig.Start(t).URL() + "\n"
	up, other := rig.NewUpstream(t), rig.NewUpstream(t)
	first := rig.Open(t, file(up.URL, store+uploads("reply: ack, "+untilClosed)))
	first.Call("PUT /v1/flows/g", matching("g", "path: /g"), http.StatusCreated)
	first.Shelve(upload, "waits")

	second := rig.Open(t, file(other.URL, store))
	second.AwaitLog("the stored flows keep their upstreams")
	second.AwaitLog("a flow from an earlier run still applies")
	first.Stop()
	second.Shelve("/g", "g")
	equal(t, "draining", second.Await("f", rig.Counts{Received: 1, Shelved: 1}).Draining, false)
	second.Tell("f", flow.CloseRound)
	up.Await(2)
	other.Want()
}

func TestALoneProxysFlowsFromTheAPIFollowItsUpstream(t *testing.T) {
	t.Parallel()
	p, _ := start(t, "")
	p.Call("PUT /v1/flows/f", matching("f", ""), http.StatusCreated)
	next := rig.NewUpstream(t)
	reopen(t, p, file(next.URL, "")).Shelve("/", "m")
	next.Await(1)
}

func TestReplicasAgreeOnAnUpstreamFromTheTopOfAFile(t *testing.T) {
	t.Parallel()
	text := "shelf: " + redisrig.Start(t).URL() + "\nflows:\n"
	for i := range 12 { // so that each replica dispatches some
		text += "  - " + matching(fmt.Sprint("f", i), fmt.Sprint("path: /", i)) + "\n"
	}
	old, next := rig.NewUpstream(t), rig.NewUpstream(t)
	first := rig.Open(t, file(old.URL, text))
	rig.Open(t, file(next.URL, text))
	first.Status("f0") // which brings its flows up to date
	for i := range 12 {
		first.Shelve(fmt.Sprint("/", i), "m")
	}
	next.Await(12)
	old.Want()
}

func TestAFailedStartChangesNothing(t *testing.T) {
	t.Parallel()
	store := "shelf: " + redisrig.Start(t).URL() + "\n"
	p, up := start(t, store+uploads("reply: ack, "+untilClosed))
	p.Shelve(upload, "waits")

	config, err := flow.Parse("flows.yaml", []byte(file(up.URL, store+"flows: ["+matching("other", "")+"]")))
	equal(t, "parse", err, nil)
	taken := errors.New("the port is taken")
	_, err = flow.Open(t.Context(), config, flow.Options{
		Log: slog.New(slog.DiscardHandler), BeforeStart: func(context.Context, shelf.Store) error { return taken },
	})
	equal(t, "the start failed", errors.Is(err, taken), true)
	equal(t, "flows", flowIDs(p), "f")
	equal(t, "draining", p.Await("f", rig.Counts{Received: 1, Shelved: 1}).Draining, false)
}
