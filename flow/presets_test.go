package flow_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
	"github.com/simdc/deviceflow/internal/rig/certs"
	"github.com/simdc/deviceflow/internal/rig/grpcrig"
	"github.com/simdc/deviceflow/shelf/memory"
)

func startUpText(t *testing.T, text string) string {
	t.Helper()
	config, err := flow.Parse("flows.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	p, err := flow.Open(t.Context(), config, flow.Options{Store: memory.New(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { equal(t, "close", p.Close(), nil) }()
	return strings.Join(p.Describe(), "\n")
}

func TestStartUpNamesFlowersRoundTimeoutWhenResultsAreLost(t *testing.T) {
	t.Parallel()
	advice := regexp.MustCompile(`(?i)time-?out.*\d`)
	for settings, want := range map[string]bool{
		"strategy: {dropout: 0.1}": true,
		"round: {messages: 3}, strategy: {curves: [{f: '1', over: 1m, dropout: 0.3}]}":   true,
		"round: {messages: 3}, strategy: {points: [{at: 20s, send: 100%, discard: 1}]}":  true,
		"round: {messages: 3}, strategy: {points: [{at: 20s, send: 2}], leftover: drop}": true,
		"round: {messages: 3}, strategy: {curves: [{f: '1', over: 1m}]}":                 false,
		atOnce: false,
	} {
		for _, url := range []string{grpcrig.Refusing(t), rig.Refusing(t)} {
			text := startUpText(t, file(url, "flows: [{id: f, preset: flower, "+settings+"}]"))
			if advice.MatchString(text) != want {
				t.Errorf("with %s, want advice on the time-out: %v; got:\n%s", settings, want, text)
			}
		}
	}
}

func TestFlowWinsOverItsPreset(t *testing.T) {
	t.Parallel()
	p, _, client := startGRPC(t, `
flows:
  - {id: f, preset: flower, match: {proto: {"2.1.8": evaluate}}, drop_reply: PERMISSION_DENIED, strategy: {dropout: 1}}`)
	client.Call(fleetAPI+"PushMessages", pushMessages(7, "a", "evaluate"), codes.PermissionDenied)
	client.Call(fleetAPI+"PushMessages", pushMessages(7, "b", "train"), codes.OK)
	client.Call(fleetAPI+"PushObject", pushMessages(7, "c", "evaluate"), codes.OK) // the path is still the preset's
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
}

func TestPresetThroughTheAPISurvivesARestart(t *testing.T) {
	t.Parallel()
	text := file(grpcrig.NewServer(t, nil).URL, "")
	p := rig.Open(t, text)
	p.Call("PUT /v1/flows/f", `{"preset": "flower", "strategy": {"dropout": 1}}`, http.StatusCreated)
	p = reopen(t, p, text)
	client := grpcrig.Dial(t, p.Listen, nil)
	client.Call(fleetAPI+"PushMessages", pushMessages(7, "a", "train"), codes.Aborted)
	client.Call(fleetAPI+"PushMessages", pushMessages(7, "b", "evaluate"), codes.OK)
	p.Await("f", rig.Counts{Received: 1, Dropped: 1})
}

func TestFaultsInProtocolSettingsAreNamedWithTheirLines(t *testing.T) {
	t.Parallel()
	ours, other, dir := certs.New(t), certs.New(t), t.TempDir()
	missing, junk := filepath.Join(dir, "missing.pem"), filepath.Join(dir, "junk.yaml")
	if err := os.WriteFile(junk, []byte("no_such_key: 1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const (
		secure   = "upstream: https://cloud.test\n"
		callFlow = "upstream: grpc://cloud.test:9092\nflows:\n  - id: a\n    strategy: {batches: [1]}\n"
	)
	for _, test := range []struct{ name, text, place, says string }{
		{"unknown scheme", "upstream: ftp://cloud.test\n", ":1: upstream", "grpc"},
		{"mixed schemes", "upstream:\n  - http://a.test\n  - grpc://b.test:1\n", "upstream", "scheme"},
		{"path in a list", "upstream:\n  - http://a.test\n  - http://b.test/v1\n", ":3: upstream[1]", "path"},
		{"the proxy in a list", "listen: :7000\nupstream: [http://a.test, 'http://localhost:7000']\n", ":2: upstream", "itself"},
		{"empty list", "upstream: []\n", "upstream", ""},
		{"tls with no key", top + fmt.Sprintf("tls:\n  cert: %q\n", ours.Cert), ": tls", "key"},
		{"client_ca alone", top + fmt.Sprintf("tls: {client_ca: %q}\n", ours.CA), ":2: tls", "cert"},
		{"missing certificate", top + fmt.Sprintf("tls: {cert: %q, key: %q}\n", missing, ours.Key), ":2: tls", "missing.pem"},
		{"another's key", top + fmt.Sprintf("tls: {cert: %q, key: %q}\n", ours.Cert, other.Key), ":2: tls", "match"},
		{"client_ca with no certificate in it", top + fmt.Sprintf("tls:\n  cert: %q\n  key: %q\n  client_ca: %q\n", ours.Cert, ours.Key,
			junk), ":5: tls.client_ca", "junk.yaml"},
		{"missing authority", secure + fmt.Sprintf("upstream_tls:\n  ca: %q\n", missing), ":3: upstream_tls.ca", "missing.pem"},
		{"upstream_tls with no key", secure + fmt.Sprintf("upstream_tls: {cert: %q}\n", ours.Cert), ":2: upstream_tls", "key"},
		{"upstream_tls with no TLS", top + fmt.Sprintf("upstream_tls: {ca: %q}\n", ours.CA), ":2: upstream_tls", "https"},
		{"unknown key of upstream_tls", secure + "upstream_tls:\n  servername: a\n", ":3:", "server_name"},
		{"field by name", callFlow + "    match:\n      proto: {kind: train}\n", ":6: flows[0].match.proto", "number"},
		{"field zero", callFlow + "    match:\n      proto: {'2.0': train}\n", ":6: flows[0].match.proto", "2.0"},
		{"field too high", callFlow + "    match:\n      proto: {'536870912': train}\n", ":6: flows[0].match.proto", "536870912"},
		{"empty member", oneFlow + "    match:\n      json: {a..b: train}\n", ":6: flows[0].match.json", "a..b"},
		{"key from two places", oneFlow + "    key: {header: X-Id, json: id}\n", ":5: flows[0].key", "one"},
		{"key from an unknown place", oneFlow + "    key: {protobuf: '1'}\n", ":5:", "proto"},
		{"device", callFlow + "    device: {proto: a.b}\n", ":5: flows[0].device", "number"},
		{"device header", oneFlow + "    device: my device\n", ":5: flows[0].device", "header"},
		{"max_hold with ack", oneFlow + "    reply: ack\n    max_hold: 1m\n", ":6: flows[0].max_hold", "reply: hold"},
		{"negative max_hold", oneFlow + "    max_hold: -1s\n", ":5: flows[0].max_hold", ""},
		{"HTTP status for a call", callFlow + "    drop_reply: 503\n", ":5: flows[0].drop_reply", "ABORTED"},
		{"gRPC code for a request", oneFlow + "    drop_reply: ABORTED\n", ":5: flows[0].drop_reply", "200 to 599"},
		{"preset with ack", callFlow + "    preset: flower\n    reply: ack\n", ":5: flows[0].preset", "reply: ack"},
		{"unknown preset", callFlow + "    preset: flowr\n", ":5: flows[0].preset", "flower"},
		{"missing preset file", callFlow + fmt.Sprintf("    preset: %q\n", filepath.Join(dir, "gone.yaml")), ":5: flows[0].preset",
			"gone.yaml"},
		{"wrong preset file", callFlow + fmt.Sprintf("    preset: %q\n", junk), "junk.yaml:1:", "no_such_key"},
		{"hidden by the same preset", callFlow + "    preset: flower\n  - {id: b, preset: flower, strategy: {batches: [1]}}\n",
			":6: flows[1]", "flow a comes first"},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, err := check(test.text)
			if _, ok := errors.AsType[*flow.ConfigError](err); !ok {
				t.Fatalf("got %v, want a ConfigError", err)
			}
			rig.Contains(t, err.Error(), test.place, test.says)
		})
	}
}

func TestFlowsThatDifferOnlyByAFieldHideNothing(t *testing.T) {
	t.Parallel()
	_, err := check(top + `flows:
  - {id: a, match: {proto: {"1": train}}, strategy: {batches: [1]}}
  - {id: b, match: {proto: {"1": "train*"}}, strategy: {batches: [1]}}
  - {id: c, match: {json: {kind: train}}, strategy: {batches: [1]}}
  - {id: idle, upstream: "grpc://cloud.test:1", strategy: {batches: [1]}}
  - {id: calls, upstream: "grpc://cloud.test:1", match: {path: /*}, strategy: {batches: [1]}}
  - {id: rest, strategy: {batches: [1]}}`)
	equal(t, "error", err, nil)
}
