package flow_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/flow"
	"github.com/simdc/deviceflow/internal/rig"
)

func check(text string) (flow.Config, error) {
	config, err := flow.Parse("flows.yaml", []byte(text))
	if err == nil {
		err = config.Check()
	}
	return config, err
}

const (
	top = "upstream: http://cloud.test\n"
	// oneFlow is four lines, to which a test adds keys of the flow.
	oneFlow = top + "flows:\n  - id: a\n    strategy: {batches: [1]}\n"
)

const everyKey = `
listen: ":8443"
admin: "[::1]:8444"
upstream: https://cloud.test
upstream_host: api.test
shelf: ./data
limits: {body: 1.5MB, headers: 64KiB, expression: 1000, flows: 3, read_timeout: 1m, idle_timeout: 1h, stop_timeout: 2s, held: 50}
flows:
  - id: updates
    match: {methods: [POST], path: /v1/update, headers: {X-Os: android*}, task_id: 7}
    reply: ack
    key: X-Device
    round: {messages: 10000, idle: 5s, timeout: 1m}
    max_rate: 700
    max_attempts: 3
    seed: 0
    limits: {shelved_bytes: 1GiB, connections: 8, upstream_timeout: 5s}
    strategy:
      curves:
        - {f: "normal(t, 0, 1)", domain: [-4, 2*pi], start: 0s, over: 60s, dropout: 0.1}
  - id: waves
    match: {path: /v1/*}
    upstream: http://other.test:81
    drop_reply: reset
    round: {manual: true}
    strategy: {points: [{at: 0s, send: 2000}, {at: 10s, send: 30%, discard: 50}], leftover: next}
  - {id: rest, drop_reply: 429, strategy: {batches: [20, 50], max_wait: 30s, dropout: 0.3}}
`

var faults = []struct{ name, text, place, says string }{
	{"empty file", "", "upstream", "is missing"},
	{"unknown key", top + "listn: :80\n", ":2:", "listen"},
	{"unknown key of a flow", oneFlow + "    max_rat: 1\n", ":5:", "max_rate"},
	{"repeated key", top + top, ":2:", "upstream"},
	{"broken YAML", top + "flows: [{id: a\n", ":2:", ""},
	{"listen", top + "listen: 8080\n", ":2: listen", "127.0.0.1:8080"},
	{"admin", top + "admin: localhost:99999\n", ":2: admin", "not an address"},
	{"upstream with no scheme", "upstream: cloud.test:80\n", ":1: upstream", "http://"},
	{"upstream with a path", "upstream: http://cloud.test/v1\n", ":1: upstream", "path"},
	{"upstream is the proxy", "listen: :7000\nupstream: http://localhost:7000\n", ":2: upstream", "itself"},
	{"upstream_host", top + "upstream_host: a b\n", ":2: upstream_host", "host name"},
	{"size", top + "limits:\n  body: lots\n", ":3: limits.body", "1GiB"},
	{"negative limit", top + "limits:\n  held: -1\n", ":3: limits.held", "positive"},
	{"duration with no unit", top + "limits:\n  read_timeout: 30\n", ":3: limits.read_timeout", "30s"},
	{"too many flows", oneFlow + "  - {id: b}\nlimits: {flows: 1}\n", "flows", "limits.flows"},
	{"flow with no upstream", "flows:\n  - {id: a, strategy: {batches: [1]}}\n", ":2: flows[0].upstream", "is missing"},
	{"id", top + "flows:\n  - id: a/b\n", ":3: flows[0].id", "letters"},
	{"repeated id", oneFlow + "  - {id: a, match: {methods: [GET]}, strategy: {batches: [1]}}\n", ":5: flows[1].id", "flows[0]"},
	{"hidden flow", oneFlow + "  - id: b\n    strategy: {batches: [1]}\n    match: {path: /b}\n", ":7: flows[1].match",
		"flow a comes first"},
	{"no strategy", top + "flows:\n  - id: a\n", ":3: flows[0].strategy", "batches"},
	{"reply", oneFlow + "    reply: later\n", ":5: flows[0].reply", "hold or ack"},
	{"path", oneFlow + "    match:\n      path: v1\n", ":6: flows[0].match.path", "/v1"},
	{"key", oneFlow + "    key: my key\n", ":5: flows[0].key", "header"},
	{"max_rate", oneFlow + "    max_rate: -1\n", ":5: flows[0].max_rate", "positive"},
	{"max_attempts with hold", oneFlow + "    max_attempts: 2\n", ":5: flows[0].max_attempts", "reply: ack"},
	{"drop_reply with ack", oneFlow + "    reply: ack\n    drop_reply: 503\n", ":6: flows[0].drop_reply", "reply: hold"},
	{"drop_reply", oneFlow + "    drop_reply: 99\n", ":5: flows[0].drop_reply", "200 to 599"},
	{"curve with no round", top + "flows:\n  - id: a\n    strategy: {curves: [{f: '1', over: 1s}]}\n", ":3: flows[0].round", "messages"},
	{"bad curve", top + "flows:\n  - id: a\n    strategy:\n      curves:\n        - {f: 2t, domain: [0, 1], over: 1s}\n",
		":6: flows[0].strategy.curves[0].f", "2t"},
	{"long curve", top + "limits: {expression: 4}\nflows:\n  - {id: a, strategy: {curves: [{f: 1+1+1, over: 1s}]}}\n",
		":4: flows[0].strategy.curves[0].f", "limit"},
	{"batch that cannot be held", top + "flows:\n  - id: a\n    limits: {held: 5}\n    strategy: {batches: [1, 6]}\n",
		":5: flows[0].strategy.batches", "limits.held"},
	{"round that cannot be held",
		top + "flows:\n  - id: a\n    round: {messages: 99000000}\n    strategy: {points: [{at: 0s, send: 1}]}\n",
		":4: flows[0].round.messages", "reply: ack"},
	{"shelf", top + "shelf: ftp://shelf.test\n", ":2: shelf", "ftp"},
	{"bodies without Redis", top + "bodies: /mnt/bodies\n", ":2: bodies", "needs `shelf` to be a Redis"},
	{"bodies in a mistyped bucket", top + "bodies: s3:/bucket\nshelf: redis://127.0.0.1:1\n", ":2: bodies", "s3://bucket/prefix"},
	{"bodies too large for a bucket", top + "bodies: s3://bucket\nshelf: redis://127.0.0.1:1\nlimits: {body: 6GB}\n",
		":2: bodies", "limits.body"},
}

