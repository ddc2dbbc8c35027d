package flow_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

func TestOwnRepliesArriveAsConfigured(t *testing.T) {
	t.Parallel()
	const ack, drop = "reply: ack, " + atOnce + ", ack_reply: ", "strategy: {dropout: 1}, drop_reply: "
	for _, test := range []struct {
		settings, contentType, body string
		status                      int
	}{
		{ack + "204", "", "", 204},
		{ack + "{status: 200}", "application/json", `{"id":"ID"}` + "\n", 200},
		{ack + "{status: 200, headers: {content-type: application/x-protobuf}}", "application/x-protobuf", "", 200},
		{ack + "{body: taken}", "", "taken", 202},
		{ack + `{status: 200, body: ""}`, "", "", 200},
		{drop + `{status: 200, headers: {Content-Type: application/json}, body: '{"status": "OK"}'}`, "application/json",
			`{"status": "OK"}`, 200},
		{drop + "{status: 410}", "text/plain; charset=utf-8", "deviceflow: dropped by the flow's strategy\n", 410},
		{drop + "{status: 200, body: x, copy: {'1.2': '1'}}", "", "x" + field(1, field(2, "hello")), 200},
	} {
		p := inMemory(t, file(rig.NewUpstream(t).URL, "flows: [{id: f, "+test.settings+"}]"))
		for version := 1; version <= 2; version++ {
			answer, body := postWith(t, httpClient(t, version, nil), p, hello)
			want := fmt.Sprint(test.status, test.contentType, strings.Replace(test.body, "ID", answer.Get("X-Deviceflow-Id"), 1))
			equal(t, fmt.Sprint(test.settings, " in HTTP/", version), fmt.Sprint(body.status, answer.Get("Content-Type"), body.text), want)
		}
	}
}

type postResult struct {
	status int
	text   string
}

func postWith(t *testing.T, client *http.Client, p *rig.Proxy, body string) (http.Header, postResult) {
	t.Helper()
	answer, err := client.Post("http://"+p.Listen, "", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	equal(t, "read the answer", err, nil)
	return answer.Header, postResult{answer.StatusCode, string(text)}
}

func TestOwnRepliesToCalls(t *testing.T) {
	t.Parallel()
	_, _, client := startGRPC(t, uploads(`reply: ack, ack_reply: {body: "\b\x01", copy: {"2": "1"}}, `+atOnce))
	r := client.Start(upload, hello, noise(large)).End(codes.OK)
	sameBytes(t, "the acknowledgement", r.Body(), varint(1, 1)+field(2, "hello"))

	_, up, client := startGRPC(t, uploads(`drop_reply: {body: "\n\x02ok"}, strategy: {dropout: 1}`))
	r = client.Call(upload, hello, codes.OK)
	equal(t, "the drop", fmt.Sprint(r.Dropped(), r.Body()), fmt.Sprint(true, field(1, "ok")))
	up.Want()
}

func TestABodyFileIsStoredWithItsFlow(t *testing.T) {
	t.Parallel()
	path, binary := filepath.Join(t.TempDir(), "ack.bin"), noise(300)
	equal(t, "write", os.WriteFile(path, []byte(binary), 0o600), nil)
	p, up := start(t, fmt.Sprintf("flows: [{id: f, reply: ack, ack_reply: {body_file: %q}, %s}]", path, atOnce))
	equal(t, "remove", os.Remove(path), nil)

	shown, err := json.Marshal(p.Status("f").Config)
	equal(t, "marshal", err, nil)
	p.Call("PUT /v1/flows/f", string(shown), http.StatusOK)
	p = reopen(t, p, file(up.URL, ""))
	sameBytes(t, "the body", p.Say(rig.Request("POST /", "m")).Answer(http.StatusAccepted).Body, binary)
}

func TestABrowserMayReadTheProxysOwnAnswers(t *testing.T) {
	t.Parallel()
	const origin = "https://app.test"
	p := inMemory(t, file(rig.Refusing(t), `limits: {body: 10B}
flows:
  - {id: ack, match: {path: /ack}, reply: ack, `+atOnce+`}
  - {id: own, match: {path: /own}, reply: ack, ack_reply: {headers: {Access-Control-Allow-Origin: "https://only.test"}}, `+atOnce+`}
  - {id: drop, match: {path: /drop}, strategy: {dropout: 1}}`))
	for _, test := range []struct {
		path, body string
		status     int
		allowed    string
	}{
		{"/ack", "m", 202, origin}, {"/drop", "m", 503, origin}, {"/passed", "m", 502, origin},
		{"/ack", "over the limit", 413, origin}, {"/own", "m", 202, "https://only.test"},
	} {
		answer := p.Say(rig.Request("POST "+test.path, test.body, "Origin: "+origin)).Answer(test.status)
		equal(t, test.path, strings.Join(answer.Header.Values("Access-Control-Allow-Origin"), " "), test.allowed)
	}
	answer := p.Say(rig.Request("POST /ack", "m", "Origin: "+origin)).Answer(http.StatusAccepted)
	equal(t, "exposed", answer.Header.Get("Access-Control-Expose-Headers"), "X-Deviceflow-Id")
	answer = p.Say(rig.Request("POST /ack", "m")).Answer(http.StatusAccepted)
	equal(t, "without an Origin", strings.Contains(answer.Head, "Access-Control"), false)
}

func TestAPreflightGoesToTheUpstreamOfItsFlow(t *testing.T) {
	t.Parallel()
	up := rig.NewUpstream(t)
	p := inMemory(t, uploads("upstream: "+strconv.Quote(up.URL)+", reply: ack, "+atOnce))
	p.Say(rig.Request("OPTIONS "+upload, "", "Access-Control-Request-Method: POST")).Answer(http.StatusOK)
	p.Say(rig.Request("OPTIONS "+upload, "", "Access-Control-Request-Method: GET")).Answer(http.StatusNotFound)
	up.Want("")
}

func TestAResendOfADroppedMessageCountsOnce(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, over protocol) {
		p, up, send := over.start(t, uploads("key: body, resend_pause: 1ms, strategy: {dropout: 1}"))
		for _, message := range [][2]string{{"a", "one"}, {"a", "one"}, {"b", "one"}, {"a", "one"}, {"a", "two"}, {"a", "two"}} {
			equal(t, fmt.Sprint(message), send(message[1], "x-device-id", message[0]).verdict, wasDropped)
		}
		p.Await("f", rig.Counts{Received: 3, Dropped: 3})
		equal(t, "at the upstream", len(up.bodies()), 0)
	})
}

