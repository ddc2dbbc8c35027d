package api_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/simdc/deviceflow/dispatcher"
	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/server/api"
	"github.com/simdc/deviceflow/sorter"
	"github.com/simdc/deviceflow/strategy"
	"github.com/simdc/deviceflow/task/queue"
	"github.com/simdc/deviceflow/task/runner"
)

func start(t *testing.T) (*rig.Proxy, *rig.Upstream) {
	t.Helper()
	up := rig.NewUpstream(t)
	return rig.Open(t, "upstream: "+up.URL+`
limits: {flows: 2}
flows: [{id: f, match: {path: /f*}, reply: ack, strategy: {batches: [1]}}]`), up
}

func TestAllOfV1NeedsTheToken(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	admin, err := rig.Dial(p.Admin)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	want := func(status int, line string, fields ...string) {
		t.Helper()
		if got, err := admin.RoundTrip(rig.Request(line, "", fields...)); err != nil || got.Status != status {
			t.Fatalf("%s with %q: got %+v (error: %v), want %d", line, fields, got, err, status)
		}
	}
	wrongHeaders := []string{"Bearer", "Bearer x", "Bearer " + rig.Token + "x", "Bearer " + rig.Token[:5], "Basic " + rig.Token, rig.Token}
	fill := strings.NewReplacer("{id}", "f", "{number}", "0")
	for _, route := range append(api.Routes(), "GET /v1/unknown", "PATCH /v1/flows", "GET /v1/flows?token="+rig.Token) {
		want(http.StatusUnauthorized, fill.Replace(route))
		for _, wrong := range wrongHeaders {
			want(http.StatusUnauthorized, fill.Replace(route), "Authorization: "+wrong)
		}
	}
	want(http.StatusOK, "GET /v1/flows/f", "Authorization: bearer "+rig.Token)
	for _, open := range []string{"/healthz", "/readyz", "/metrics", "/openapi.yaml"} {
		want(http.StatusOK, "GET "+open)
	}
}

func TestErrorsHaveCodes(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	p.Call("PUT /v1/flows/g", `{"match": {"path": "/g"}, "strategy": {"batches": [1]}}`, http.StatusCreated)
	const strategy = "strategy: {batches: [1]}\n"
	for _, test := range []struct {
		line, body string
		status     int
		code, says string
	}{
		{"GET /v1/flows/x", "", 404, "not_found", `"x"`},
		{"DELETE /v1/flows/x", "", 404, "not_found", `"x"`},
		{"DELETE /v1/flows/x?force", "", 404, "not_found", `"x"`},
		{"POST /v1/flows/x/pause", "", 404, "not_found", `"x"`},
		{"GET /v1/flows/x/failed", "", 404, "not_found", `"x"`},
		{"GET /v1/flows/f/failed/3", "", 404, "not_found", "message 3"},
		{"POST /v1/flows/f/failed/3/resend", "", 404, "not_found", "message 3"},
		{"POST /v1/flows/f/explode", "", 404, "not_found", ""},
		{"GET /v1/flows/f/pause", "", 405, "invalid", ""},
		{"GET /v1/flows/f/failed/-1", "", 400, "invalid", "number"},
		{"GET /v1/flows/f/failed?limit=0", "", 400, "invalid", "limit"},
		{"DELETE /v1/flows/f?force=perhaps", "", 400, "invalid", "force"},
		{"PUT /v1/flows/g", "", 400, "invalid", "strategy"},
		{"PUT /v1/flows/g", strategy + "replay: ack", 400, "invalid", "body:2"},
		{"PUT /v1/flows/g", strategy + "reply: later", 400, "invalid", "body:2: reply"},
		{"PUT /v1/flows/g", strategy + "id: h", 400, "invalid", `"h"`},
		{"PUT /v1/flows/g", strategy + "match: {path: /f*}", 400, "invalid", "no requests for flow f"},
		{"PUT /v1/flows/f", strategy, 400, "invalid", "no requests for flow g"},
		{"PUT /v1/flows/a%2Fb", strategy, 400, "invalid", "id"},
		{"PUT /v1/flows/h", strategy, 400, "invalid", "limits.flows"},
		{"PUT /v1/flows/g", strings.Repeat("#", int(flow.DefaultMaxFile)+1), 413, "too_large", "4MiB"},
	} {
		var got api.Error
		answer := p.Call(test.line, test.body, test.status)
		if err := json.Unmarshal([]byte(answer), &got); err != nil || got.Code != test.code || !strings.Contains(got.Message, test.says) {
			t.Errorf("%s %.60q: got %q, want the code %s and %q", test.line, test.body, answer, test.code, test.says)
		}
	}
	if got := p.Status("g").Config.Match.Path; got != "/g" {
		t.Errorf("after changes that were refused, the flow's path is %q", got)
	}
}

