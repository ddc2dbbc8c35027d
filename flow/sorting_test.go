package flow_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig"
)

func TestTheFirstFlowThatFitsTakesTheRequest(t *testing.T) {
	t.Parallel()
	flows := []struct{ id, match string }{
		{"canary", "{path: /v1/*, headers: {x-group: canary*, X-Os: android}}"},
		{"exact", "{path: /v1/update}"},
		{"task", `{path: /v1/*, task_id: "42"}`},
		{"prefix", "{path: /v1/*}"},
		{"reads", "{methods: [get, DELETE], path: /v1/model}"},
	}
	text := "flows:\n"
	for _, f := range flows {
		// The Host that reaches the upstream tells which flow took the request.
		text += fmt.Sprintf("  - {id: %s, upstream_host: %[1]s, match: %s, strategy: {batches: [1]}}\n", f.id, f.match)
	}
	p, up := start(t, "upstream_host: none\n"+text)

	weights := "[" + strings.Repeat(`{"task_id": "1", "w": "}]\""},`, 12_000) + "0]"
	chunks := func(target, body string) string {
		return rig.Head("POST "+target+" HTTP/1.1", "Host: a", "Transfer-Encoding: chunked") + rig.Chunk(body) + "0\r\n\r\n"
	}
	device := p.Device()
	for i, test := range []struct {
		name, line, body, want string
		fields                 []string
	}{
		{name: "exact path", line: "POST /v1/update", want: "exact"},
		{name: "query", line: "PUT /v1/update?a=b", want: "exact"},
		{name: "encoded path", line: "PATCH /v1/%75pdate", want: "exact"},
		{name: "absolute target", line: "POST http://cloud.test/v1/update", want: "exact"},
		{name: "longer path", line: "POST /v1/update/2", want: "prefix"},
		{name: "bare prefix", line: "POST /v1/", want: "prefix"},
		{name: "short of the prefix", line: "POST /v1", want: "none"},
		{name: "path in another case", line: "POST /V1/update", want: "none"},
		{name: "GET by default", line: "GET /v1/update", want: "none"},
		{name: "GET when named", line: "GET /v1/model", want: "reads"},

		{name: "headers before a later exact path", line: "POST /v1/update", fields: []string{"X-GROUP: canary-2", "x-os: android"},
			want: "canary"},
		{name: "one header of two", line: "POST /v1/update", fields: []string{"X-Group: canary"}, want: "exact"},
		{name: "header's value too long", line: "POST /v1/a", fields: []string{"X-Group: canary", "X-Os: android-14"}, want: "prefix"},

		{name: "task in the header", line: "POST /v1/a", fields: []string{"x-task-id: 42"}, want: "task"},
		{name: "task in the query", line: "POST /v1/a?bad=%zz&task_id=4%32", want: "task"},
		{name: "task in JSON", line: "POST /v1/a", body: ` {"a": 1, "task_id": "42"}`, want: "task"},
		{name: "task as a number", line: "POST /v1/a", body: `{"task_id": 42}`, want: "task"},
		{name: "header over query", line: "POST /v1/a?task_id=42", fields: []string{"X-Task-Id: 1"}, want: "prefix"},
		{name: "query over JSON", line: "POST /v1/a?task_id=1", body: `{"task_id": "42"}`, want: "prefix"},
		{name: "nested task", line: "POST /v1/a", body: `{"meta": {"task_id": "42"}}`, want: "prefix"},
		{name: "not JSON", line: "POST /v1/a", body: `x{"task_id": "42"}`, want: "prefix"},
		{name: "ahead of a large value", line: "POST /v1/a", body: `{"task_id": "42", "w": ` + weights + "}", want: "task"},
		{name: "behind a large value", line: "POST /v1/a", body: `{"w": ` + weights + `, "task_id": 42}`, want: "task"},
		{name: "behind a large string", line: "POST /v1/a", body: `{"w": "` + strings.Repeat(`\"`, 150_000) + `", "task_id": "42"}`,
			want: "task"},
		{name: "large with no task", line: "POST /v1/a", body: `{"w": ` + weights + "}", want: "prefix"},
		{name: "in chunks", body: `{"task_id": "42"}`, want: "task"},
		{name: "in large chunks", body: `{"w": ` + weights + `, "task_id": "42"}`, want: "task"},
	} {
		request := rig.Request(test.line, test.body, test.fields...)
		if test.line == "" {
			request = chunks("/v1/a", test.body)
		}
		device.Say(request).Answer(http.StatusOK)
		got := up.Await(i + 1)[i]
		equal(t, test.name, got.Header.Get("Host"), test.want)
		sameBytes(t, test.name+": body", got.Body, test.body)
	}
}

func TestBodySurvivesTheSearchForATask(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, match: {task_id: mine}, reply: ack, strategy: {batches: [1]}}]")
	padding, device := strings.Repeat("x", large), p.Device()
	for task, status := range map[string]int{"mine": http.StatusAccepted, "other": http.StatusOK} {
		for _, format := range []string{`{"task_id": %q, "w": %.1q}`, `{"task_id": %q, "w": %q}`, `{"w": %[2]q, "task_id": %[1]q}`} {
			body := fmt.Sprintf(format, task, padding)
			for _, request := range []string{sized(len(body)) + body, inChunks + rig.Chunk(body) + "0\r\n\r\n"} {
				n := len(up.Received())
				device.Say(request).Answer(status)
				sameBytes(t, "body", up.Await(n + 1)[n].Body, body)
			}
		}
	}
}

func TestWithNoSharedUpstreamOtherRequestsAreNotFound(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := rig.Open(t, fmt.Sprintf("flows: [{id: f, upstream: %q, strategy: {batches: [1]}}]", up.URL))
	device := p.Device()
	device.Say(rig.Request("GET /", "")).Answer(http.StatusNotFound)
	device.Say(rig.Request("HEAD /", "")).AnswerHead(http.StatusNotFound)
	device.Say(rig.Request("POST /", "taken")).Answer(http.StatusOK)
	up.Want("taken")
}