func TestADigestOfTheBodyIsAKey(t *testing.T) {
	t.Parallel()
	p, up := start(t, "flows: [{id: f, key: body, "+untilClosed+"}]")
	body := noise(large)
	first := p.Hold("f", rig.Request("POST /", body+"1"))
	others := []*rig.Device{
		p.Hold("f", rig.Request("POST /", body+"2")),
		p.Hold("f", rig.Request("POST /", body+"1", "X-Device-Id: another")),
		p.Say(rig.Request("POST /", body+"1")),
	}
	first.Answer(http.StatusConflict)
	p.Tell("f", flow.CloseRound)
	for _, device := range others {
		device.Answer(http.StatusOK)
	}
	up.Want(body+"1", body+"1", body+"2")
}

func TestFaultsInRepliesAndRetriesAreNamed(t *testing.T) {
	t.Parallel()
	const acks = oneFlow + "    reply: ack\n"
	const calls = "upstream: grpc://cloud.test:1\nflows:\n  - id: a\n    strategy: {batches: [1]}\n"
	for text, want := range map[string]string{
		oneFlow + "    order: sender":                                  ":5: flows[0].order: needs `reply: ack`",
		acks + "    order: device":                                     ":6: flows[0].order: must be sender, flow or none",
		oneFlow + "    ack_reply: 200":                                 ":5: flows[0].ack_reply: needs `reply: ack`",
		acks + "    ack_reply: 500":                                    ":6: flows[0].ack_reply: must tell the device",
		acks + "    ack_reply: {status: 204, body: x}":                 "204 cannot have a body",
		acks + "    ack_reply: {headers: {Content-Length: 3}}":         "headers.Content-Length: is set by the proxy",
		acks + `    ack_reply: {headers: {X-A: "b\r\nSet-Cookie: c"}}`: "headers.X-A: needs a value with no line break",
		acks + "    ack_reply: {body_file: missing.bin}":               "ack_reply.body_file",
		oneFlow + "    retry: {statuses: [500]}":                       ":5: flows[0].retry: needs `reply: ack`",
		acks + "    retry: {statuses: [500, 200]}":                     "retry.statuses[1]: 200 means that the message was delivered",
		acks + "    retry: {statuses: [5xx]}":                          "retry.statuses[0]: must be a status",
		calls + "    reply: ack\n    retry: {statuses: [500]}":         "retry.statuses[0]: must be a gRPC code",
		calls + "    drop_reply: {status: ABORTED, body: x}":           "ABORTED has no message",
		calls + "    drop_reply: {copy: {'1[a]': '2'}}":                "drop_reply.copy",
		oneFlow + "    drop_reply: {status: reset, body: x}":           "a reset is no answer",
		oneFlow + "    device: body":                                   "device: cannot be a digest",
		oneFlow + "    match: {path: /a, paths: [/b]}":                 "match.paths: give path or paths",
		oneFlow + "    match: {paths: [/a, b]}":                        "match.paths[1]: must begin with /",
		oneFlow + "    match: {proto: {'1[a.2': x}}":                   "for a map's entry",
		oneFlow + "    key: {proto: '1+'}":                             "key.proto",
		acks + "    resend_pause: 1s":                                  "resend_pause",
	} {
		_, err := check(text + "\n")
		if _, ok := errors.AsType[*flow.ConfigError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}