func TestShownSettingsCanBePutBack(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	p.Call("PUT /v1/flows/g", `
drop_reply: 429
seed: 0
round: {messages: 5, idle: 90s}
limits: {shelved_bytes: 1.5MB}
strategy: {curves: [{f: "t < 1 ? 2^t : 2", domain: [0, 6*pi], start: 1s, over: 30s, discard: 20%}]}`, http.StatusCreated)
	var first, second struct{ Config json.RawMessage }
	p.Get("/v1/flows/g", &first)
	p.Call("PUT /v1/flows/g", string(first.Config), http.StatusOK)
	p.Get("/v1/flows/g", &second)
	rig.Contains(t, string(second.Config), string(first.Config), "t < 1 ? 2^t : 2", `"seed":0`)
}

func TestFailedMessagesAreListedReadResentAndPurged(t *testing.T) {
	t.Parallel()
	p, up := start(t)
	up.Handle(rig.Says(rig.Answer(http.StatusTeapot, "")))
	bodies := []string{"zero", strings.Repeat("large", 100_000), "two", "three", "four"}
	p.Shelve("/f?a=%20", bodies...)
	p.Await("f", rig.Counts{Received: 5, Failed: 5})
	p.Call("DELETE /v1/flows/f", "", http.StatusConflict)

	idOf := map[string]string{}
	for _, m := range up.Received() {
		idOf[m.Body] = m.ID()
	}
	var listed []flow.Failure
	var from uint64
	for {
		var page flow.Failures
		p.Get(fmt.Sprint("/v1/flows/f/failed?limit=2&from=", from), &page)
		listed = append(listed, page.Failed...)
		if page.Next == 0 {
			break
		}
		from = page.Next
	}
	if len(listed) != len(bodies) {
		t.Fatalf("listed %+v", listed)
	}
	for i, body := range bodies {
		want := flow.Failure{
			Number: uint64(i), ID: idOf[body], Round: 1, Received: listed[i].Received,
			Method: "POST", Target: "/f?a=%20", Size: int64(len(body)), Attempts: 1, Status: http.StatusTeapot,
		}
		if listed[i] != want {
			t.Errorf("listed %+v, want %+v", listed[i], want)
		}
		if got := p.Call(fmt.Sprint("GET /v1/flows/f/failed/", i), "", http.StatusOK); got != rig.Request("POST /f?a=%20", body) {
			t.Errorf("message %d reads %.200q", i, got)
		}
	}

	for _, step := range []struct {
		upstream int
		line     string
		changed  int
		counts   rig.Counts
	}{
		{400, "POST /v1/flows/f/failed/resend", 5, rig.Counts{Received: 5, Failed: 5}},
		{200, "POST /v1/flows/f/failed/1/resend", 1, rig.Counts{Received: 5, Failed: 4, Delivered: 1}},
		{200, "DELETE /v1/flows/f/failed/3", 1, rig.Counts{Received: 5, Failed: 3, Delivered: 1, Abandoned: 1}},
		{200, "DELETE /v1/flows/f/failed", 3, rig.Counts{Received: 5, Delivered: 1, Abandoned: 4}},
		{200, "POST /v1/flows/f/failed/resend", 0, rig.Counts{Received: 5, Delivered: 1, Abandoned: 4}},
	} {
		up.Handle(rig.Says(rig.Answer(step.upstream, "")))
		rig.Contains(t, p.Call(step.line, "", http.StatusOK), fmt.Sprintf(`{"messages":%d}`, step.changed))
		p.Await("f", step.counts)
	}
	up.Want(slices.Concat(bodies, bodies, bodies[1:2])...)
	for _, m := range up.Received() {
		if m.ID() != idOf[m.Body] {
			t.Errorf("%.10q was sent again as %s, not %s", m.Body, m.ID(), idOf[m.Body])
		}
	}
	p.AwaitMetric(`deviceflow_shelved_bytes{flow="f"}`, 0)
	p.Call("DELETE /v1/flows/f", "", http.StatusNoContent)
}