func TestFaultsAreNamedWithTheirLines(t *testing.T) {
	t.Parallel()
	for _, test := range faults {
		t.Run(test.name, func(t *testing.T) {
			_, err := check(test.text)
			if _, ok := errors.AsType[*flow.ConfigError](err); !ok {
				t.Fatalf("got %v, want a ConfigError", err)
			}
			rig.Contains(t, err.Error(), "flows.yaml", test.place, test.says)
		})
	}
}

func TestEveryKeyIsAccepted(t *testing.T) {
	t.Parallel()
	config, err := check(everyKey)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "body", config.Limits.Body, 1_500_000)
	equal(t, "reply", config.Flows[0].Reply, flow.Ack)
	equal(t, "task", config.Flows[0].Match.TaskID, "7")
	equal(t, "seed", *config.Flows[0].Seed, 0)
	equal(t, "drop_reply", config.Flows[2].DropReply.Status, "429")
}

func TestLoad(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "flows.yaml")
	_, err := flow.Load(name, flow.DefaultMaxFile)
	equal(t, "a missing file is reported", errors.Is(err, os.ErrNotExist), true)

	if err := os.WriteFile(name, []byte(top), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := flow.Load(name, flow.Size(len(top)))
	equal(t, "at the limit", fmt.Sprint(config.Upstream, " ", err), "[http://cloud.test] <nil>")
	_, err = flow.Load(name, flow.Size(len(top)-1))
	rig.Contains(t, fmt.Sprint(err), "over the limit")
}

func TestSize(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"0": "0B", "512": "512B", "1KB": "1000B", "64 kib": "64KiB", "1.5MiB": "1536KiB", "1GiB": "1GiB", "2048TiB": "2048TiB",
		"": "", "-1": "", "1,5GB": "", "lots": "", "1 parsec": "", "9EiB": "",
	} {
		var size flow.Size
		got := ""
		if size.UnmarshalText([]byte(text)) == nil {
			got = size.String()
		}
		equal(t, fmt.Sprintf("size %q", text), got, want)
	}
}

// A flow file is either refused with an error that names it, or can be stored as JSON and read back.
func FuzzFlowFile(f *testing.F) {
	f.Add(everyKey)
	f.Add(oneFlow)
	for _, test := range faults {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := check(text)
		if err != nil {
			if _, ok := errors.AsType[*flow.ConfigError](err); !ok || !strings.HasPrefix(err.Error(), "flows.yaml") {
				t.Fatalf("got %T %[1]q, want a ConfigError that names the file", err)
			}
			return
		}
		stored, err := json.Marshal(config)
		if err != nil {
			t.Fatal(err)
		}
		var again flow.Config
		if err := errors.Join(json.Unmarshal(stored, &again), again.Check()); err != nil {
			t.Fatalf("%s does not read back: %v", stored, err)
		}
	})
}

// Flows are compiled in parallel, and a slow one must not lose its place to a later, quicker fault.
func TestTheFirstFaultAmongManyFlowsIsTheOneNamed(t *testing.T) {
	text := top + "flows:\n"
	for i := range 50 {
		strategy := "batches: [0]"
		if i < 20 {
			strategy = "batches: [1]"
		} else if i == 20 {
			strategy = "curves: [{f: 'sin(t) + 0.999', domain: [0, 7], over: 1s}]"
		}
		text += fmt.Sprintf("  - {id: f%d, match: {path: /%[1]d}, round: {manual: true}, strategy: {%s}}\n", i, strategy)
	}
	if _, err := check(text); err == nil || !strings.Contains(err.Error(), "flows[20].strategy.curves[0].f: the curve is negative") {
		t.Errorf("got %v", err)
	}
}