func jsonFields[T any]() (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func TestOpenAPINamesExactlyWhatIsServed(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	var document struct {
		Paths      map[string]map[string]any
		Components struct {
			Schemas map[string]struct{ Properties map[string]any }
		}
	}
	if err := yaml.Unmarshal([]byte(p.Call("GET /openapi.yaml", "", http.StatusOK)), &document); err != nil {
		t.Fatal(err)
	}
	same := func(what string, documented, served []string) {
		slices.Sort(documented)
		slices.Sort(served)
		if !slices.Equal(documented, served) {
			t.Errorf("%s:\ndocumented %q\n    served %q", what, documented, served)
		}
	}

	var routes []string
	for path, methods := range document.Paths {
		for method := range methods {
			if method != "parameters" {
				routes = append(routes, strings.ToUpper(method)+" "+path)
			}
		}
	}
	same("routes", routes, append(api.Routes(), "GET /healthz", "GET /readyz", "GET /metrics"))
	for name, fields := range map[string][]string{
		"Preview":     jsonFields[api.Preview](),
		"Effects":     jsonFields[flow.Effects](),
		"Overview":    jsonFields[flow.Overview](),
		"Second":      jsonFields[dispatcher.Second](),
		"RoundReport": jsonFields[dispatcher.RoundReport](),
		"Status":      jsonFields[flow.Status](),
		"Flow":        jsonFields[flow.Flow](),
		"Trace":       slices.DeleteFunc(jsonFields[strategy.Trace](), func(key string) bool { return key == "-" }),
		"Failure":     jsonFields[flow.Failure](),
		"Attempt":     jsonFields[dispatcher.Attempt](),
		"Passed":      jsonFields[sorter.Passed](),
		"TaskStatus":  jsonFields[queue.Status](),
		"Task":        jsonFields[queue.Task]()[len(jsonFields[queue.Status]()):],
		"Progress":    jsonFields[runner.Snapshot](),
		"Log":         jsonFields[queue.Log](),
		"Allocation":  jsonFields[runner.Allocation](),
		"Placement":   jsonFields[runner.Placement](),
		"Usage":       jsonFields[queue.Usage](),
	} {
		same(name, slices.Collect(maps.Keys(document.Components.Schemas[name].Properties)), fields)
	}
}

func TestIdleConnectionsMakeRoom(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	var first *rig.Conn
	for range 200 {
		c, err := rig.Dial(p.Admin)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		if _, err := c.RoundTrip(rig.Request("GET /healthz", "")); err != nil {
			t.Fatal(err)
		}
		first = cmp.Or(first, c)
	}
	p.Call("GET /metrics", "", http.StatusOK)
	if _, err := first.RoundTrip(rig.Request("GET /healthz", "")); err == nil {
		t.Error("the first of 200 connections is still open")
	}
}

func TestEveryBodyIsRefusedByALimitThatItNames(t *testing.T) {
	t.Parallel()
	p, _ := start(t)
	dense := "strategy: " + strings.Repeat("[", 200_000)
	for line, status := range map[string]int{
		"PUT /v1/flows/g": 400, "POST /v1/plan": 200, "POST /v1/tasks": 400, "POST /v1/allocation": 400,
	} {
		rig.Contains(t, p.Call(line, dense, status), "limit of 100000")
	}
	rig.Contains(t, p.Call("PUT /v1/resources", dense, http.StatusRequestEntityTooLarge), "at most 4KiB")
}
